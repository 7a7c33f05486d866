"""`memory-ppo` and `gru-ppo`. Each run compiles for seconds, so tests share runs and shapes."""

import os
import subprocess
import sys
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bee_gym
from bee_agents.baselines import GruPPO, MemoryPPO, load
from bee_gym.errors import DivergenceError, MissingExtraError
from bee_gym.evaluation.loading import load_agent
from bee_gym.evaluation.training import TrainerAdapter
from bee_gym.factory import EnvFactory

jax = pytest.importorskip("jax")
pytest.importorskip("optax")

BANDIT = "RandomFlowers-v0"
BUDGET = {"steps": 1234, "episodes": 50}


@pytest.fixture(
    scope="module",
    params=[
        # The optimal memoryless policies score 168 and 0.5.
        ("ContextSwitch-v0", GruPPO(), {"switch_prob": bee_gym.Uniform(0.02, 0.03)}, 179),
        ("YMaze-v0", MemoryPPO(memory="attention"), {}, 0.99),
        ("Garden-v0", GruPPO(), {}, 8),  # The optimal return is 8.9.
    ],
    ids=lambda case: case[0],
)
def training_run(request):
    env_id, trainer, options, min_return = request.param
    progress, checkpoints, factory = [], {}, EnvFactory(env_id, options)
    policy, steps = TrainerAdapter(trainer).train_policy(
        factory, 200_000, 0, progress.append, checkpoints.__setitem__
    )
    return SimpleNamespace(
        mean_return=bee_gym.run(policy, factory, episodes=1000, record=False).returns.mean(),
        min_return=min_return,
        steps=steps,
        progress=progress,
        curve=[bee_gym.run(policy, factory).returns.mean() for policy in checkpoints.values()],
    )


def test_train_reaches_target_return(training_run):
    assert training_run.mean_return >= training_run.min_return


def test_train_stays_within_budget(training_run):
    assert 195_000 < training_run.steps <= 200_000


def test_train_reports_progress(training_run):
    assert len(training_run.progress) > 40


def test_train_checkpoints_form_learning_curve(training_run):
    curve = training_run.curve
    assert len(curve) == 10
    assert curve[0] < curve[-1] == pytest.approx(training_run.mean_return, rel=0.1)


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("comparison")


@pytest.fixture(scope="module")
def parallel_comparison(output_directory):
    return bee_gym.compare(
        "gru-ppo", BANDIT, training_seeds=2, jobs=2, timeout=300, out=output_directory, **BUDGET
    )


def test_compare_rounds_budget_down_to_whole_rollouts(parallel_comparison):
    assert parallel_comparison.table.steps.tolist() == [1200]


def test_compare_records_jax_versions(parallel_comparison):
    assert {"jax", "jaxlib", "optax"} <= set(parallel_comparison.record["versions"])


def test_compare_in_workers_matches_main_process(parallel_comparison):
    expected = bee_gym.compare("gru-ppo", BANDIT, training_seeds=1, **BUDGET).returns[
        BANDIT, "gru-ppo"
    ][0]
    assert_array_equal(parallel_comparison.returns[BANDIT, "gru-ppo"][0], expected)


def test_compare_training_seeds_give_different_policies(parallel_comparison):
    first, second = parallel_comparison.returns[BANDIT, "gru-ppo"]
    assert (first != second).any()


def test_compare_of_saved_policies_reproduces_returns(parallel_comparison, output_directory):
    paths = sorted(output_directory.glob("policies/*.npz"))
    agents = {str(index): str(path) for index, path in enumerate(paths)}
    comparison = bee_gym.compare(agents, BANDIT, episodes=50)
    actual = [returns[0].tolist() for returns in comparison.returns.values()]
    expected = [returns.tolist() for returns in parallel_comparison.returns[BANDIT, "gru-ppo"]]
    assert sorted(actual) == sorted(expected)


def test_memory_none_stays_at_memoryless_return():
    policy = MemoryPPO(memory="none").train("ContextSwitch-v0", 100_000, seed=0)
    returns = bee_gym.run(policy, "ContextSwitch-v0", episodes=2000, record=False).returns
    # The sign of the last flower is right with probability Φ(1). A filter earns 180.6.
    assert returns.mean() == pytest.approx(200 * 0.8413, abs=0.6)


HOMING = EnvFactory("Homing-v0", {"outbound_steps": 4, "return_steps": 12, "turn_std": 0})


@pytest.fixture(scope="module")
def homing_policy():
    return MemoryPPO(greedy=False).train(HOMING, 100_000, seed=0)


def test_train_learns_continuous_actions(homing_policy):
    scale = bee_gym.references(HOMING)
    mean_return = bee_gym.run(
        homing_policy, HOMING, episodes=2000, deterministic=True
    ).returns.mean()
    assert mean_return > 0.9 * scale.observer.value


