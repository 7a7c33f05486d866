import functools
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from matplotlib.figure import Figure

import bee_gym
from bee_agents import SoftmaxBee, TDBee
from bee_gym.stats import estimate_mean_return
from bee_gym.sweeping import api, grid

BANDIT, SHORT_EPISODE_OPTIONS = "TwoFlowerBandit-v0", {"trials_per_day": 10}
run_short_sweep = functools.partial(bee_gym.sweep, episodes=20, env_kwargs=SHORT_EPISODE_OPTIONS)


def estimate_return_by_run(agent, env=BANDIT, env_kwargs=SHORT_EPISODE_OPTIONS, episodes=20):
    result = bee_gym.run(agent, env, episodes=episodes, env_kwargs=env_kwargs, record=False)
    return estimate_mean_return(result.returns[None])


@pytest.fixture(scope="module")
def softmax_sweep():
    values = {"beta": [0.1, 0.5, 2], "utility": ["log", "linear"], "learning_rate": [0.1, 0.9]}
    return run_short_sweep(SoftmaxBee(initial_values=(1, 1)), BANDIT, values)


def test_sweep_cells_match_separate_runs(softmax_sweep):
    assert softmax_sweep.mean_return.shape == (3, 2, 2)
    for cell in softmax_sweep.to_frame().itertuples():
        agent = SoftmaxBee(cell.beta, cell.learning_rate, (1, 1), cell.utility)
        assert (cell.mean_return, cell.ci_low, cell.ci_high) == pytest.approx(
            estimate_return_by_run(agent)
        )


def test_sweep_best_is_cell_with_highest_mean(softmax_sweep):
    table = softmax_sweep.to_frame()
    best_row = table.loc[table.mean_return.idxmax()]
    assert softmax_sweep.best == best_row[["beta", "utility", "learning_rate"]].to_dict()


def test_sweep_best_beta_matches_exact_optimum():
    result = bee_gym.sweep("softmax", BANDIT, {"beta": [0.3, 0.753, 1, 2]}, episodes=3000)
    assert result.best == {"beta": 0.753}
    assert abs(result.mean_return[1] - 1455.225) < 2 * result.margin[1]


def test_sweep_supports_unbatched_function():
    def choose_arm(observation, rng, blue_probability=0.5):
        return 0 if rng.random() < blue_probability else 1

    result = run_short_sweep(
        choose_arm, BANDIT, {"blue_probability": [0, 1]}, env_kwargs={"rewards": [(8, 2)]}
    )
    assert result.mean_return.tolist() == [200, 800]


@pytest.mark.parametrize(("uses_factory", "episodes"), [(False, 12), (False, 2), (True, 60)])
def test_sweep_masks_only_diverged_cells(uses_factory, episodes):
    options = {"max_episode_steps": 40}
    env = functools.partial(gym.make, "PeaksForage-v0") if uses_factory else "PeaksForage-v0"
    rates = [0.01, 5e6, 0.02, 5e8, 0.0]
    result = run_short_sweep(
        TDBee, env, {"learning_rate": rates}, episodes=episodes, env_kwargs=options
    )
    assert result.diverged.tolist() == [False, True, False, True, False]
    assert result.to_frame().mean_return.isna().tolist() == result.diverged.tolist()
    for cell in (0, 2, 4):
        expected = estimate_return_by_run(
            TDBee(rates[cell]), "PeaksForage-v0", options, episodes
        ).mean
        assert result.mean_return[cell] == pytest.approx(expected)


@pytest.fixture(scope="module")
def diverged_sweep():
    return run_short_sweep(
        "td", "PeaksForage-v0", {"learning_rate": [5, 9], "bias": [1]}, env_kwargs={}
    )


def test_sweep_best_raises_if_all_cells_diverged(diverged_sweep):
    with pytest.raises(bee_gym.DivergenceError, match="every cell"):
        _ = diverged_sweep.best


def test_sweep_plot_omits_best_if_all_cells_diverged(diverged_sweep):
    legend = diverged_sweep.plot(Figure().subplots()).get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["diverged"]


def test_sweep_in_worker_processes_matches_sequential(monkeypatch):
    values = {"beta": np.linspace(0, 2, 6), "utility": [lambda reward: reward / 2]}
    sequential_result = run_short_sweep("softmax", BANDIT, values, jobs=1)
    monkeypatch.setattr(api, "_MIN_STEPS_FOR_WORKERS", 0)
    monkeypatch.setattr(grid, "_MAX_STEPS_PER_CHUNK", 800)
    assert run_short_sweep("softmax", BANDIT, values, jobs=2).mean_return == pytest.approx(
        sequential_result.mean_return
    )


def test_sweep_does_not_retain_every_return():
    values = {"beta": np.linspace(0, 2, 50), "learning_rate": np.linspace(0, 1, 50)}
    tracemalloc.start()
    run_short_sweep("softmax", BANDIT, values, episodes=1000, env_kwargs={"trials_per_day": 1})
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 8 * 2500 * 1000


def test_sweep_heat_map_has_first_parameter_on_x_axis():
    values = {"beta": np.geomspace(0.1, 10, 4), "learning_rate": [0.1, 0.2, 0.9]}
    result = run_short_sweep("softmax", BANDIT, values)
    ax = result.plot(Figure().subplots())
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("beta", "learning_rate")
    assert ax.get_xscale() == "log"
    assert [label.get_text() for label in ax.get_yticklabels()] == ["0.1", "0.2", "0.9"]
    np.testing.assert_array_equal(ax.collections[0].get_array(), result.mean_return.T)


@pytest.mark.parametrize(
    ("agent", "values", "message"),
    [
        ("softmax", {}, "grid must be"),
        ("softmax", {"beta": []}, r"grid\['beta'\] must be a list"),
        ("softmax", {"beta": 1}, r"grid\['beta'\] must be a list"),
        ("softmax", {"bta": [1.0]}, "no option 'bta'"),
        ("softmax", {"beta": [1, np.nan]}, "beta must be a finite number"),
        ("softmax", {"learning_rate": [0.5, 1.2]}, "learning_rate must be .* from 0 to 1"),
        ("td", {"bias": [1]}, "TDBee cannot play TwoFlowerBandit-v0"),
    ],
)
def test_sweep_rejects_invalid_grid(agent, values, message):
    with pytest.raises(ValueError, match=message):
        run_short_sweep(agent, BANDIT, values)


def test_sweep_varies_env_options():
    values = {
        "env.trials_per_day": [5, 20],
        "beta": [0.5, 1.0],
        "env.reward_std": [0, "uniform(0, 1)"],
    }
    result = bee_gym.sweep("softmax", "TwoFlowerBandit-v0", values, episodes=20)
    options = {"trials_per_day": 20, "reward_std": "uniform(0, 1)"}
    cell_result = bee_gym.run(
        "softmax(beta=0.5)", "TwoFlowerBandit-v0", episodes=20, env_kwargs=options
    )
    assert result.mean_return[1, 0, 1] == pytest.approx(cell_result.returns.mean())
    assert result.best["env.trials_per_day"] == 20


def test_sweep_rejects_unknown_env_option():
    with pytest.raises(ValueError, match="has no option 'trails'"):
        bee_gym.sweep("softmax", "TwoFlowerBandit-v0", {"env.trails": [1]})
