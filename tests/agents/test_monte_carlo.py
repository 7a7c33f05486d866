import gymnasium
import numpy as np
import pytest

from bee_agents import MonteCarlo, monte_carlo


class TwoStepEnv(gymnasium.Env):
    """Action 0 ends the episode with 1. Action 1 leads to state 1, where action a earns 4a."""

    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.state = 0
        return 0, {}

    def step(self, action):
        if self.state == 0 and action == 1:
            self.state = 1
            return 1, 0.0, False, False, {}
        return self.state, 4.0 * action if self.state else 1.0, True, False, {}


def test_train_estimates_advantages_of_variable_length_episodes(monkeypatch):
    monkeypatch.setattr(monte_carlo, "_MAX_BATCH_STEPS", 1500)
    policy = MonteCarlo().train(lambda: gymnasium.wrappers.TimeLimit(TwoStepEnv(), 3), 6000, 0)
    assert policy.values == pytest.approx(np.array([[1, 2], [0, 4]]) - 1.5, abs=0.2)


def test_train_learns_cue_mapping():
    policy = MonteCarlo().train("DelayedNectar-v0", 200_000, seed=0)
    expected = gymnasium.make("DelayedNectar-v0").unwrapped.task.mapping
    assert np.array_equal(policy.predict(np.arange(64))[0], expected)


def test_train_depends_only_on_seed():
    first, repeat, second = (
        MonteCarlo().train("DelayedNectar-v0", 640, seed) for seed in (0, 0, 1)
    )
    assert np.array_equal(first.values, repeat.values)
    assert not np.array_equal(first.values, second.values)


def test_train_rejects_budget_below_two_episodes():
    with pytest.raises(ValueError, match="steps must be at least 128 on DelayedNectar-v0"):
        MonteCarlo().train("DelayedNectar-v0", 127, seed=0)


def test_for_env_rejects_continuous_actions():
    with pytest.raises(ValueError, match="MonteCarlo"):
        MonteCarlo().for_env("Homing-v0")
