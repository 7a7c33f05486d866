import dataclasses
import functools
import os
import time

import numpy as np
import pytest
from matplotlib.figure import Figure

import bee_gym
from bee_agents.tabular_q import TabularQ
from bee_gym.comparison import jobs
from bee_gym.evaluation.loading import load_agent
from bee_gym.evaluation.training import spawn_training_seeds
from bee_gym.factory import EnvFactory
from bee_gym.noise import spawn_seeds
from bee_gym.stats import estimate_mean_return
from bee_gym.sweeping.trainers import load_sweep_agent

BANDIT = "TwoFlowerBandit-v0"
ENV_OPTIONS = {"trials_per_day": 2, "rewards": [(8, 2)]}
ARGUMENTS = {"steps": 256, "episodes": 10, "env_kwargs": ENV_OPTIONS}
run_search = functools.partial(bee_gym.sweep, env=BANDIT, **ARGUMENTS)


class ConstantPolicy:
    def __init__(self, action):
        self.action = action

    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        return np.full(len(observation), self.action), None


@pytest.fixture
def training_calls(monkeypatch):
    """The (options, steps, seed) of each run of `tabular-q`, whose `gamma` selects its outcome."""
    calls = []

    def train(self, env_factory, steps, seed):
        if self.gamma == 0.1:
            raise bee_gym.DivergenceError("the table is NaN")
        if self.gamma == 0.2 and len(calls) % 2:
            calls.append(None)
            raise RuntimeError("out of memory")
        calls.append((self.options, steps, seed))
        return ConstantPolicy((len(calls) - 1) % 2 if self.gamma == 0.5 else int(self.gamma))

    monkeypatch.setattr(TabularQ, "train", train)
    return calls


def test_search_cell_matches_separate_training_runs():
    options = {"reward_std": 9, "trials_per_day": 2}
    grid = {"env.reward_std": [0, 9], "learning_rate": [0.1, 0.9]}
    result = run_search("tabular-q(gamma=0)", grid=grid, env_kwargs={"trials_per_day": 2}, seed=4)
    env = EnvFactory(BANDIT, options)
    trainer, episode_seeds = (
        TabularQ(learning_rate=0.9, gamma=0),
        spawn_seeds(4, 10, "sweep evaluation"),
    )
    policies = [trainer.train(env, 256, seed) for seed in spawn_training_seeds(4, 3, "sweep ")]
    returns = np.array(
        [jobs.run_episodes(policy, env, episode_seeds, record=False).returns for policy in policies]
    )
    row = result.to_frame().iloc[3]
    assert (row.mean_return, row.ci_low, row.ci_high) == pytest.approx(
        estimate_mean_return(returns)
    )
    assert result.cells[3].seed_returns == pytest.approx(returns.mean(axis=1))


def test_search_interval_covers_training_variance(training_calls):
    result = run_search("tabular-q", grid={"gamma": [0.5, 0]}, training_seeds=2)
    assert [cell.seed_returns for cell in result.cells] == [(16, 4), (16, 16)]
    assert result.margin == pytest.approx([12.7062 * 6, 0], rel=1e-5)  # t(1) × standard error


def test_search_passes_budget_and_same_seeds_to_every_cell(training_calls):
    run_search("tabular-q(epsilon=0.25)", grid={"gamma": [0, 1]}, training_seeds=2)
    options, budgets, seeds = zip(*training_calls, strict=True)
    assert [(item["epsilon"], item["gamma"]) for item in options] == [(0.25, 0)] * 2 + [
        (0.25, 1)
    ] * 2
    assert set(budgets) == {256}
    assert seeds[:2] == seeds[2:] and seeds[0] != seeds[1]


def test_search_seeds_are_disjoint_from_final_evaluations(training_calls, monkeypatch):
    episode_seeds, run_episodes = set(), jobs.run_episodes

    def record_episode_seeds(policy, env, seeds, **options):
        episode_seeds.update(seeds.tolist())
        return run_episodes(policy, env, seeds, **options)

    def pop_used_seeds():
        used_seeds = {call[2] for call in training_calls}, episode_seeds.copy()
        training_calls.clear()
        episode_seeds.clear()
        return used_seeds

    monkeypatch.setattr(jobs, "run_episodes", record_episode_seeds)
    bee_gym.compare("tabular-q(gamma=0)", BANDIT, seed=7, **ARGUMENTS)
    assert pop_used_seeds() == (set(spawn_training_seeds(7, 3)), set(spawn_seeds(7, 10).tolist()))
    for seed in (0, 1, 7):
        run_search("tabular-q", grid={"gamma": [0]}, seed=seed)
    search_training_seeds, search_episode_seeds = pop_used_seeds()
    assert (len(search_training_seeds), len(search_episode_seeds)) == (9, 30)
    for seed in [*range(1000), 2**32, 2**63, 2**64 + 7]:
        assert search_training_seeds.isdisjoint(spawn_training_seeds(seed, 20))
        assert search_episode_seeds.isdisjoint(spawn_seeds(seed, 1000).tolist())


@pytest.fixture
def partly_failed_search(training_calls):
    return run_search("tabular-q", grid={"gamma": [0.1, 0.2, 1, 0]}, training_seeds=2)


def test_search_marks_failed_cells_and_continues(partly_failed_search):
    table = partly_failed_search.to_frame()
    errors = ["DivergenceError: the table is NaN", "RuntimeError: out of memory", "", ""]
    assert table.error.tolist() == errors
    assert table.diverged.tolist() == [True, False, False, False]
    assert table.mean_return.isna().tolist() == [True, True, False, False]
    assert partly_failed_search.best == {"gamma": 0}
    assert partly_failed_search.best_cell.agent == "tabular-q(gamma=0)"


