"""The built-in memories of `MemoryPPO`, each of which implements the protocol `Memory`.

For inputs of size n, `make_builtin_memory(name, n, window)` gives each about 6n² parameters.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
lazy import jax
lazy import jax.numpy as jnp

from .layers import PyTree, Tensor, apply_dense, apply_mlp, init_dense, init_mlp, sigmoid, split_key

_QUERY_BLOCK_SIZE = 32
_MAX_GATE_BIAS = 4.0
"""Gates start with biases up to this, so time constants reach e⁴ steps (Tallec and Ollivier 2018).

Gradients then reach far back from the first update.
"""


@dataclass(frozen=True)
class NoMemory:
    """A two-layer perceptron with no state, as the control for the other memories.

    Attributes:
        hidden_size: The number of outputs. The hidden layer has three times as many units.
    """

    hidden_size: int

    def init_params(self, key: Tensor, input_size: int) -> PyTree:
        """Return random parameters from `key`, for inputs of `input_size`."""
        return init_mlp(key, [input_size, 3 * self.hidden_size, self.hidden_size])

    def init_state(self, params: PyTree) -> PyTree:
        """Return an empty state, for any `params`."""
        return ()

    def apply_step(self, params: PyTree, state: PyTree, inputs: Tensor) -> tuple[PyTree, Tensor]:
        """Return `state` and the outputs of `params` for `inputs`."""
        return state, apply_mlp(params, inputs)

    def apply_sequence(
        self, params: PyTree, state: PyTree, inputs: Tensor, episode_starts: Tensor
    ) -> tuple[PyTree, Tensor]:
        """Apply `params` to all `inputs` at once. `state` and `episode_starts` have no effect."""
        return self.apply_step(params, state, inputs)


@dataclass(frozen=True)
class GRU:
    """A gated recurrent unit (Cho et al. 2014). It also accepts a batch of NumPy arrays.

    Attributes:
        hidden_size: The number of units.
    """

    hidden_size: int

    def init_params(self, key: Tensor, input_size: int) -> PyTree:
        """Return random parameters from `key`, for inputs of `input_size`."""
        input_key, hidden_key = split_key(key, 2)
        size = self.hidden_size
        params = {
            "input": init_dense(input_key, input_size, 3 * size),
            "hidden": init_dense(hidden_key, size, 3 * size),
        }
        params["hidden"]["bias"][:size] = -np.linspace(0, _MAX_GATE_BIAS, size)
        return params

    def init_state(self, params: PyTree) -> Tensor:
        """Return h = 0, for any `params`."""
        return np.zeros(self.hidden_size, np.float32)

    def apply_step(self, params: PyTree, state: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the next `state` under `params` and `inputs`, which is also the output."""
        xp, h = inputs.__array_namespace__(), state
        x_update, x_reset, x_candidate = xp.split(apply_dense(params["input"], inputs), 3, -1)
        h_update, h_reset, h_candidate = xp.split(apply_dense(params["hidden"], h), 3, -1)
        update_gate = sigmoid(x_update + h_update)
        reset_gate = sigmoid(x_reset + h_reset)
        candidate = xp.tanh(x_candidate + reset_gate * h_candidate)
        h = h + update_gate * (candidate - h)
        return h, h


@dataclass(frozen=True)
class LSTM:
    """A long short-term memory (Hochreiter and Schmidhuber 1997), with a forget gate.

    Attributes:
        hidden_size: The number of units.
    """

    hidden_size: int

    def init_params(self, key: Tensor, input_size: int) -> PyTree:
        """Return random parameters from `key`, for inputs of `input_size`."""
        size = self.hidden_size
        gates = init_dense(key, input_size + size, 4 * size)
        gates["bias"][:size] = np.linspace(0, _MAX_GATE_BIAS, size)
        gates["bias"][size : 2 * size] = -gates["bias"][:size]
        return gates

    def init_state(self, params: PyTree) -> PyTree:
        """Return (h, c) = 0, for any `params`."""
        return jnp.zeros(self.hidden_size), jnp.zeros(self.hidden_size)

    def apply_step(self, params: PyTree, state: PyTree, inputs: Tensor) -> tuple[PyTree, Tensor]:
        """Return the next `state` (h, c) under `params` and `inputs`, and the output h."""
        h, c = state
        gates = apply_dense(params, jnp.concatenate([inputs, h]))
        forget_gate, input_gate, output_gate, candidate = jnp.split(gates, 4)
        c = sigmoid(forget_gate) * c + sigmoid(input_gate) * jnp.tanh(candidate)
        h = sigmoid(output_gate) * jnp.tanh(c)
        return (h, c), h


