import numpy as np
import pytest
from scipy import stats
from synthetic_results import make_benchmark, make_ladder_rungs, make_rung, sample_full_results

from bee_gym.benchmarking.tables import make_ladder_grid, make_profile_grid, make_transfer_grid


@pytest.fixture(scope="module")
def full_result():
    return make_benchmark(sample_full_results())


def get_first_row(ladder, scores, **fields):
    result = make_benchmark({"mine": make_ladder_rungs(ladder, scores, **fields)}, [ladder])
    return result.table.iloc[0]


def get_score_matrix(result, agent):
    """Return the scores of `agent` in `result.scores`, indexed [seed, rung]."""
    scores = result.scores[result.scores.agent == agent]
    return scores.pivot(index="training_seed", columns=["ladder", "rung"], values="score").values


def test_scores_table_has_row_per_seed():
    results = {"mine": {"BeeMemory2-v0": make_rung([1, 0])}}
    results["fixed"] = {"BeeMemory1-v0": make_rung([0.5], is_trained=False)}
    assert make_benchmark(results, ["memory"]).scores.to_csv(index=False).splitlines() == [
        "agent,ladder,rung,training_seed,score,mean_return,steps,note",
        "mine,memory,2,0,1.0,10.0,1000000,",
        "mine,memory,2,1,0.0,0.0,1000000,",
        "fixed,memory,1,,0.5,5.0,0,",
    ]


def test_overall_row_equals_scipy_statistics_of_scores_table(full_result):
    row = full_result.table.query("agent == 'mine' and ladder == 'all'").iloc[0]
    scores = get_score_matrix(full_result, "mine").ravel()
    assert (row.score, row.iqm) == pytest.approx((scores.mean(), stats.trim_mean(scores, 0.25)))


def test_performance_profiles_equal_scipy_statistics_of_scores_table(full_result):
    profile = full_result.performance_profiles["mine"]
    distribution = stats.ecdf(get_score_matrix(full_result, "mine").ravel())
    assert profile.to_numpy() == pytest.approx(distribution.sf.evaluate(profile.index))


def test_improvement_equals_scipy_statistics_of_scores_table(full_result):
    baseline = "memory-ppo(memory=gru) (stored)"
    samples = (get_score_matrix(full_result, agent) for agent in ("mine", baseline))
    probabilities = full_result.improvement.set_index("baseline").probability
    assert len(probabilities) == 12
    assert probabilities[baseline] == pytest.approx(stats.mannwhitneyu(*samples)[0].mean() / 50)


def test_partial_baseline_is_compared_only_on_shared_rungs():
    results = {"mine": make_ladder_rungs("memory", [1]) | make_ladder_rungs("credit", [0])}
    results |= {"partial (stored)": make_ladder_rungs("memory", [0.5]), "empty (stored)": {}}
    result = make_benchmark(results, ["memory", "credit"])
    [row] = result.improvement.itertuples()
    assert (row.baseline, row.rungs, row.probability) == ("partial (stored)", 4, 1)
    assert row.difference == 0.5
    assert list(result.performance_profiles) == ["mine"]


def test_table_counts_seeds_and_solved_seeds():
    row = get_first_row("memory", [1, 0, 1, 1, 0])
    assert (row.seeds, row.solved) == (5, 3)


@pytest.mark.parametrize(
    ("ladder", "score", "column", "expected"),
    [
        pytest.param("memory", 0.9, "score_high", 1, id="proven ceiling"),
        pytest.param("memory", 1.02, "score_high", 1.02, id="episode noise"),
        pytest.param("exploration", 0.9, "score_high", 1.163, id="upper bound"),
        pytest.param("memory", -0.9, "score_low", -1, id="always wrong"),
        pytest.param("exploration", -1.5, "score_low", -1.745, id="no reward"),
    ],
)
def test_interval_ends_at_possible_range(ladder, score, column, expected):
    row = get_first_row(ladder, [score], is_trained=False, episode_stderr=0.5)
    assert row[column] == pytest.approx(expected, abs=0.01)


def test_untrained_agent_has_episode_interval():
    row = get_first_row("memory", [0.5], is_trained=False, episode_stderr=0.005)
    assert (row.score_low, row.score_high) == pytest.approx((0.49, 0.51), abs=1e-3)


def test_transfer_without_seed_scores_has_clipped_interval():
    rungs = make_ladder_rungs("memory", [1, 0, 0], transfer_by_seed=None)
    row = make_benchmark({"mine": rungs}, ["memory"]).transfer.iloc[0]
    assert (row.score, row.score_low, row.score_high) == pytest.approx((1 / 3, -1, 1))


def test_profile_sorts_missing_rungs_as_chance():
    results = {
        "empty": {},
        "random": make_ladder_rungs("memory", [-0.01]) | make_ladder_rungs("credit", [0]),
        "partial": make_ladder_rungs("memory", [0.9]),
        "complete": make_ladder_rungs("memory", [0.5]) | make_ladder_rungs("credit", [0.5]),
    }
    profile = make_benchmark(results, ["memory", "credit"]).profile
    assert list(profile.index) == ["complete", "partial", "random", "empty"]
    assert np.isnan(profile.credit["partial"])


def test_grids_do_not_need_comparison_or_scores():
    result = make_benchmark({"empty (stored)": {}}, ["memory"])
    result.comparison, [ladder] = None, result.ladders
    grids = make_ladder_grid(result, ladder), make_transfer_grid(result, ladder)
    for grid in (make_profile_grid(result), *grids):
        assert [cell.to_text() for cell in grid.rows["empty (stored)"]] == ["-"] * len(
            grid.headings
        )
