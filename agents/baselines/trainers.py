"""The Stable-Baselines3 trainers: their options, and how those configure the algorithms."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self, override

from gymnasium.spaces import Box, Discrete
lazy from stable_baselines3.common.base_class import BaseAlgorithm

from bee_gym.envs.action_spaces import (
    SUPPORTED_ACTION_SPACES,
    get_box_ranges,
    is_zero_based_discrete,
    require_discrete_actions,
)
from bee_gym.errors import import_extra
from bee_gym.factory import EnvFactory, EnvLike
from bee_gym.options import (
    make_integer_validator,
    make_optional_validator,
    make_sequence_validator,
    non_negative,
    non_negative_integer,
    option,
    positive,
    positive_integer,
    probability,
    raise_invalid_value,
    validate_bool,
)

from .settings import PresetTrainer, Settings, find_largest_divisor, fit_rollouts_to_budget
lazy from .policies import LstmPolicy, StackPolicy
lazy from .sb3_training import train_model

_MODE_SELECTION_FRACTION = 0.1  # of the budget, to compare greedy with sampled actions


@dataclass(kw_only=True)
class Baseline(PresetTrainer, ABC):
    """A Stable-Baselines3 trainer. An option that is None is read from `settings.toml`.

    Attributes:
        n_envs: The number of sub-environments.
        n_steps: The steps of each sub-environment in one rollout, after which the model is updated.
        learning_rate: The initial learning rate, which decays linearly.
        gamma: The discount factor.
        net_arch: The width of each hidden layer.
    """

    n_envs: int | None = option(None, make_optional_validator(positive_integer))
    n_steps: int | None = option(None, make_optional_validator(make_integer_validator(2)))
    learning_rate: float | None = option(None, make_optional_validator(positive))
    gamma: float | None = option(None, make_optional_validator(probability))
    net_arch: Sequence[int] | None = option(
        None, make_optional_validator(make_sequence_validator(positive_integer, "a list of widths"))
    )

    algorithm: ClassVar[str]
    """The algorithm's class, as "module:Name"."""

    supports_box_actions: ClassVar[bool] = False
    """Whether the algorithm takes continuous actions as well as discrete ones."""

    def for_env(self, env: EnvLike) -> Self:
        """Return this trainer, or raise if it cannot train on `env`."""
        for package in ("stable_baselines3", "sb3_contrib"):
            import_extra(package, "sb3")
        sample, name = EnvFactory.from_env_like(env).sample, type(self).__name__
        observation_space, action_space = sample.observation_space, sample.action_space
        is_flat = isinstance(observation_space, Box) and len(observation_space.shape) == 1
        if not is_flat and (not isinstance(observation_space, Discrete) or observation_space.start):
            allowed = "a 1-D Box, or Discrete with start=0"
            raise_invalid_value(f"the observation space of {name}", allowed, observation_space)
        if not self.supports_box_actions:
            require_discrete_actions(name, action_space)
        elif not (is_zero_based_discrete(action_space) or get_box_ranges(action_space)):
            raise_invalid_value(
                f"the action space of {name}", SUPPORTED_ACTION_SPACES, action_space
            )
        return self

    def train(self, env_factory: EnvLike, steps: int, seed: int) -> BaseAlgorithm:
        """Train a Stable-Baselines3 model, which then runs without wrappers.

        Args:
            env_factory: An id, or a function that returns an environment.
            steps: The maximum total number of environment steps.
            seed: The seed, which determines the weights.
        """
        steps, seed = make_integer_validator(2)("steps", steps), non_negative_integer("seed", seed)
        factory = EnvFactory.from_env_like(env_factory)
        self.for_env(factory)
        settings = self.settings(factory)
        # A greedy policy may loop forever, so comparing the two action modes needs a time limit.
        if "greedy" in self.options and "greedy" not in settings and factory.episode_length:
            steps_per_pair = 2 * factory.episode_length
            pair_count = int(_MODE_SELECTION_FRACTION * steps / steps_per_pair)
            settings["mode_selection_episodes"] = pair_count
            steps -= pair_count * steps_per_pair
        settings = fit_rollouts_to_budget(settings, steps)
        algorithm = pkgutil.resolve_name(self.algorithm)
        return train_model(algorithm, self.get_algorithm_kwargs(settings), settings, factory, seed)

    @abstractmethod
    def get_algorithm_kwargs(self, settings: Settings) -> dict[str, Any]:
        """Return the algorithm's arguments for `settings`, except those all baselines share."""


