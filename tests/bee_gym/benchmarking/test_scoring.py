import math

import pytest

import bee_gym
from bee_gym.benchmarking import merge_jobs, register_ladder, score_policy

OPTIONS = {"label": "mine", "training_seed": 0, "steps": 1000, "quick": True}


class RewardReader:
    def act(self, observation):
        return 0

    def update(self, obs, action, reward, next_obs):
        pass


def score_seeds(directory, env_id, seeds):
    for seed in seeds:
        score_policy("cue-table", env_id, **OPTIONS | {"training_seed": seed}, out=directory)


def test_score_policy_equals_benchmark_on_rung_and_transfer(tmp_path):
    expected = bee_gym.benchmark("random", "navigation", episodes=20).results["random"]
    options = OPTIONS | {"quick": False, "episodes": 20, "out": tmp_path}
    score = score_policy("random", "BeeNavigation2-v0", **options)
    actual = merge_jobs(tmp_path).results["mine"]["BeeNavigation2-v0"]
    assert score == pytest.approx(expected["BeeNavigation2-v0"].score.mean)
    assert actual.score == expected["BeeNavigation2-v0"].score
    assert actual.transfer == expected["BeeNavigation2-v0"].transfer


def test_merged_policies_keep_protocol_and_report_steps(tmp_path):
    score_seeds(tmp_path, "BeeCredit1-v0", [10, 2, 7, 2])
    result = merge_jobs(tmp_path)
    rung = result.results["mine"]["BeeCredit1-v0"]
    assert result.protocol.name == "quick"
    assert (rung.training_seeds, rung.steps) == ([2, 7, 10], [1000] * 3)
    assert rung.step_source == "self-reported"


def test_merge_of_too_few_seeds_has_custom_protocol(tmp_path):
    score_seeds(tmp_path, "BeeCredit1-v0", range(3))
    score_seeds(tmp_path, "BeeCredit2-v0", range(2))
    result = merge_jobs(tmp_path)
    assert (result.protocol.name, result.stored_agents) == ("custom", [])
    assert "fewer than the protocol's 3 training seeds on credit 2," in result.notes[0]


def test_merge_notes_unequal_seed_counts(tmp_path):
    score_seeds(tmp_path, "BeeCredit1-v0", range(4))
    score_seeds(tmp_path, "BeeCredit2-v0", range(3))
    assert "4 training seeds on some rungs, but fewer on credit 2" in merge_jobs(tmp_path).notes[0]


@pytest.mark.parametrize(
    ("policy", "steps", "message"),
    [("random", 300_001, "steps=300,001 exceeds"), (RewardReader, 1, "reads rewards")],
)
def test_score_policy_warns_and_saves_policy_without_score(policy, steps, message, tmp_path):
    options = OPTIONS | {"steps": steps, "episodes": 2, "out": tmp_path}
    with pytest.warns(UserWarning, match=message):
        assert math.isnan(score_policy(policy, "BeeCapacity1-v0", **options))
    assert merge_jobs(tmp_path).results == {"mine": {}}


def test_score_policy_accepts_registered_custom_rung(custom_ladder):
    register_ladder(custom_ladder)
    assert score_policy("matcher", "BeeSilence2-v0", **OPTIONS) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"env_id": "YMaze-v0"}, "env_id must be a rung of version 2"),
        ({"env_id": "BeeCredit1-v0", "version": 1}, "env_id must be a rung of version 1"),
        ({"policy": "tabular-q"}, "got a trainer"),
        ({"label": " "}, "label must be"),
        ({"steps": -1}, "steps must be"),
        ({"budget": 0}, "budget must be"),
        ({"training_seed": None}, "training_seed must be"),
    ],
)
def test_score_policy_rejects_invalid_argument(options, message):
    with pytest.raises(ValueError, match=message):
        score_policy(**{"policy": "random", "env_id": "BeeMemory1-v0"} | OPTIONS | options)
