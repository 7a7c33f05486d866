"""Evaluation of objects with Stable-Baselines3's `predict`, and their hidden state."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from bee_gym.agent import Policy
from bee_gym.factory import EnvFactory
from bee_gym.introspection import is_builtin
from bee_gym.maths import Array
from bee_gym.noise import AGENT_STREAM, CounterRNG, derive_episode_keys

from .recording import HiddenLayout
from .rollout import EpisodeBatch, make_episode_batch
from .sb3 import is_sb3, make_preprocessor

_PROBE_BATCH_SIZES = 2, 3
"""Two batch sizes, since one shape cannot tell the batch axis from units or layers."""


def check_policy_spaces(policy: Policy, factory: EnvFactory) -> None:
    """Raise ValueError if `policy` was built for other spaces or another task than `factory`'s."""
    observation_space, action_space = factory.sample.observation_space, factory.sample.action_space
    trained_observations: Any = getattr(
        policy, "frame_space", getattr(policy, "observation_space", observation_space)
    )
    trained_actions = getattr(policy, "action_space", action_space)
    prefix = f"{type(policy).__name__} cannot run on {factory.name}: it was"
    if trained_observations.shape != observation_space.shape or trained_actions != action_space:
        raise ValueError(
            f"{prefix} built for observations of shape {trained_observations.shape} and "
            f"{trained_actions}, got {observation_space.shape} and {action_space}"
        )
    if not (lineage := getattr(observation_space, "task_lineage", None)):
        return
    if task_name := getattr(trained_observations, "task_name", None):
        if lineage.isdisjoint(getattr(trained_observations, "task_lineage", {task_name})):
            raise ValueError(f"{prefix} trained on {task_name}")
    elif is_sb3(policy) and trained_observations != observation_space:
        raise ValueError(
            f"{prefix} trained on a wrapper's observation space, {trained_observations}; "
            "pass as env a function that returns the wrapped environment"
        )


class PolicyController:
    """The `BatchController` of a policy, which may be recurrent.

    Stable-Baselines3 draws one stream of noise for a whole batch, and DQN makes all
    sub-environments explore at once. Its discrete and Gaussian policies are therefore sampled here
    with each episode's own noise, so that episodes are independent and do not depend on the batch
    size. So is any policy with `predict_logits(observation, state, episode_start)`; for continuous
    actions it also needs `apply_action_noise(means, noise)`.

    Args:
        model: The policy.
        factory: The environment.
        seeds: The episodes' seeds.
        deterministic: Whether to act greedily even if the policy's `greedy` attribute is false.
        layout: If given, the trace holds the policy's state after each observation.
    """

    def __init__(
        self,
        model: Any,
        factory: EnvFactory,
        seeds: Array,
        deterministic: bool,
        layout: HiddenLayout | None = None,
    ) -> None:
        action_space, is_sb3_model = factory.sample.action_space, is_sb3(model)
        self._model, policy = model, getattr(model, "policy", model)
        self._has_logits = hasattr(model, "predict_logits")
        is_sampled_here = is_sb3_model or self._has_logits
        self._greedy = deterministic or (is_sampled_here and getattr(policy, "greedy", False))
        self._action_count = 0
        if is_sampled_here and isinstance(action_space, Discrete):
            self._action_count = int(action_space.n)
        self._output_layer: Any = getattr(policy, "action_net", None)
        # State-dependent exploration has a `log_std` too, but not one value for each entry.
        uses_sde = getattr(policy, "use_sde", False)
        is_gaussian = is_sb3_model and isinstance(action_space, Box) and not uses_sde
        self._log_std = getattr(policy, "log_std", None) if is_gaussian else None
        self._exploration_rate = getattr(model, "exploration_rate", None)
        self._keys = derive_episode_keys(seeds, len(seeds))
        self._step_count = 0
        self._state: Any = None
        self._layout, self._actions = layout, None
        self._is_lstm = is_sb3_model and hasattr(policy, "lstm_actor")
        layers = getattr(model, "preprocessing", []) if is_sb3_model else []
        self._preprocessors = [make_preprocessor(layer, len(seeds)) for layer in layers]

    def observe(self, batch: EpisodeBatch) -> None:
        """Read and preprocess the current observations of `batch`."""
        self._observations = batch.get_observations()
        for preprocess in self._preprocessors:
            self._observations = preprocess(self._observations)
        self._actions, self._is_done = None, not batch.is_running

    def sample_actions(self) -> Any:
        """Return the actions for the current observations. The policy is called only once."""
        if self._actions is None:
            self._actions = self._compute_actions()
        return self._actions

    @property
    def hidden_state(self) -> Any:
        """The state that `predict` last returned. Of a baseline's memory, only its outputs."""
        if is_builtin(type(self._model).__module__) and hasattr(self._model, "get_hidden"):
            return self._model.get_hidden(self._state)
        return self._state[0] if self._is_lstm else self._state

    def _compute_actions(self) -> Any:
        if self._action_count and self._has_logits:
            noise = self._draw_gumbel_noise()
            logits = self._call_policy(self._model.predict_logits)
            return np.argmax(np.asarray(logits) + noise, axis=1)
        if self._has_logits and hasattr(self._model, "apply_action_noise"):
            noise = 0 if self._greedy else self._draw_normal(*self._model.action_space.shape)
            return self._model.apply_action_noise(
                self._call_policy(self._model.predict_logits), noise
            )
        if self._action_count and self._output_layer is not None:
            # The scale makes the noisy logits decisive even if the policy always samples.
            noise = sys.modules["torch"].from_numpy(self._draw_gumbel_noise())
            with self._output_layer.register_forward_hook(
                lambda _, __, logits: (logits + noise.to(logits)) * 1e9
            ):
                return self._call_policy(self._model.predict, deterministic=True)
        if self._action_count and self._exploration_rate is not None and not self._greedy:
            exploration_draws, action_draws = self._draw_uniform(2).T
            random_actions = (action_draws * self._action_count).astype(np.int64)
            greedy_actions = self._call_policy(self._model.predict, deterministic=True)
            explores = exploration_draws < self._exploration_rate
            return np.where(explores, random_actions, greedy_actions)
        if self._log_std is not None and self._output_layer is not None and not self._greedy:
            return self._sample_gaussian_actions(self._log_std.detach().exp())
        return self._call_policy(self._model.predict, deterministic=self._greedy)

    def _sample_gaussian_actions(self, std: Any) -> Any:
        """Add noise to the mean action, so that `predict` then clips or rescales the sample."""
        noise = sys.modules["torch"].from_numpy(self._draw_normal(len(std))).to(std) * std
        with self._output_layer.register_forward_hook(lambda _, __, mean: mean + noise):
            return self._call_policy(self._model.predict, deterministic=True)

    def _draw_normal(self, draw_count: int) -> Any:
        """Draw `draw_count` standard normal numbers for each episode, indexed [episode, draw]."""
        rng = CounterRNG(self._keys, np.array([[self._step_count]]))
        return rng.normal(AGENT_STREAM, draw_count)[:, 0].T

    def _draw_gumbel_noise(self) -> Any:
        """Draw noise such that the argmax of logits plus noise is a sample from their softmax."""
        if self._greedy:
            return np.zeros(1)
        return -np.log(-np.log(self._draw_uniform(self._action_count) + 2.0**-60))

    def _draw_uniform(self, draw_count: int) -> Array:
        """Draw `draw_count` numbers for each episode, indexed [episode, draw]."""
        counters = np.arange(draw_count)[:, None] + self._step_count * draw_count
        return CounterRNG(self._keys, counters).uniform(AGENT_STREAM).T

    def _call_policy(self, method: Callable[..., Any], **options: bool) -> Any:
        episode_start = np.full(len(self._keys), self._step_count == 0)
        self._step_count += 1
        output, self._state = method(
            self._observations, state=self._state, episode_start=episode_start, **options
        )
        return output

    def get_trace(self) -> dict[str, Array]:
        """Return the hidden state after the current observations, if a layout was given."""
        if self._layout is None:
            return {}
        shape = len(self._keys), self._layout.unit_count
        try:
            self.sample_actions()  # Only `predict` can pass the observation to the policy.
        except Exception:
            if not self._is_done:
                raise
            # A policy may fail on the final observation, for example if it indexes by step.
            return {"hidden": np.full(shape, np.nan, self._layout.dtype)}
        arrays = list(_iterate_arrays(self.hidden_state))
        with suppress(IndexError, ValueError):  # The state's size may change, as a history's does.
            axes = self._layout.batch_axes.items()
            parts = [np.moveaxis(arrays[index], axis, 0) for index, axis in axes]
            hidden = np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)
            if hidden.shape[1] == self._layout.unit_count:
                return {"hidden": hidden.astype(self._layout.dtype, copy=False)}
        return {}