@dataclass(frozen=True)
class MinGRU:
    """A minimal GRU (Feng et al. 2024), whose gate and candidate depend on the input alone.

    Attributes:
        hidden_size: The number of outputs, which are projected from a state of twice that size.
    """

    hidden_size: int

    def init_params(self, key: Tensor, input_size: int) -> PyTree:
        """Return random parameters from `key`, for inputs of `input_size`."""
        gate_key, candidate_key, output_key = split_key(key, 3)
        state_size = 2 * self.hidden_size
        params = {
            "gate": init_dense(gate_key, input_size, state_size),
            "candidate": init_dense(candidate_key, input_size, state_size),
            "output": init_dense(output_key, state_size, self.hidden_size),
        }
        params["gate"]["bias"][:] = -np.linspace(0, _MAX_GATE_BIAS, state_size)
        return params

    def init_state(self, params: PyTree) -> Tensor:
        """Return h = 0, for any `params`."""
        return jnp.zeros(2 * self.hidden_size)

    def apply_step(self, params: PyTree, state: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the next `state` under `params` and `inputs`, and its projection."""
        gate = sigmoid(apply_dense(params["gate"], inputs))
        h = state + gate * (apply_dense(params["candidate"], inputs) - state)
        return h, apply_dense(params["output"], h)


@dataclass(frozen=True)
class LRU:
    """A linear recurrent unit (Orvieto et al. 2023), followed by a gated linear unit.

    Its state is complex, and is stored as a real and an imaginary part.

    Attributes:
        hidden_size: The number of complex units, and of outputs.
    """

    hidden_size: int

    def init_params(self, key: Tensor, input_size: int) -> PyTree:
        """Return random parameters from `key`, for inputs of `input_size`."""
        input_key, output_key, gate_key, phase_key = split_key(key, 4)
        size = self.hidden_size
        return {
            "log_rate": -np.linspace(0, 6, size, dtype=np.float32),
            "log_phase": jax.random.uniform(phase_key, (size,), minval=-6, maxval=0),
            "input": init_dense(input_key, input_size, 2 * size),
            "output": init_dense(output_key, 2 * size, size),
            "gate": init_dense(gate_key, size, 2 * size),
        }

    def init_state(self, params: PyTree) -> PyTree:
        """Return h = 0, for any `params`."""
        return jnp.zeros(self.hidden_size), jnp.zeros(self.hidden_size)

    def apply_step(self, params: PyTree, state: PyTree, inputs: Tensor) -> tuple[PyTree, Tensor]:
        """Return the next `state` h ← λh + γBx under `params` and `inputs`, and the outputs."""
        rate, phase = jnp.exp(params["log_rate"]), jnp.exp(params["log_phase"])
        lambda_re, lambda_im = jnp.exp(-rate) * jnp.cos(phase), jnp.exp(-rate) * jnp.sin(phase)
        gamma = jnp.sqrt(-jnp.expm1(-2 * rate))  # √(1 − |λ|²) keeps the variance of h constant.
        x_re, x_im = jnp.split(apply_dense(params["input"], inputs), 2)
        h_re, h_im = state
        state = (
            lambda_re * h_re - lambda_im * h_im + gamma * x_re,
            lambda_re * h_im + lambda_im * h_re + gamma * x_im,
        )
        y = apply_dense(params["output"], jnp.concatenate(state))
        value, gate = jnp.split(apply_dense(params["gate"], y), 2)
        return state, inputs + value * sigmoid(gate)


class KeyValueCache(NamedTuple):
    """The state of `Attention`.

    Attributes:
        keys: The keys of the last steps, in a ring buffer: step t is in row t modulo the window.
        values: Their values.
        step_count: The number of steps so far in the episode.
    """

    keys: Tensor
    values: Tensor
    step_count: Tensor


@dataclass(frozen=True)
class Attention:
    """One transformer layer (Vaswani et al. 2017) that is causal, over a sliding window.

    Its heads share their keys and values (Shazeer 2019). Each head's scores fall linearly with
    distance (Press et al. 2022), with a learned slope.

    Attributes:
        window: The number of steps to which a step attends, itself included.
        head_count: The number of heads, which divide the input's size among them.
    """

    window: int
    head_count: int = 2

    def init_params(self, key: Tensor, input_size: int) -> PyTree:
        """Return random parameters from `key`, for inputs and outputs of `input_size`."""
        qkv_key, output_key, mlp_key = split_key(key, 3)
        head_size = math.ceil(input_size / self.head_count)
        return {
            "qkv": init_dense(qkv_key, input_size, (self.head_count + 2) * head_size),
            "log_slope": np.linspace(-7, -2, self.head_count, dtype=np.float32),
            "output": init_dense(output_key, self.head_count * head_size, input_size),
            "mlp": init_mlp(mlp_key, [input_size, 3 * input_size // 2, input_size]),
        }

    def init_state(self, params: PyTree) -> KeyValueCache:
        """Return an empty cache for `params`."""
        zeros = jnp.zeros((self.window, len(params["output"]["kernel"]) // self.head_count))
        return KeyValueCache(zeros, zeros, jnp.int32(0))

    def apply_step(
        self, params: PyTree, state: KeyValueCache, inputs: Tensor
    ) -> tuple[KeyValueCache, Tensor]:
        """Return the next `state` under `params` and `inputs`, and the outputs."""
        queries, key, value = self._project_qkv(params, inputs)
        distances = (state.step_count - jnp.arange(self.window)) % self.window
        keys = jnp.where(distances[:, None] == 0, key, state.keys)
        values = jnp.where(distances[:, None] == 0, value, state.values)
        is_visible = distances <= state.step_count
        attended = _compute_attention(params, queries, keys, values, distances, is_visible)
        return KeyValueCache(keys, values, state.step_count + 1), _apply_residual_layers(
            params, inputs, attended
        )

    def apply_sequence(
        self, params: PyTree, state: KeyValueCache, inputs: Tensor, episode_starts: Tensor
    ) -> tuple[KeyValueCache, Tensor]:
        """Return the final state and the outputs of all steps, in time linear in their number.

        Args:
            params: The parameters.
            state: The state before the first step.
            inputs: Indexed [step, entry].
            episode_starts: Whether each step is the first of an episode.
        """
        window, steps = self.window, jnp.arange(len(inputs))
        step_counts = steps - jax.lax.cummax(jnp.where(episode_starts, steps, -state.step_count))
        queries, keys, values = self._project_qkv(params, inputs)
        keys = jnp.concatenate([jnp.roll(state.keys, -state.step_count, axis=0), keys])
        values = jnp.concatenate([jnp.roll(state.values, -state.step_count, axis=0), values])

        # Each block of queries attends to the keys of its own steps and of one window before them.
        block_size = min(_QUERY_BLOCK_SIZE, len(inputs))
        block_starts = np.arange(0, len(inputs), block_size)[:, None]
        query_indices = block_starts + np.arange(block_size)
        key_indices = block_starts + np.arange(window + block_size)
        distances = window + jnp.arange(block_size)[:, None] - jnp.arange(window + block_size)
        max_distances = jnp.minimum(step_counts, window - 1)[query_indices, None]
        is_visible = (distances >= 0) & (distances <= max_distances)
        attended = jax.vmap(_compute_attention, (None, 0, 0, 0, None, 0))(
            params,
            queries[query_indices],
            keys[key_indices],
            values[key_indices],
            distances,
            is_visible,
        )
        outputs = _apply_residual_layers(
            params, inputs, attended.reshape(query_indices.size, -1)[: len(inputs)]
        )

        step_count = step_counts[-1] + 1
        keys, values = (jnp.roll(rows[-window:], step_count, axis=0) for rows in (keys, values))
        return KeyValueCache(keys, values, step_count), outputs

    def _project_qkv(self, params: PyTree, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return each head's query, the key and the value."""
        qkv = apply_dense(params["qkv"], inputs).reshape(
            *inputs.shape[:-1], self.head_count + 2, -1
        )
        return qkv[..., :-2, :], qkv[..., -2, :], qkv[..., -1, :]


def _compute_attention(
    params: PyTree,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    distances: Tensor,
    is_visible: Tensor,
) -> Tensor:
    """Return softmax(q · k / √d − slope · distance) · v, with the heads concatenated."""
    scores = queries / math.sqrt(keys.shape[-1]) @ keys.T
    scores -= jnp.exp(params["log_slope"])[:, None] * distances[..., None, :]
    weights = jax.nn.softmax(jnp.where(is_visible[..., None, :], scores, -np.inf))
    return (weights @ values).reshape(*queries.shape[:-2], -1)


def _apply_residual_layers(params: PyTree, inputs: Tensor, attended: Tensor) -> Tensor:
    """Add the attention's and then the perceptron's outputs to the residual stream."""
    outputs = inputs + apply_dense(params["output"], attended)
    return outputs + apply_mlp(params["mlp"], outputs)


type BuiltinMemory = NoMemory | GRU | LSTM | MinGRU | LRU | Attention

BUILTIN_MEMORIES: dict[str, type[BuiltinMemory]] = {
    "none": NoMemory,
    "gru": GRU,
    "lstm": LSTM,
    "mingru": MinGRU,
    "lru": LRU,
    "attention": Attention,
}


def make_builtin_memory(name: str, hidden_size: int, window: int) -> BuiltinMemory:
    """Return a memory with about as many parameters as a GRU.

    Args:
        name: A key of `BUILTIN_MEMORIES`.
        hidden_size: The number of that GRU's units and inputs.
        window: The window of attention.
    """
    if name == "attention":
        return Attention(window)
    if name == "lstm":  # 4h(n + h) = 6n²
        return LSTM(round(hidden_size * (math.sqrt(7) - 1) / 2))
    return BUILTIN_MEMORIES[name](hidden_size)
