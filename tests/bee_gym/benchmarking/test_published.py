"""The published results agree with the current code. Version 2 may have few rows, or none."""

import hashlib
import math
from dataclasses import replace

import publish_benchmark
import pytest

import bee_gym
from bee_gym.benchmarking.protocol import load_protocols
from bee_gym.benchmarking.publication import (
    PUBLISHED_AGENTS,
    PUBLISHED_DIRECTORY,
    load_published_results,
    read_published_rows,
)
from bee_gym.benchmarking.results import STORED_SUFFIX
from bee_gym.ceilings.scale import load_scale
from bee_gym.comparison.jobs import Job, run_job
from bee_gym.errors import MissingExtraError
from bee_gym.evaluation.loading import load_agent
from bee_gym.registry import LADDERS

PROTOCOLS = load_protocols()
REPLAYED_TRAINERS = "memory-ppo(memory=gru)", "memory-ppo(memory=attention)", "ppo"
ROWS = {
    (name, agent, env_id): fields
    for name in PROTOCOLS
    for agent in PUBLISHED_AGENTS
    for env_id, fields in read_published_rows(PUBLISHED_DIRECTORY, name, agent).items()
}


def select_cheapest_rows(is_trained):
    """Return the key of the fastest published row of each agent, among those of one type."""
    keys = [key for key, fields in ROWS.items() if bool(fields["curves"]) == is_trained]
    # Training on this rung converges, so that a processor's rounding has little effect.
    if is_trained:
        keys = [
            key for key in keys if key[1] in REPLAYED_TRAINERS and key[2] == "BeeAdaptation1-v0"
        ]
    keys.sort(key=lambda key: -ROWS[key]["seconds"])
    return [pytest.param(key, id="-".join(key)) for key in {key[1]: key for key in keys}.values()]


def replay_first_seed(key):
    """Return the published score of the first seed of a row, and the score of running it again."""
    (name, agent, env_id), fields = key, ROWS[key]
    protocol, seed = PROTOCOLS[name], fields["training_seeds"][0]
    evaluation = replace(protocol.make_rung_evaluations(protocol.ladders)[env_id], test_on={})
    budget = None if seed is None else protocol.steps
    outcome, _ = run_job(Job(fields["agent"], evaluation, budget, seed), save_policy=False)
    assert outcome.error == ""
    chance, ceiling = evaluation.references.chance.value, evaluation.references.observer.value
    score = (sum(outcome.returns) / evaluation.episodes - chance) / (ceiling - chance)
    return load_published_results(name)[agent + STORED_SUFFIX][env_id].by_seed[0], score


@pytest.mark.parametrize("key", select_cheapest_rows(is_trained=False))
def test_evaluation_reproduces_published_score(key):
    expected, actual = replay_first_seed(key)
    assert actual == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("key", select_cheapest_rows(is_trained=True))
def test_training_reproduces_published_score(key):
    try:
        load_agent(ROWS[key]["agent"])
    except MissingExtraError as error:
        pytest.skip(str(error))
    expected, actual = replay_first_seed(key)
    # Another processor rounds differently, and so trains a slightly different policy.
    assert actual == pytest.approx(expected, abs=0.03)


@pytest.mark.skipif(not ROWS, reason="no row of version 2 is published")
def test_published_rows_have_planned_agent_and_every_seed():
    ladders = {env_id: ladder for ladder in LADDERS.values() for env_id in ladder.ids}
    for (_, agent, env_id), fields in ROWS.items():
        assert fields["agent"] == publish_benchmark.get_agent_name(agent, ladders[env_id], env_id)
        seed_count = (10 if agent.startswith("memory-ppo") else 5) if fields["curves"] else 1
        assert len(set(fields["training_seeds"])) == len(fields["mean_returns"]) == seed_count


def test_planned_agents_load():
    for names_by_ladder in publish_benchmark.AGENTS_BY_RUNG.values():
        assert list(names_by_ladder) == list(LADDERS)
        for name in {name for names in names_by_ladder.values() for name in names}:
            assert load_agent(name) is not None


def test_leaderboard_shows_published_results():
    page = (publish_benchmark.REPOSITORY / publish_benchmark.PAGE_PATH).read_text(encoding="utf-8")
    assert publish_benchmark.format_published_tables() in page


@pytest.mark.parametrize("version", [1, 2])
def test_published_reference_agents_score_zero_and_one(version):
    """Allow 3.5 standard errors, which 56 correct scores all satisfy with probability 0.97."""
    results, scale = load_published_results("full", version), load_scale(version)
    if not results:
        pytest.skip(f"no row of version {version} is published")
    for agent, expected in (("random", 0), ("best bee", 1)):
        for env_id, rung in results.get(agent + STORED_SUFFIX, {}).items():
            if expected == 0 or scale[env_id].observer.proven:
                tolerance = 3.5 * math.sqrt(rung.score.episode_variance)
                assert rung.score.mean == pytest.approx(expected, abs=tolerance + 1e-9), env_id


def test_version_1_keeps_its_published_results():
    content = (PUBLISHED_DIRECTORY / "1.json").read_text(encoding="utf-8")
    assert hashlib.sha256(content.encode()).hexdigest()[:12] == "646973134923"


@pytest.fixture(scope="module")
def version_1_result():
    agents = {"random": "random", "best bee (stored)": "index"}
    return bee_gym.benchmark(agents, "exploration", quick=True, training_seeds=10, version=1)


@pytest.mark.parametrize("agent", ["random", "best bee (stored)"])
def test_version_1_reproduces_published_ladder(version_1_result, agent):
    for env_id, expected in version_1_result.results[agent + STORED_SUFFIX].items():
        actual = version_1_result.results[agent][env_id]
        assert actual.score == pytest.approx(expected.score, abs=1e-5)
        assert actual.mean_returns == pytest.approx(expected.mean_returns, rel=1e-5)


def test_benchmark_with_more_seeds_includes_published_results(version_1_result):
    assert version_1_result.measured_agents == ["random", "best bee (stored)"]
    assert len(version_1_result.stored_agents) == 6


def test_custom_protocol_has_no_published_results():
    result = bee_gym.benchmark("matcher", "memory", quick=True, seed=1, version=1)
    assert result.stored_agents == []
