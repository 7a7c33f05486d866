"""The policy that `MemoryPPO` returns, which runs the network that it trained, and its file."""

import json
import math
import operator
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any, NamedTuple, NoReturn, Self, override

import numpy as np
from gymnasium.spaces import Box, Discrete, Space
from numpy.typing import ArrayLike
lazy import jax
lazy import jax.numpy as jnp

from bee_gym.errors import import_extra
from bee_gym.maths import Array

from .compilation import compile_function, use_disk_cache
from .layers import PyTree, Tensor
from .memories import BUILTIN_MEMORIES
from .memory_protocol import (
    CustomMemory,
    Memory,
    MemorySizes,
    compute_probe_outputs,
    describe_tree,
    is_memory_class,
    make_custom_memory,
    matches_probe_outputs,
    validate_memory_option,
)
from .network import Network, Normalizer, scale_actions

FILE_FORMAT = "bee-gym memory-ppo 1"

_CHUNK_SIZES = 32, 128, 256, 512
"""A batch is padded and split to one of these sizes, since each size needs a compilation."""


class RecurrentPolicy(ABC):
    """A trained network with Stable-Baselines3's `predict`."""

    observation_space: Space[Any]
    action_space: Space[Any]
    rng: np.random.Generator

    @abstractmethod
    def predict_logits(
        self, observation: ArrayLike, state: Any = None, episode_start: ArrayLike | None = None
    ) -> tuple[Array, Any]:
        """Return the logits (or the unscaled mean action) as [env, action], and the next state.

        Args:
            observation: A batch of observations.
            state: The state that the last call returned, or None in the first call.
            episode_start: Where it is true, the state is reset first.
        """

    def select_actions(self, logits: Array, deterministic: bool) -> Array:
        """Return the best action for each row of `logits` if `deterministic`, or else a sample."""
        noise = 0 if deterministic else self.rng.gumbel(size=logits.shape)
        return np.asarray(np.argmax(logits + noise, axis=1))

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: ArrayLike | None = None,
        deterministic: bool = False,
    ) -> tuple[Any, Any]:
        """Return the action for an observation or for each of a batch, and the next state.

        Args:
            observation: One observation, or a batch.
            state: The state that the last call returned, or None in the first call.
            episode_start: Where it is true, the state is reset first.
            deterministic: Whether to take the most probable action instead of sampling one.
        """
        is_single = np.shape(observation) == self.observation_space.shape
        batch = [observation] if is_single else observation
        logits, state = self.predict_logits(batch, state, episode_start)
        actions = self.select_actions(logits, deterministic)
        return actions[0] if is_single else actions, state

    def convert_observations(self, observations: ArrayLike, float_type: type) -> Array:
        """Return a batch of `observations` as `float_type`, or as integers if they are discrete."""
        space = self.observation_space
        batch: Array = np.asarray(
            observations, np.int32 if isinstance(space, Discrete) else float_type
        )
        if batch.ndim == 0 or batch.shape[1:] != space.shape:
            raise ValueError(
                f"observation must have the shape {space.shape}, or be a batch of that shape; "
                f"got {batch.shape}"
            )
        return batch


def export_observation_space(space: Any) -> dict[str, Any]:
    """Return the arrays that describe `space`, and name its task so that `run` can check it."""
    arrays = {"task_name": space.task_name, "task_lineage": sorted(space.task_lineage)}
    return arrays | ({"low": space.low, "high": space.high} if isinstance(space, Box) else {})


def restore_observation_space(arrays: Mapping[str, Array]) -> Space[Any]:
    """Return the space that the `arrays` of a saved policy describe."""
    space = Box(arrays["low"], arrays["high"]) if "low" in arrays else Discrete(len(arrays["mean"]))
    lineage = set(arrays["task_lineage"].tolist())
    vars(space).update(task_name=str(arrays["task_name"]), task_lineage=lineage)
    return space


class PolicyState(NamedTuple):
    """The state of `MemoryPolicy.predict`.

    Attributes:
        hidden: The memory's last outputs, indexed [env, unit].
        memory_states: The memory's state, for each chunk of the batch.
    """

    hidden: Array
    memory_states: Sequence[PyTree]


