import json
import math
from dataclasses import replace

import measure_scale
import pytest
from measure_scale import compute_score_stderr, make_return_sampler, select_references

import bee_gym
from bee_gym.ceilings.scale import load_scale
from bee_gym.registry import find_ladder_name

SCALE, PREVIOUS_SCALE = load_scale(2), load_scale(1)
EXACT_IDS = [env_id for env_id, references in SCALE.items() if references.observer.kind == "exact"]
OPTIMAL_AGENTS = {
    "memory": "matcher",
    "capacity": "recall-table",
    "navigation": "kalman-homing",
    "credit": "cue-table",
}
EPISODE_COUNTS = {"integration": 500, "adaptation": 40, "exploration": 300, "foraging": 200}


def assert_mean_close(returns, reference):
    stderr = math.hypot(returns.std(ddof=1) / math.sqrt(len(returns)), reference.stderr)
    assert returns.mean() == pytest.approx(reference.value, abs=4 * stderr + 1e-9)


def test_scale_has_exact_chance_and_precise_ceiling_on_32_rungs():
    assert len(SCALE) == 32
    for env_id, references in SCALE.items():
        assert references.chance.kind == "exact", env_id
        assert compute_score_stderr(references) <= 0.002, env_id


def test_scale_keeps_precise_references_of_version_1():
    for env_id, previous in PREVIOUS_SCALE.items():
        assert (SCALE[env_id] == previous) == (compute_score_stderr(previous) <= 0.002), env_id


def test_exploration_4_ceiling_matches_independent_estimate():
    ceiling = SCALE["BeeExploration4-v0"].observer
    assert ceiling.value == pytest.approx(465.0, abs=2 * math.hypot(0.2, ceiling.stderr))


@pytest.mark.parametrize("env_id", EXACT_IDS)
def test_exact_ceiling_matches_references_and_optimal_agent(env_id):
    ceiling, ladder = SCALE[env_id].observer, find_ladder_name(env_id)
    assert ceiling.value == pytest.approx(bee_gym.references(env_id).observer.value)
    episodes = 2000 if ladder == "navigation" else 10
    returns = bee_gym.run(OPTIMAL_AGENTS[ladder], env_id, episodes=episodes, record=False).returns
    assert_mean_close(returns, ceiling)


@pytest.mark.parametrize("env_id", [env_id for env_id in SCALE if env_id not in EXACT_IDS])
def test_simulated_ceiling_matches_defining_policy(env_id):
    sample_returns = make_return_sampler(env_id, SCALE[env_id])
    returns = sample_returns(EPISODE_COUNTS[find_ladder_name(env_id)], "test")
    assert_mean_close(returns, SCALE[env_id].observer)


@pytest.mark.parametrize(("offset", "is_kept"), [(0.5, True), (5, False)])
def test_select_references_replaces_inconsistent_ceiling(offset, is_kept):
    previous = PREVIOUS_SCALE["BeeIntegration1-v0"]
    ceiling = replace(previous.observer, value=previous.observer.value + offset)
    expected = previous if is_kept else replace(previous, observer=ceiling)
    assert select_references(previous, ceiling) == expected


def test_select_references_replaces_imprecise_ceiling_and_equal_reward_reader():
    previous = PREVIOUS_SCALE["BeeExploration4-v0"]
    ceiling = replace(previous.observer, stderr=0.1)
    expected = replace(previous, observer=ceiling, reward_reader=ceiling)
    assert select_references(previous, ceiling) == expected


def test_main_restores_stored_scale(monkeypatch, tmp_path):
    expected, path = measure_scale.VERSION_PATH.read_bytes(), tmp_path / "2.json"
    version, rung_ids = json.loads(expected), ["BeeIntegration1-v0", "BeeCapacity4-v0"]
    version["scale"] |= dict.fromkeys(rung_ids)
    path.write_text(json.dumps(version), encoding="utf-8")
    monkeypatch.setattr(measure_scale, "VERSION_PATH", path)
    measure_scale.main(["--write", *rung_ids])
    assert json.loads(path.read_bytes()) == json.loads(expected)