def infer_hidden_layout(
    copy_policy: Callable[[int], Policy], factory: EnvFactory
) -> HiddenLayout | None:
    """Infer the layout of a policy's state from the first step of two small batches.

    Args:
        copy_policy: Returns a copy of the policy, given a seed.
        factory: The environment.

    Returns:
        The layout, or None if the state has no numeric array with a batch axis.
    """
    states = []
    for batch_size in _PROBE_BATCH_SIZES:
        seeds = np.arange(batch_size)
        try:
            controller = PolicyController(copy_policy(0), factory, seeds, deterministic=False)
            with closing(make_episode_batch(factory, seeds)) as batch:
                controller.observe(batch)
                controller.sample_actions()
            states.append(list(_iterate_arrays(controller.hidden_state)))
        except Exception:  # Unless the batch size is the cause, the evaluation will raise it.
            return None
    arrays, larger_arrays = states
    batch_axes = {}
    for index, (array, larger) in enumerate(zip(arrays, larger_arrays, strict=False)):
        sizes = list(zip(array.shape, larger.shape, strict=False))
        if [pair for pair in sizes if pair[0] != pair[1]] == [_PROBE_BATCH_SIZES]:
            batch_axes[index] = sizes.index(_PROBE_BATCH_SIZES)
    unit_count = sum(arrays[index].size for index in batch_axes) // _PROBE_BATCH_SIZES[0]
    if not unit_count or len(arrays) != len(larger_arrays):
        return None
    dtype = np.result_type(np.float32, *(arrays[index] for index in batch_axes))
    return HiddenLayout(batch_axes, unit_count, dtype)


def _iterate_arrays(state: Any) -> Iterator[Array]:
    """Yield the numeric NumPy, PyTorch and JAX arrays in nested tuples, lists and dicts."""
    if isinstance(state, Mapping | tuple | list):
        for item in state.values() if isinstance(state, Mapping) else state:
            yield from _iterate_arrays(item)
    elif hasattr(state, "shape"):
        with suppress(TypeError):  # JAX keys are not numeric.
            array = np.asarray(state.detach().cpu() if hasattr(state, "detach") else state)
            if array.dtype.kind in "biuf":
                yield array