@dataclass(eq=False)
class MemoryPolicy(RecurrentPolicy):
    """A network that `MemoryPPO` trained. It runs in JAX.

    Attributes:
        network: The architecture.
        params: Its parameters, under the keys "encoder", "memory", "actor", "critic" and "log_std".
        normalizer: The statistics of observations in training.
        greedy: Whether `bee_gym.run` takes the most probable action instead of sampling one.
            `predict` follows its own `deterministic` argument.
        observation_space: The observation space of the training environment.
        action_space: Its action space.
        rng: The generator with which `predict` samples. `bee_gym.run` uses each episode's own
            noise instead.
    """

    network: Network
    params: PyTree = field(repr=False)
    normalizer: Normalizer = field(repr=False)
    greedy: bool
    observation_space: Space[Any]
    action_space: Space[Any]
    rng: np.random.Generator = field(default_factory=np.random.default_rng, repr=False)

    def __post_init__(self) -> None:
        self.params, self.normalizer = jax.device_put((self.params, self.normalizer))

    @override
    def predict_logits(
        self,
        observation: ArrayLike,
        state: PolicyState | None = None,
        episode_start: ArrayLike | None = None,
    ) -> tuple[Array, PolicyState]:
        observations = self.convert_observations(observation, np.float32)
        batch_size = len(observations)
        if state is not None and len(state.hidden) != batch_size:
            raise ValueError(
                f"state is that of {len(state.hidden)} environments, got {batch_size} observations"
            )
        starts = np.full(batch_size, True if state is None else episode_start, bool)
        chunks = _split_into_chunks(observations), _split_into_chunks(starts)
        states = self._make_placeholder_states(*chunks[1].shape) if state is None else state[1]
        step = partial(compile_function(_step_chunk), self.network, self.params, self.normalizer)
        with use_disk_cache() if state is None else nullcontext():
            next_states, outputs = zip(*map(step, states, *chunks, strict=True), strict=True)
        rows, action_size = np.concatenate([*map(np.asarray, outputs)]), self.network.action_size
        logits, hidden = rows[:batch_size, :action_size], rows[:batch_size, action_size:]
        return logits, PolicyState(hidden, next_states)

    def _make_placeholder_states(self, chunk_count: int, chunk_size: int) -> Sequence[PyTree]:
        """Return zeros in the shape of the chunks' states, which the first step resets."""
        spec = jax.eval_shape(self.network.memory.init_state, self.params["memory"])
        zeros = jax.tree.map(lambda leaf: jnp.zeros((chunk_size, *leaf.shape), leaf.dtype), spec)
        return [zeros] * chunk_count

    def get_hidden(self, state: PolicyState) -> Array:
        """Return the part of `state` that `bee_gym.run` records as `trace["hidden"]`."""
        return state.hidden

    def apply_action_noise(self, means: Array, noise: ArrayLike) -> Array:
        """Return continuous actions, from unscaled `means` and standard normal `noise`."""
        space: Any = self.action_space
        actions = scale_actions(means + np.exp(np.asarray(self.params["log_std"])) * noise, space)
        return np.asarray(actions.clip(space.low, space.high), np.float32)

    @override
    def select_actions(self, logits: Array, deterministic: bool) -> Array:
        if not self.network.is_continuous:
            return super().select_actions(logits, deterministic)
        noise = 0 if deterministic else self.rng.normal(size=logits.shape)
        return self.apply_action_noise(logits, noise)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the policy to `path` as a .npz without pickles. The suffix is added if missing."""
        network, memory = self.network, self.network.memory
        description: dict[str, object] = {
            "memory": _get_memory_name(memory),
            "encoder_arch": network.encoder_arch,
            "net_arch": network.net_arch,
        }
        arrays: dict[str, Any] = _flatten_params(self.params) | self.normalizer._asdict()
        if isinstance(memory, CustomMemory):
            description |= {"sizes": memory.sizes, "signature": self._describe_custom_memory()}
            arrays["probe_outputs"] = self._compute_probe_outputs()
        else:
            description["memory_options"] = asdict(memory)  # type: ignore[call-overload]
        if isinstance(self.action_space, Box):
            arrays |= {"action_low": self.action_space.low, "action_high": self.action_space.high}
        arrays |= export_observation_space(self.observation_space)
        arrays |= {"format": FILE_FORMAT, "network": json.dumps(description)}
        np.savez(path, actions=network.action_size, greedy=self.greedy, **arrays)

    def _describe_custom_memory(self) -> str:
        memory: Any = self.network.memory
        state = jax.eval_shape(memory.init_state, self.params["memory"])
        return (
            f"the attributes {memory.options} and the state {describe_tree(jax.tree.leaves(state))}"
        )

    def _compute_probe_outputs(self) -> Array:
        network = self.network
        return compute_probe_outputs(
            network.memory, self.params["memory"], network.memory_input_size
        )

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], memory: object, path: object) -> Self:
        """Return the policy whose file holds `arrays`.

        Args:
            arrays: What `save` wrote.
            memory: The memory that the user states, or None.
            path: The file, for error messages.

        Raises:
            ValueError: If the memory is not the one that was trained.
        """
        import_extra("jax", "jax")
        description = json.loads(str(arrays["network"]))
        observation_space = restore_observation_space(arrays)
        action_space: Space[Any] = Discrete(int(arrays["actions"]))
        if "action_low" in arrays:
            action_space = Box(arrays["action_low"], arrays["action_high"])
        spaces = observation_space, action_space
        architecture = description["encoder_arch"], description["net_arch"]
        network = Network.from_spaces(
            _restore_memory(description, memory, path), *architecture, *spaces
        )

        def raise_mismatch(difference: str) -> NoReturn:
            raise ValueError(
                f"the memory does not match the {description['memory']} that {path} was trained "
                f"with: {difference}; pass as memory the one that was trained, with its options"
            )

        template = network.init_params(jax.random.key(0))
        saved = {name: array for name, array in arrays.items() if name.startswith("params/")}
        expected = _flatten_params(template)
        for name in sorted(saved | expected):
            shapes = [describe_tree(params.get(name)) for params in (saved, expected)]
            if shapes[0] != shapes[1]:
                raise_mismatch(f"{name} is {shapes[0]} in the file, got {shapes[1]}")
        params = jax.tree.unflatten(jax.tree.structure(template), map(saved.get, expected))
        normalizer = Normalizer(arrays["mean"], arrays["std"])
        policy = cls(network, params, normalizer, bool(arrays["greedy"]), *spaces)
        if isinstance(network.memory, CustomMemory):
            if (signature := policy._describe_custom_memory()) != description["signature"]:
                raise_mismatch(f"the file has {description['signature']}, got {signature}")
            if not matches_probe_outputs(policy._compute_probe_outputs(), arrays["probe_outputs"]):
                raise_mismatch("apply_step gives other outputs for a fixed sequence")
        return policy


def _split_into_chunks(batch: Array) -> Array:
    chunk_size = next((size for size in _CHUNK_SIZES if size >= len(batch)), _CHUNK_SIZES[-1])
    chunk_count = math.ceil(len(batch) / chunk_size)
    padded = np.zeros((chunk_count * chunk_size, *batch.shape[1:]), batch.dtype)
    padded[: len(batch)] = batch
    return padded.reshape(chunk_count, chunk_size, *batch.shape[1:])


def _step_chunk(
    network: Network, params: PyTree, normalizer: Normalizer, *arguments: PyTree
) -> tuple[PyTree, Tensor]:
    """Return the next state, and the actor's and the memory's outputs as one array to transfer."""
    state, outputs = jax.vmap(partial(network.apply_step, params, normalizer))(*arguments)
    logits, _ = network.apply_heads(params, outputs)
    return state, jnp.concatenate([logits, outputs], axis=1)


def _flatten_params(params: PyTree) -> dict[str, Array]:
    return {
        f"params/{jax.tree_util.keystr(path, simple=True, separator='/')}": np.asarray(
            leaf, np.float32
        )
        for path, leaf in jax.tree.leaves_with_path(params)
    }


def _get_memory_name(memory: Memory) -> str:
    if isinstance(memory, CustomMemory):
        return memory.name
    return next(name for name, cls in BUILTIN_MEMORIES.items() if type(memory) is cls)


def _restore_memory(description: Mapping[str, Any], stated_memory: object, path: object) -> Memory:
    """Return the file's memory. No name in a file makes this import a module."""
    name = description["memory"]
    if name in BUILTIN_MEMORIES:
        if stated_memory not in (None, name):
            raise ValueError(f"{path} was trained with memory={name}, got memory={stated_memory!r}")
        return BUILTIN_MEMORIES[name](**description["memory_options"])
    module_name, _, class_name = name.partition(":")
    source = stated_memory
    if source is None:
        with suppress(KeyError, AttributeError):
            source = operator.attrgetter(class_name)(sys.modules[module_name])
        source = source if is_memory_class(source) else None
    if source is None or validate_memory_option("memory", source) in [*BUILTIN_MEMORIES]:
        raise ValueError(
            f"{path} was trained with memory={name}, whose code it does not hold; pass that "
            f"memory, as in load(path, memory={class_name.rpartition('.')[2]}) or "
            f"'NAME.npz(memory=FILE.py:{class_name.rpartition('.')[2]})'"
        )
    return make_custom_memory(source, MemorySizes(*description["sizes"]))
