"""Tabular Q-learning across episodes."""

from contextlib import closing
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gymnasium.spaces import Discrete, Space, flatdim
from gymnasium.vector import AutoresetMode

from bee_gym.envs.action_spaces import require_discrete_actions
from bee_gym.factory import EnvFactory, EnvLike
from bee_gym.maths import Array
from bee_gym.noise import spawn_seeds
from bee_gym.options import (
    make_optional_validator,
    option,
    positive_integer,
    probability,
)
from bee_gym.wrappers import Bins

from .baselines.settings import PresetTrainer


@dataclass(eq=False)
class QTable:
    """A greedy policy on a table of action values.

    Attributes:
        values: The action values, indexed [state, action].
        bins: The discretisation of observations, or None if they are already state indices.
        observation_space: The training environment's observation space.
        action_space: The training environment's action space.
    """

    values: Array
    bins: Bins | None
    observation_space: Space[Any]
    action_space: Space[Any]

    def get_state_index(self, observation: Any) -> Any:
        """Return the row index in `values` of `observation`, which may be a batch."""
        return self.bins.state(observation) if self.bins else np.asarray(observation)

    def predict(
        self,
        observation: Any,
        state: object = None,
        episode_start: object = None,
        deterministic: bool = True,
    ) -> tuple[Array, None]:
        """Return the greedy action and None, as a Stable-Baselines3 policy does.

        Args:
            observation: One observation, or a batch.
            state: Ignored, since the policy is memoryless.
            episode_start: Ignored, since the policy is memoryless.
            deterministic: Ignored, since the policy is always greedy.
        """
        return self.values[self.get_state_index(observation)].argmax(axis=-1), None


@dataclass(kw_only=True)
class TabularQ(PresetTrainer):
    r"""Tabular Q-learning, on observations that are discretised as by `bee_gym.wrappers.Tabular`.

    $$Q(s, a) ← Q(s, a) + α (r + γ \max_{a'} Q(s', a') − Q(s, a))$$

    An option left at None takes its value from the baselines' settings.

    Attributes:
        learning_rate: The initial $α$, which decays linearly to 0 over training.
        gamma: $γ$.
        epsilon: The final probability of a random action. That probability decays linearly from 1,
            at a rate that would reach 0 halfway through training.
        n_envs: The number of environments that share the table. Where several take the same action
            in the same state, their TD errors are averaged.
    """

    learning_rate: float | None = option(None, make_optional_validator(probability))
    gamma: float | None = option(None, make_optional_validator(probability))
    epsilon: float | None = option(None, make_optional_validator(probability))
    n_envs: int | None = option(None, make_optional_validator(positive_integer))

    table = "tabular-q"

    def for_env(self, env: EnvLike) -> Self:
        """Return this trainer, or raise ValueError if the spaces of `env` are unsupported."""
        create_q_table("TabularQ", EnvFactory.from_env_like(env))
        return self

    def train(self, env_factory: EnvLike, steps: int, seed: int) -> QTable:
        """Train a table, and return its greedy policy.

        Args:
            env_factory: An environment id, or a function that returns an environment.
            steps: The maximum number of environment steps.
            seed: The seed of exploration and of the episodes.
        """
        factory = EnvFactory.from_env_like(env_factory)
        settings, policy = self.settings(factory), create_q_table("TabularQ", factory)
        num_envs = min(settings["n_envs"], positive_integer("steps", steps))
        q_values, action_count = policy.values, policy.values.shape[1]
        rng = np.random.default_rng(spawn_seeds(seed, 1, "exploration"))
        with closing(factory.batch(num_envs, AutoresetMode.SAME_STEP)) as envs:
            observations, _ = envs.reset(seed=spawn_seeds(seed, num_envs, "training").tolist())
            states = policy.get_state_index(observations)
            for remaining_fraction in np.linspace(1, 0, steps // num_envs, endpoint=False):
                epsilon = max(settings["epsilon"], 2 * remaining_fraction - 1)
                explore_mask = rng.random(num_envs) < epsilon
                random_actions = rng.integers(action_count, size=num_envs)
                actions = np.where(explore_mask, random_actions, q_values[states].argmax(axis=1))
                observations, rewards, terminated, truncated, info = envs.step(actions)

                next_states = policy.get_state_index(observations)
                next_values = q_values[next_states].max(axis=1)
                if truncated.any():  # Their `observations` are already from the next episode.
                    final_states = policy.get_state_index(np.stack(info["final_obs"][truncated]))
                    next_values[truncated] = q_values[final_states].max(axis=1)
                td_targets = rewards + settings["gamma"] * next_values * ~terminated
                td_errors = td_targets - q_values[states, actions]
                cells, inverse = np.unique(states * action_count + actions, return_inverse=True)
                mean_errors = np.bincount(inverse, td_errors) / np.bincount(inverse)
                q_values.flat[cells] += settings["learning_rate"] * remaining_fraction * mean_errors
                states = next_states
                factory.checkpoint(policy)
        return policy


def create_q_table(trainer_name: str, factory: EnvFactory) -> QTable:
    """Create a zero table for `factory`, or raise a ValueError that names `trainer_name`."""
    observation_space, action_space = factory.sample.observation_space, factory.sample.action_space
    require_discrete_actions(trainer_name, action_space)
    if isinstance(observation_space, Discrete) and not observation_space.start:
        values = np.zeros((observation_space.n, flatdim(action_space)))
        return QTable(values, None, observation_space, action_space)
    bins = Bins.from_env(factory.sample)
    return QTable(
        np.zeros((bins.state_count, flatdim(action_space))), bins, observation_space, action_space
    )