def test_run_samples_continuous_actions_with_each_episodes_noise(homing_policy):
    few, many = (bee_gym.run(homing_policy, HOMING, episodes=count) for count in (3, 300))
    greedy = bee_gym.run(homing_policy, HOMING, episodes=300, deterministic=True)
    assert_array_equal(few.actions, many.actions[:3])
    assert np.abs(many.actions).max() <= 1
    assert (many.actions[:, 0] != greedy.actions[:, 0]).mean() > 0.5


def test_load_restores_continuous_policy(homing_policy, tmp_path):
    homing_policy.save(tmp_path / "policy")
    policies = homing_policy, load(tmp_path / "policy.npz")
    assert_array_equal(*(bee_gym.run(policy, HOMING, episodes=5).actions for policy in policies))


@pytest.fixture
def compiled_functions():
    """The names of the functions that XLA is asked to compile or to load from its disk cache."""
    names = []

    def record_compilation(event, duration, fun_name="", **_):
        if event.endswith("backend_compile_duration"):
            names.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(record_compilation)
    yield names
    jax.monitoring.unregister_event_duration_listener(record_compilation)


def test_train_compiles_once_for_other_seeds_budgets_and_rates(homing_policy, compiled_functions):
    for seed in range(1, 4):
        trainer = MemoryPPO(learning_rate=0.001 * seed, gamma=0.1 * seed)
        trainer.train(EnvFactory(HOMING), 5000 * seed, seed)
    assert compiled_functions == []


def test_train_seeds_vectorized_matches_single_runs(compiled_functions):
    trainer, seeds = MemoryPPO(), [3, 1, 2]
    policies = trainer.train_seeds(HOMING, 5000, seeds, vectorize=True)
    assert compiled_functions.count("jit(learn_from_rollout)") == 1
    actual = [policy.params["actor"][0]["kernel"] for policy in policies]
    expected = [trainer.train(HOMING, 5000, seed).params["actor"][0]["kernel"] for seed in seeds]
    assert_allclose(actual, expected, atol=2e-3)
    assert np.abs(actual[0] - actual[1]).max() > 0.1


@pytest.mark.parametrize(
    ("env_id", "expected"),
    [
        ("ContextSwitch-v0", 200),
        ("BeeMemory1-v0", 32),
        ("BeeCredit4-v0", 1024),
        ("ForestField-v0", 128),
    ],
)
def test_settings_default_to_whole_episodes_unless_long(env_id, expected):
    assert MemoryPPO().settings(env_id)["n_steps"] == expected


def test_memory_none_is_accepted_unquoted():
    assert load_agent("memory-ppo(memory=none)").memory == "none"


def test_memory_option_rejects_unknown_name():
    with pytest.raises(ValueError, match=r"memory must be one of none, gru, .* got 'rnn'"):
        MemoryPPO(memory="rnn")


def test_train_raises_if_weights_diverge():
    with pytest.raises(DivergenceError, match=r"learning_rate=1e\+30"):
        MemoryPPO(learning_rate=1e30).train(HOMING, 10_000, seed=0)


@pytest.mark.parametrize(
    ("env", "steps", "message"),
    [
        ("ContextSwitch-v0", 1, "steps must be"),
        ("CartPole-v1", 100, "CartPole-v1 cannot run in JAX"),
        (lambda: gymnasium.make("ContextSwitch-v0"), 100, "with no wrappers"),
    ],
)
def test_train_rejects_invalid_arguments(env, steps, message):
    with pytest.raises(ValueError, match=message):
        GruPPO().train(env, steps, seed=0)


def test_train_rejects_rollout_that_exceeds_memory():
    with pytest.raises(MemoryError, match="n_envs"):
        GruPPO(n_envs=10**9).train("ContextSwitch-v0", 10**11, seed=0)


@pytest.mark.parametrize("module_name", ["jax", "optax"])
def test_for_env_names_missing_extra(monkeypatch, module_name):
    monkeypatch.setitem(sys.modules, module_name, None)
    with pytest.raises(MissingExtraError, match=r"\[jax\]"):
        GruPPO().for_env("ContextSwitch-v0")


def test_planning_initialises_no_jax_backend():
    code = """if True:
        import jax, bee_gym
        from bee_agents.baselines import GruPPO, MemoryPPO
        from bee_gym.registry import LADDERS
        for env_id in [*bee_gym.env_ids(), *(ladder.ids[-1] for ladder in LADDERS.values())]:
            for trainer in (GruPPO(), MemoryPPO(memory="attention")):
                trainer.for_env(env_id).settings(env_id), trainer.default_steps(env_id)
        print("planned")
        jax.devices()
    """
    environment = os.environ | {"JAX_PLATFORMS": "missing"}  # Initialising a backend now raises.
    process = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    )
    assert process.stdout == "planned\n", process.stderr
    assert "Unable to initialize backend 'missing'" in process.stderr