@dataclass(kw_only=True)
class ActorCritic(Baseline):
    """A baseline that learns each action's probability, or for a `Box` a diagonal Gaussian.

    Attributes:
        gae_lambda: The λ of generalised advantage estimation.
        ent_coef: The weight of the entropy bonus.
        greedy: Whether the trained policy takes its most probable action instead of sampling one.
            If neither this option nor the settings give it, a tenth of the budget evaluates both
            modes, and the one with the higher return is kept.
    """

    gae_lambda: float | None = option(None, make_optional_validator(probability))
    ent_coef: float | None = option(None, make_optional_validator(non_negative))
    greedy: bool | None = option(None, make_optional_validator(validate_bool))

    supports_box_actions = True

    @override
    def get_algorithm_kwargs(self, settings: Settings) -> dict[str, Any]:
        return {name: settings[name] for name in ("n_steps", "gae_lambda", "ent_coef")} | {
            "policy": StackPolicy,
            "normalize_advantage": True,
        }


@dataclass(kw_only=True)
class A2C(ActorCritic):
    """Advantage actor-critic, with a memoryless policy."""

    table = "a2c"
    algorithm = "stable_baselines3:A2C"


@dataclass(kw_only=True)
class PPO(ActorCritic):
    """Proximal policy optimisation, with a memoryless policy.

    Attributes:
        n_epochs: The number of passes over each rollout.
        minibatches: The approximate number of minibatches in one pass.
    """

    n_epochs: int | None = option(None, make_optional_validator(positive_integer))
    minibatches: int | None = option(None, make_optional_validator(positive_integer))

    table = "ppo"
    algorithm = "stable_baselines3:PPO"

    @override
    def get_algorithm_kwargs(self, settings: Settings) -> dict[str, Any]:
        rollout_size = _get_rollout_size(settings)
        max_count = min(settings["minibatches"], rollout_size // 2)
        batch_size = rollout_size // find_largest_divisor(rollout_size, max_count)
        kwargs = {"n_epochs": settings["n_epochs"], "batch_size": batch_size}
        return super().get_algorithm_kwargs(settings) | kwargs


@dataclass(kw_only=True)
class StackedPPO(PPO):
    """PPO on a stack of the most recent observations.

    Attributes:
        frames: The number of observations in the stack.
    """

    frames: int | None = option(None, make_optional_validator(positive_integer))

    table = "ppo-stack"


@dataclass(kw_only=True)
class RecurrentPPO(PPO):
    """PPO with an LSTM, from sb3-contrib.

    Attributes:
        lstm_hidden_size: The number of units in the actor's LSTM, and in the critic's.
    """

    lstm_hidden_size: int | None = option(None, make_optional_validator(positive_integer))

    table = "recurrent-ppo"
    algorithm = "sb3_contrib:RecurrentPPO"

    @override
    def get_algorithm_kwargs(self, settings: Settings) -> dict[str, Any]:
        policy_kwargs = {"lstm_hidden_size": settings["lstm_hidden_size"]}
        kwargs = {"policy": LstmPolicy, "policy_kwargs": policy_kwargs}
        return super().get_algorithm_kwargs(settings) | kwargs


@dataclass(kw_only=True)
class DQN(Baseline):
    """Deep Q-learning, with a memoryless policy that is greedy after training.

    Attributes:
        batch_size: The transitions that one gradient step samples from the replay buffer.
        gradient_steps: The gradient steps after each rollout.
        lookahead: The number of rewards that a target sums (n-step returns).
        exploration_final_eps: The exploration rate at the end of its decay.
    """

    batch_size: int | None = option(None, make_optional_validator(positive_integer))
    gradient_steps: int | None = option(None, make_optional_validator(positive_integer))
    lookahead: int | None = option(None, make_optional_validator(positive_integer))
    exploration_final_eps: float | None = option(None, make_optional_validator(probability))

    table = "dqn"
    algorithm = "stable_baselines3:DQN"

    @override
    def get_algorithm_kwargs(self, settings: Settings) -> dict[str, Any]:
        names = "batch_size", "gradient_steps", "exploration_final_eps"
        return {name: settings[name] for name in names} | {
            "policy": "MlpPolicy",
            "train_freq": settings["n_steps"],
            "n_steps": settings["lookahead"],
            "buffer_size": min(settings["steps"], 1_000_000),
            "learning_starts": settings["steps"] // 50,
            "target_update_interval": 8 * _get_rollout_size(settings),
            "exploration_fraction": 0.3,
        }


def _get_rollout_size(settings: Settings) -> int:
    return int(settings["n_envs"] * settings["n_steps"])
