"""Tabular Monte Carlo policy improvement, from whole-episode returns."""

from contextlib import closing
from dataclasses import dataclass
from typing import Self

import numpy as np
from gymnasium.vector import AutoresetMode

from bee_gym.factory import EnvFactory, EnvLike
from bee_gym.noise import spawn_seeds
from bee_gym.options import Configurable, positive_integer, raise_invalid_value

from .tabular_q import QTable, create_q_table

_MAX_BATCH_STEPS = 2**18  # Limits the memory for a batch's (state, action) indices.


@dataclass
class MonteCarlo(Configurable):
    r"""One step of policy improvement on the random policy, by every-visit Monte Carlo.

    It acts uniformly at random for its whole budget, and credits each action with the total return
    $G$ of its episode. The final policy is greedy on

    $$Q(s, a) = \text{the mean of } G − \bar{G} \text{ over all visits to } (s, a)$$

    $\bar{G}$ is the mean return of all episodes. One step suffices where actions do not affect
    later states, as on DelayedNectar. Observations are discretised as for `tabular-q`.
    """

    def for_env(self, env: EnvLike) -> Self:
        """Return this trainer, or raise ValueError if the spaces of `env` are unsupported."""
        create_q_table(type(self).__name__, EnvFactory.from_env_like(env))
        return self

    def train(self, env_factory: EnvLike, steps: int, seed: int) -> QTable:
        """Estimate the random policy's action values, and return their greedy policy.

        Args:
            env_factory: An environment id, or a function that returns an environment.
            steps: The maximum number of environment steps.
            seed: The seed of the actions and of the episodes.

        Raises:
            ValueError: If `steps` allows fewer than two episodes.
        """
        factory = EnvFactory.from_env_like(env_factory)
        policy, length = (
            create_q_table(type(self).__name__, factory),
            factory.require_episode_length(),
        )
        episode_count = positive_integer("steps", steps) // length
        if episode_count < 2:
            raise_invalid_value("steps", f"at least {2 * length:,} on {factory.name}", steps)
        cell_count, action_count = policy.values.size, policy.values.shape[1]
        rng = np.random.default_rng(spawn_seeds(seed, 1, "exploration"))
        batch_count = min(-(-episode_count * length // _MAX_BATCH_STEPS), episode_count)
        visit_counts, return_sums, returns = np.zeros(cell_count), np.zeros(cell_count), []
        for seeds in np.array_split(spawn_seeds(seed, episode_count, "training"), batch_count):
            actions = rng.integers(action_count, size=(length, len(seeds)))
            cells, active_mask = np.zeros_like(actions), np.ones((length + 1, len(seeds)), bool)
            batch_returns = np.zeros(len(seeds))
            with closing(factory.batch(len(seeds), AutoresetMode.SAME_STEP)) as envs:
                observations, _ = envs.reset(seed=seeds.tolist())
                for step in range(length):
                    cells[step] = (
                        policy.get_state_index(observations) * action_count + actions[step]
                    )
                    observations, rewards, terminated, truncated, _ = envs.step(actions[step])
                    batch_returns += rewards * active_mask[step]
                    active_mask[step + 1] = active_mask[step] & ~(terminated | truncated)
            weights = active_mask[:-1]
            visit_counts += np.bincount(cells.ravel(), weights.ravel(), cell_count)
            return_sums += np.bincount(cells.ravel(), (weights * batch_returns).ravel(), cell_count)
            returns += batch_returns.tolist()
            advantage_sums = return_sums - visit_counts * np.mean(returns)
            policy.values.flat = advantage_sums / np.maximum(visit_counts, 1)
            factory.checkpoint(policy)
        return policy
