"""The parts of the algorithm, each against a direct computation."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bee_gym
from bee_agents.baselines.memories import GRU
from bee_agents.baselines.network import Network

jax = pytest.importorskip("jax")
memory_ppo = pytest.importorskip("bee_agents.baselines.memory_ppo")

COEFFICIENTS = memory_ppo.Coefficients(gamma=0.5, gae_lambda=0.5, ent_coef=0.0, vf_coef=1.0)


def collect_rollout(env_id, finite_horizon=False, stagger_steps=0, **options):
    """Return 7 steps of an untrained network in 4 sub-environments."""
    env, _ = bee_gym.make_jax(env_id, **options)
    spaces = env.numpy_env.observation_space, env.numpy_env.action_space
    network = Network.from_spaces(GRU(5), [16], [16], *spaces)
    config = memory_ppo.RolloutConfig(env, network, 4, 7, finite_horizon, stagger_steps)
    learner, state = memory_ppo.initialize_run(config, seed=0)
    noise = memory_ppo.draw_action_noise(config, np.random.default_rng(0))
    next_state, rollout = jax.device_get(memory_ppo.collect_rollout(config, learner, state, noise))
    normalizer = learner.observation_moments.normalizer
    return SimpleNamespace(
        env=env,
        network=network,
        params=learner.params,
        normalizer=normalizer,
        state=state,
        next_state=next_state,
        rollout=rollout,
    )


def compute_history_value(run, history):
    state = np.zeros(5)
    for observation in history:
        arguments = run.params, run.normalizer, state, jax.numpy.asarray(observation), False
        state, outputs = run.network.apply_step(*arguments)
    return float(run.network.apply_heads(run.params, outputs)[1])


@pytest.fixture(scope="module")
def truncated_run():
    return collect_rollout("ContextSwitch-v0", max_episode_steps=3)


def test_collect_rollout_bootstraps_truncated_episode(truncated_run):
    rollout = truncated_run.rollout
    env_state = jax.tree.map(lambda array: array[0], truncated_run.state.env_state)
    history = [rollout.observation[0, 0]]
    for action in rollout.action[:3, 0]:
        observation, env_state, *_ = truncated_run.env.step_env(None, env_state, action)
        history.append(observation)
    expected = [compute_history_value(truncated_run, history[:count]) for count in (2, 3, 4)]
    assert rollout.done[:, 0].tolist() == [False, False, True] * 2 + [False]
    assert not rollout.is_terminal.any()
    assert_allclose(rollout.next_value[:3, 0], expected, atol=1e-5)
    assert abs(expected[-1]) > 1e-3


def test_collect_rollout_bootstraps_its_last_step(truncated_run):
    rollout = truncated_run.rollout
    history = [rollout.observation[-1, 0], truncated_run.next_state.observation[0]]
    expected = compute_history_value(truncated_run, history)
    assert rollout.next_value[-1, 0] == pytest.approx(expected, abs=1e-5)
    assert abs(expected) > 1e-3


def test_collect_rollout_resets_memory_between_episodes(truncated_run):
    expected = compute_history_value(truncated_run, truncated_run.rollout.observation[3:4, 0])
    assert truncated_run.rollout.value[3, 0] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("env_id", "options"),
    [
        ("YMaze-v0", {"delay": 1, "max_episode_steps": 3}),  # terminated and truncated at once
        ("ContextSwitch-v0", {"finite_horizon": True, "max_episode_steps": 3}),
    ],
)
def test_collect_rollout_does_not_bootstrap_termination_or_finite_horizon(env_id, options):
    rollout = collect_rollout(env_id, **options).rollout
    assert rollout.done[2].all()
    assert rollout.is_terminal[2].all()


def test_collect_rollout_staggers_first_episodes_and_bootstraps_them():
    rollout = collect_rollout("ContextSwitch-v0", True, 4, max_episode_steps=4).rollout
    last_steps = [np.flatnonzero(done).tolist() for done in rollout.done.T]
    assert last_steps == [[0, 4], [1, 5], [2, 6], [3]]
    assert not rollout.is_terminal[[0, 1, 2], [0, 1, 2]].any()
    assert rollout.is_terminal[[4, 5, 6], [0, 1, 2]].all()


def test_compute_loss_reproduces_rollout_across_episodes(truncated_run):
    run, advantage = truncated_run, truncated_run.rollout.reward
    arguments = run.normalizer, run.params, run.state.memory_state, run.rollout, advantage
    loss = memory_ppo.compute_loss(run.network, COEFFICIENTS, *arguments)
    assert loss == pytest.approx(np.mean(advantage**2) / advantage.var(), rel=1e-4)


def test_evaluate_actions_matches_gaussian_density_up_to_constants():
    network = SimpleNamespace(is_continuous=True)
    std, means, actions = np.array([0.5, 3.0]), np.array([[0.0, 1.0]] * 2), np.eye(2)
    log_prob, entropy = memory_ppo.evaluate_actions(
        network, {"log_std": np.log(std)}, means, actions
    )
    distribution, standard = stats.norm(means, std), stats.norm()
    expected = distribution.logpdf(actions).sum(axis=1) - 2 * standard.logpdf(0)
    assert_allclose(log_prob, expected, rtol=1e-6)
    assert entropy == pytest.approx(distribution.entropy()[0].sum() - 2 * standard.entropy())


def make_column(*values):
    return np.array(values, np.float32)[:, None]


def test_compute_advantages_stops_at_episode_end_in_critic_units():
    rollout = SimpleNamespace(
        value=(make_column(1, 2, 4, 8, 3) - 5) / 2,
        next_value=(make_column(2, 10, 8, 3, 99) - 5) / 2,
        reward=make_column(1, 1, 1, 7.5, 7),
        done=make_column(0, 1, 0, 0, 1) > 0,
        is_terminal=make_column(0, 0, 0, 0, 1) > 0,
    )
    moments = memory_ppo.RunningMoments(mean=5.0, variance=4.0)
    actual = memory_ppo.compute_advantages(rollout, COEFFICIENTS, moments)
    # In units of reward, the TD errors are 1, 4, 1, 1 and 4.
    assert_allclose(2 * actual, make_column(2, 4, 1.5, 2, 4), rtol=1e-6)


def test_running_moments_equal_moments_of_all_rollouts():
    rollouts = np.random.default_rng(0).normal(size=(3, 5, 4, 2)) + np.arange(3).reshape(3, 1, 1, 1)
    moments = memory_ppo.RunningMoments(np.zeros(2), np.ones(2))
    for index, rollout in enumerate(rollouts):
        moments = moments.add_rollout(rollout, index)
    assert_allclose(moments.mean, rollouts.mean(axis=(0, 1, 2)))
    assert_allclose(moments.variance, rollouts.var(axis=(0, 1, 2)))
