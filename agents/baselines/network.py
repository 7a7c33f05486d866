"""The network of `MemoryPPO`: an encoder, a memory, and the heads of the actor and the critic."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium.spaces import Box, Space, flatdim
lazy import jax

from .layers import Dense, PyTree, Tensor, apply_dense, apply_mlp, init_mlp, relu, split_key
from .memory_protocol import Memory, step_memory

_INPUT_CLIP = 10.0


class Normalizer(NamedTuple):
    """The mean and the standard deviation of each entry of the observation."""

    mean: Tensor
    std: Tensor

    def standardize(self, inputs: Tensor) -> Tensor:
        """Return `inputs` in standard deviations from the mean, clipped."""
        return ((inputs - self.mean) / self.std).clip(-_INPUT_CLIP, _INPUT_CLIP)


def encode_observations(layers: Sequence[Dense], normalizer: Normalizer, x: Tensor) -> Tensor:
    """Standardise observations and apply the encoder. Integers are discrete, and count as one-hot.

    Args:
        layers: The encoder's ReLU layers.
        normalizer: The statistics of observations.
        x: An observation, or a batch.
    """
    size = len(normalizer.mean)
    if x.dtype.kind == "f":
        x = normalizer.standardize(x)
    elif layers:  # The product of a one-hot vector and the kernel is one of the kernel's rows.
        first_layer, *layers = layers
        x = relu(min(size**0.5, _INPUT_CLIP) * first_layer["kernel"][x] + first_layer["bias"])
    else:
        x = normalizer.standardize(1.0 * (x[..., None] == np.arange(size)))
    for layer in layers:
        x = relu(apply_dense(layer, x))
    return x


def scale_actions(actions: Tensor, space: Any) -> Tensor:
    """Map continuous `actions` from the range −1 to 1 onto the `Box` `space`."""
    return (space.high + space.low) / 2 + (space.high - space.low) / 2 * actions


@dataclass(frozen=True)
class Network:
    """An architecture, without its parameters.

    Attributes:
        memory: The sequence model, which the actor and the critic share.
        observation_size: The length of an observation, or the number of discrete observations.
        encoder_arch: The width of each ReLU layer before the memory.
        net_arch: The width of each ReLU layer of the actor, and of the critic.
        action_size: The number of discrete actions, or the length of a continuous one.
        is_continuous: Whether actions are continuous.
    """

    memory: Memory
    observation_size: int
    encoder_arch: tuple[int, ...]
    net_arch: tuple[int, ...]
    action_size: int
    is_continuous: bool

    @classmethod
    def from_spaces(
        cls,
        memory: Memory,
        encoder_arch: Sequence[int],
        net_arch: Sequence[int],
        observation_space: Space[Any],
        action_space: Space[Any],
    ) -> Self:
        """Return the network for an environment.

        Args:
            memory: The sequence model.
            encoder_arch: The widths of the encoder.
            net_arch: The widths of each head.
            observation_space: The environment's observation space.
            action_space: Its action space.
        """
        sizes = flatdim(observation_space), tuple(encoder_arch), tuple(net_arch)
        return cls(memory, *sizes, flatdim(action_space), isinstance(action_space, Box))

    @property
    def memory_input_size(self) -> int:
        """The length of the encoder's output."""
        return (self.observation_size, *self.encoder_arch)[-1]

    def init_params(self, key: Tensor) -> PyTree:
        """Return random parameters from the JAX `key`. The initial policy is almost uniform."""
        encoder_key, memory_key, actor_key, critic_key = split_key(key, 4)
        params = self.memory.init_params(memory_key, self.memory_input_size)
        params = jax.tree.map(partial(np.asarray, dtype=np.float32), params)
        inputs = np.zeros(self.memory_input_size, np.float32)
        state = jax.eval_shape(self.memory.init_state, params)
        _, outputs = jax.eval_shape(self.memory.apply_step, params, state, inputs)
        head_sizes = *outputs.shape, *self.net_arch
        return {
            "encoder": init_mlp(encoder_key, [self.observation_size, *self.encoder_arch]),
            "memory": params,
            "actor": init_mlp(actor_key, [*head_sizes, self.action_size], output_scale=0.01),
            "critic": init_mlp(critic_key, [*head_sizes, 1]),
            "log_std": np.zeros(self.action_size * self.is_continuous, np.float32),
        }

    def apply_step(
        self,
        params: PyTree,
        normalizer: Normalizer,
        state: PyTree,
        observation: Tensor,
        episode_start: Tensor,
    ) -> tuple[PyTree, Tensor]:
        """Return the memory's next state and its outputs, for one environment.

        Args:
            params: The parameters.
            normalizer: The statistics of observations.
            state: The memory's state.
            observation: One observation.
            episode_start: Whether it is the first of an episode, which resets `state`.
        """
        inputs = encode_observations(params["encoder"], normalizer, observation)
        return step_memory(self.memory, params["memory"], state, inputs, episode_start)

    def apply_heads(self, params: PyTree, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits (or the mean action) and the value, for `params` and `outputs`."""
        return apply_mlp(params["actor"], outputs), apply_mlp(params["critic"], outputs)[..., 0]

    def apply_sequence(
        self,
        params: PyTree,
        normalizer: Normalizer,
        state: PyTree,
        observations: Tensor,
        episode_starts: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Return the results of `apply_heads` for a batch of sequences, indexed [step, env].

        Args:
            params: The parameters.
            normalizer: The statistics of observations.
            state: Each environment's memory state before the first step.
            observations: The observation of each step.
            episode_starts: Whether each step is the first of an episode.
        """
        # Dense layers are faster on a matrix than on an array with two batch axes.
        shape, memory_params = episode_starts.shape, params["memory"]
        rows = observations.reshape(episode_starts.size, *observations.shape[2:])
        inputs = encode_observations(params["encoder"], normalizer, rows).reshape(*shape, -1)
        if apply_memory := getattr(self.memory, "apply_sequence", None):
            apply_memories = jax.vmap(partial(apply_memory, memory_params), (0, 1, 1), (0, 1))
            _, outputs = apply_memories(state, inputs, episode_starts)
        else:
            step_memories = jax.vmap(partial(step_memory, self.memory, memory_params))
            _, outputs = jax.lax.scan(
                lambda state, step: step_memories(state, *step), state, (inputs, episode_starts)
            )
        actor_outputs, values = self.apply_heads(params, outputs.reshape(len(rows), -1))
        return actor_outputs.reshape(*shape, -1), values.reshape(shape)