def test_search_curve_shows_seeds_and_failures(partly_failed_search):
    ax = partly_failed_search.plot(Figure().subplots())
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    assert labels == ["best: gamma=0", "one training seed", "failed"]
    (seed_markers,) = (line for line in ax.lines if line.get_label() == "one training seed")
    assert seed_markers.get_xydata().tolist() == [[2, 4], [2, 4], [3, 16], [3, 16]]


def test_search_heat_map_labels_best_of_further_parameters(training_calls):
    grid = {"env.trials_per_day": [1, 3], "epsilon": [0.5], "gamma": [0.1, 1, 0]}
    result = run_search("tabular-q", grid=grid, training_seeds=1)
    ax = result.plot(Figure().subplots())
    assert [text.get_text() for text in ax.texts] == ["8.00\n±0.00", "24.00\n±0.00"]


def test_search_best_raises_first_error_if_all_cells_failed(training_calls):
    result = run_search("tabular-q", grid={"gamma": [0.1]})
    with pytest.raises(bee_gym.DivergenceError, match=r"every cell.*the table is NaN"):
        _ = result.best


def test_search_reuses_runs_that_finished_before_interruption(training_calls, tmp_path):
    train = TabularQ.train

    def interrupt_fourth_run(*arguments):
        if len(training_calls) == 3:
            raise KeyboardInterrupt
        return train(*arguments)

    search = functools.partial(run_search, "tabular-q", training_seeds=2, out=tmp_path)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TabularQ, "train", interrupt_fourth_run)
        search(grid={"gamma": [0, 1]})
    result = search(grid={"gamma": [1, 0]})
    assert (result.reused_job_count, len(training_calls)) == (3, 4)
    assert result.mean_return.tolist() == [4, 16]


def test_search_isolates_runs_of_user_trainer():
    class StatefulTrainer:
        run_count = 0

        def __init__(self, layers, mode):
            self.layers, self.mode = layers, mode

        def train(self, env_factory, steps, seed):
            StatefulTrainer.run_count += 1
            if self.mode == "crash":
                os._exit(3)
            action = int(StatefulTrainer.run_count > 1 or self.layers != [8, 8])
            return lambda observation: action

    trainer = functools.partial(StatefulTrainer, layers=[8, 8])
    result = run_search(trainer, grid={"mode": ["a", "crash", "b"]}, training_seeds=1)
    assert StatefulTrainer.run_count == 0
    np.testing.assert_array_equal(result.mean_return, [16, np.nan, 16])
    assert result.cells[1].error == "ChildProcessError: the worker process exited with status 3"


def test_search_fails_cell_that_exceeds_timeout():
    def train(env_factory, steps, seed, seconds):
        time.sleep(seconds)

    result = run_search(train, grid={"seconds": [60]}, training_seeds=1, timeout=0.1)
    assert result.cells[0].error == "TimeoutError: the job exceeded timeout=0.1 seconds"


@dataclasses.dataclass
class DataclassTrainer:
    rate: float = 0.1
    activation: object = None

    def train(self, env_factory, steps, seed): ...


class PlainTrainer:
    def train(self, env_factory, steps, seed): ...


@pytest.mark.parametrize(
    ("trainer", "options", "expected"),
    [
        ("tabular-q(gamma=0.5)", {"epsilon": 0.1}, "tabular-q(gamma=0.5,epsilon=0.1)"),
        (TabularQ, {"epsilon": 0.1}, TabularQ(epsilon=0.1)),
        (TabularQ(gamma=0.5), {"epsilon": 0.1}, TabularQ(gamma=0.5, epsilon=0.1)),
        (DataclassTrainer(0.3), {"activation": abs}, DataclassTrainer(0.3, abs)),
    ],
)
def test_agent_spec_combines_fixed_and_cell_options(trainer, options, expected):
    assert load_sweep_agent(trainer).make_agent_spec(options) == expected


def test_agent_spec_of_name_keeps_non_literal_value():
    agent = load_agent("softmax(beta=3)")
    assert load_sweep_agent("tuned").make_agent_spec({"agent": agent}).agent.beta == 3


@pytest.mark.parametrize(
    ("agent", "grid", "arguments", "message"),
    [
        ("tabular-q", {"gama": [0]}, {}, "no option 'gama'"),
        ("tabular-q", {"gamma": [0, 2]}, {}, "gamma must be .* from 0 to 1"),
        ("tabular-q", {"gamma": [0], "env.trails": [1]}, {}, "no option 'trails'"),
        ("tabular-q", {"n_envs": [8, 8]}, {}, r"8 more than once.*write \[\[8, 8\]\]"),
        ("tabular-q", {"n_envs": range(1, 50_000)}, {}, "training_seeds = 149,997 exceeds"),
        ("tabular-q", {"gamma": [0]}, {"training_seeds": 0}, "training_seeds must be"),
        ("tabular-q", {"gamma": [0]}, {"resume": True}, "resume=True requires out"),
        (PlainTrainer, {"rate": [0]}, {}, "no option 'rate'"),
        (PlainTrainer(), {"rate": [0]}, {}, "is an instance, so rate cannot be set"),
        (DataclassTrainer(), {"rte": [0]}, {}, "rejects its options.*'rte'"),
        ("softmax", {"beta": [1]}, {}, "steps=256 applies only to a trainer"),
    ],
)
def test_search_rejects_invalid_input_before_training(
    training_calls, agent, grid, arguments, message
):
    with pytest.raises(ValueError, match=message):
        run_search(agent, grid=grid, **arguments)
    assert training_calls == []
