import pytest
from synthetic_results import make_benchmark, make_ladder_rungs

from bee_gym.benchmarking.figures import make_panels, plot_panel

SEED_SCORES = [1, 0, 0.9, 0.1, 1]


@pytest.fixture(scope="module")
def partial_result():
    results = {
        "mine": make_ladder_rungs("memory", SEED_SCORES) | make_ladder_rungs("credit", [0.5, 0.6]),
        "memory-ppo(memory=gru) (stored)": make_ladder_rungs("memory", [0.9] * 10),
        "memory-ppo(memory=none) (stored)": make_ladder_rungs("memory", [0] * 10),
        "empty (stored)": {},
    }
    return make_benchmark(results, ["memory", "credit"])


def plot_first_panel(result, name):
    return plot_panel(make_panels(result, name)[0]).axes[0]


@pytest.fixture(scope="module")
def ladder_axes(partial_result):
    return plot_first_panel(partial_result, "ladders")


def test_ladder_panel_has_point_per_seed(ladder_axes):
    rows = [line.get_xdata() for line in ladder_axes.lines if line.get_marker() == "o"]
    assert [len(row) for row in rows] == [20, 40, 40]
    assert rows[0][:5].tolist() == SEED_SCORES


def test_ladder_panel_counts_solved_seeds(ladder_axes):
    assert [text.get_text() for text in ladder_axes.texts].count("3/5") == 4


def test_ladder_panel_names_best_memory(ladder_axes):
    assert ladder_axes.get_title("right") == "memory: gru is best of 2"


def test_heat_map_has_score_or_reason_in_each_cell(partial_result):
    texts = [text.get_text() for text in plot_first_panel(partial_result, "profile").texts]
    assert texts == ["(stored)", "0.60", "0.55", "0.90", "(a)", "0.00", "(a)", "(a)", "(a)"]


def test_performance_panel_uses_shared_rungs(partial_result):
    axes = plot_first_panel(partial_result, "performance")
    thresholds, fractions = axes.lines[0].get_data()
    assert axes.get_title() == "4 rungs"
    assert fractions[(thresholds > 0.2) & (thresholds < 0.8)] == pytest.approx(0.6)


def test_curve_panel_names_measured_agent_and_best_baseline(partial_result):
    legend = plot_first_panel(partial_result, "curves").get_legend()
    assert [text.get_text() for text in legend.texts] == ["mine", "memory-ppo: gru (stored)"]
