"""The policy that `gru-ppo` returns, which runs without JAX, and its file."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count, takewhile
from typing import Any, Self, override

import numpy as np
from gymnasium.spaces import Discrete, Space, flatdim
from numpy.typing import ArrayLike

from bee_gym.maths import Array

from .layers import Dense, PyTree, apply_mlp
from .memories import GRU
from .memory_policy import RecurrentPolicy, export_observation_space, restore_observation_space
from .network import Normalizer, encode_observations

FILE_FORMAT = "bee-gym gru-ppo 1"


@dataclass(eq=False)
class GruPolicy(RecurrentPolicy):
    """A GRU network with no encoder, in NumPy. Its state is the GRU's, indexed [env, unit].

    Attributes:
        weights: Each layer's matrix as [output, input], by a name such as "gru.input" or
            "actor.0", and its bias as a column, by that name plus ".bias".
        mean: The mean of each entry of the observation in training, as a column.
        std: The standard deviation of each entry, as a column.
        greedy: Whether `bee_gym.run` takes the most probable action instead of sampling one.
            `predict` follows its own `deterministic` argument.
        observation_space: The observation space of the training environment.
        action_space: Its action space.
        rng: The generator with which `predict` samples. `bee_gym.run` uses each episode's own
            noise instead.
    """

    weights: dict[str, Array] = field(repr=False)
    mean: Array = field(repr=False)
    std: Array = field(repr=False)
    greedy: bool
    observation_space: Space[Any]
    action_space: Space[Any]
    rng: np.random.Generator = field(default_factory=np.random.default_rng, repr=False)

    @classmethod
    def from_params(cls, params: PyTree, normalizer: Normalizer, *arguments: Any) -> Self:
        """Return the policy of a network's `params` and `normalizer`, and the other `arguments`."""
        layers = {f"gru.{name}": layer for name, layer in params["memory"].items()}
        for head in ("actor", "critic"):
            layers |= {f"{head}.{index}": layer for index, layer in enumerate(params[head])}
        weights = {name: layer["kernel"].T for name, layer in layers.items()}
        weights |= {f"{name}.bias": layer["bias"][:, None] for name, layer in layers.items()}
        return cls(weights, normalizer.mean[:, None], normalizer.std[:, None], *arguments)

    def _get_layer(self, name: str) -> Dense:
        return {"kernel": self.weights[name].T, "bias": self.weights[f"{name}.bias"][:, 0]}

    @override
    def predict_logits(
        self,
        observation: ArrayLike,
        state: Array | None = None,
        episode_start: ArrayLike | None = None,
    ) -> tuple[Array, Array]:
        # In float64, the rounding that depends on the batch size is too small to change an action.
        observations = self.convert_observations(observation, np.float64)
        inputs = encode_observations([], Normalizer(self.mean[:, 0], self.std[:, 0]), observations)
        gru = GRU(self.weights["gru.hidden"].shape[1])
        hidden = np.zeros((len(inputs), gru.hidden_size)) if state is None else state
        if episode_start is not None:
            hidden = np.where(np.reshape(episode_start, (-1, 1)), 0.0, hidden)
        gru_params = {name: self._get_layer(f"gru.{name}") for name in ("input", "hidden")}
        hidden, _ = gru.apply_step(gru_params, hidden, inputs)
        actor_names = takewhile(self.weights.__contains__, map("actor.{}".format, count()))
        return apply_mlp([*map(self._get_layer, actor_names)], hidden), hidden

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the policy to `path` as a .npz without pickles. The suffix is added if missing."""
        arrays: dict[str, Any] = {f"weights/{name}": array for name, array in self.weights.items()}
        arrays |= {"format": FILE_FORMAT, "mean": self.mean, "std": self.std, "greedy": self.greedy}
        arrays |= export_observation_space(self.observation_space)
        np.savez(path, actions=flatdim(self.action_space), **arrays)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        """Return the policy whose file holds `arrays`."""
        weights = {
            key.removeprefix("weights/"): array
            for key, array in arrays.items()
            if key.startswith("weights/")
        }
        spaces = restore_observation_space(arrays), Discrete(int(arrays["actions"]))
        return cls(weights, arrays["mean"], arrays["std"], bool(arrays["greedy"]), *spaces)
