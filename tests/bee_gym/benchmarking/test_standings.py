import pytest
from synthetic_results import LADDERS, PROTOCOL, make_benchmark, make_ladder_rungs, make_rung

from bee_gym.benchmarking.standings import make_summary_grid, rank_memories


def make_fixed_rungs(score, ladders=("memory",)):
    env_ids = [env_id for name in ladders for env_id in LADDERS[name].ids]
    return {env_id: make_rung([score], is_trained=False, episode_stderr=0.02) for env_id in env_ids}


def test_headline_counts_baselines_ahead_tied_and_behind():
    scores = {"mine": 0.5, "low (stored)": 0.1, "near (stored)": 0.505, "high (stored)": 0.9}
    results = {agent: make_fixed_rungs(score, LADDERS) for agent, score in scores.items()}
    assert make_benchmark(results).headline == (
        "mine scores 0.500 overall (95% interval 0.493 to 0.507): it is ahead of 1 of 3 "
        "baselines, tied with 1 and behind high."
    )


def test_headline_says_when_baselines_are_partial():
    results = {"mine": make_fixed_rungs(0.5, ["memory", "credit"]), "empty (stored)": {}}
    results["low (stored)"] = make_fixed_rungs(0.1)
    assert make_benchmark(results, ["memory", "credit"]).headline == (
        "mine scores 0.50 on memory and credit (95% interval 0.49 to 0.51): on the rungs that it "
        "shares with each, it is ahead of 1 of 1 baseline."
    )


def test_headline_names_best_measured_agent_and_its_rung_count():
    results = {"low": make_fixed_rungs(0.1), "high": make_fixed_rungs(0.9)}
    del results["high"]["BeeMemory4-v0"]
    headline = make_benchmark(results, ["memory"]).headline
    assert headline.startswith("high, the best of your 2 agents, scores 0.90 on 3 of 4 rungs")


@pytest.mark.parametrize(
    ("protocol", "ending"),
    [
        (PROTOCOL, "; no baseline is published for these rungs."),
        (PROTOCOL.replace(seed=1), "; a custom protocol has no baselines."),
    ],
)
def test_headline_explains_absence_of_baselines(protocol, ending):
    result = make_benchmark({"mine": make_fixed_rungs(0.5)}, ["memory"], protocol=protocol)
    assert result.headline.endswith(ending)


def test_headline_gives_reason_for_no_score():
    result = make_benchmark({"mine": {}}, ["memory"], {"mine": "failed: KeyError"})
    assert result.headline == "mine has no score: failed: KeyError."


@pytest.fixture(scope="module")
def memory_result():
    scores = {"gru": 0.9, "lstm": 0.88, "none": 0}
    results = {
        f"memory-ppo(memory={memory}) (stored)": make_ladder_rungs("memory", [score] * 10)
        for memory, score in scores.items()
    }
    results["memory-ppo(memory=none) (stored)"] |= make_fixed_rungs(1, ["credit"])
    results["best bee (stored)"] = make_fixed_rungs(1, ["memory", "credit"])
    return make_benchmark(results, ["memory", "credit"])


def test_rank_memories_finds_best_and_tied_memories(memory_result):
    ranking = rank_memories(memory_result, LADDERS["memory"])
    assert (ranking.agent, ranking.agent_count) == ("memory-ppo(memory=gru) (stored)", 3)
    assert ranking.tied_agents == ["memory-ppo(memory=lstm) (stored)"]


def test_summary_grid_marks_no_winner_where_one_memory_has_score(memory_result):
    grid, best_cells = make_summary_grid(memory_result)
    assert grid.headings == ["memory", "credit"]
    assert best_cells == {("memory-ppo(memory=gru) (stored)", 0): True}
