"""The built-in memories, without training."""

from functools import partial

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from numpy.testing import assert_allclose

from bee_agents.baselines.memories import BUILTIN_MEMORIES, LSTM, Attention, make_builtin_memory
from bee_agents.baselines.memory_protocol import scan_memory
from bee_agents.baselines.network import Network, Normalizer

jax = pytest.importorskip("jax")

SIZE = 6


@pytest.fixture(autouse=True)
def full_precision():
    with jax.default_matmul_precision("highest"):
        yield


def apply_steps(memory, params, inputs, episode_starts):
    """Return each step's state and outputs from a plain loop, which resets the state itself."""
    step, state, results = jax.jit(memory.apply_step), memory.init_state(params), []
    for vector, episode_start in zip(inputs, episode_starts, strict=True):
        state, outputs = step(params, memory.init_state(params) if episode_start else state, vector)
        results.append((state, outputs))
    states, outputs = zip(*results, strict=True)
    return states, np.array(outputs)


@pytest.mark.parametrize(
    ("name", "window"),
    [*((name, 5) for name in BUILTIN_MEMORIES), ("attention", 1), ("attention", 90)],
)
def test_apply_sequence_equals_repeated_steps_across_episodes(name, window):
    memory = make_builtin_memory(name, SIZE, window)
    params = memory.init_params(jax.random.key(0), SIZE)
    inputs = np.random.default_rng(0).normal(size=(150, SIZE)).astype(np.float32)
    episode_starts = np.isin(np.arange(150), [20, 21, 57, 82])
    states, expected = apply_steps(memory, params, inputs, episode_starts)

    # Three sequences of more than one block. Each continues from the final state of the last.
    apply_sequence = jax.jit(getattr(memory, "apply_sequence", partial(scan_memory, memory)))
    state = states[11]
    for steps in (slice(12, 57), slice(57, 102), slice(102, 147)):
        state, actual = apply_sequence(params, state, inputs[steps], episode_starts[steps])
        assert_allclose(actual, expected[steps], atol=2e-5)


def test_builtin_memories_have_about_equal_parameter_counts():
    counts = []
    for name in BUILTIN_MEMORIES:
        memory, spaces = make_builtin_memory(name, 32, 64), (Box(0, 1, (4,)), Discrete(2))
        params = Network.from_spaces(memory, [32], [32], *spaces).init_params(jax.random.key(0))
        counts.append(sum(leaf.size for leaf in jax.tree.leaves(params)))
    assert max(counts) < 1.1 * min(counts)


def test_lstm_matches_pytorch():
    torch = pytest.importorskip("torch")
    reference, inputs = torch.nn.LSTM(3, 4), torch.randn(9, 3)
    weights = {name: value.detach().numpy() for name, value in reference.named_parameters()}
    gate_order = np.arange(16).reshape(4, 4)[[1, 0, 3, 2]].ravel()
    params = {
        "kernel": np.hstack([weights["weight_ih_l0"], weights["weight_hh_l0"]])[gate_order].T,
        "bias": (weights["bias_ih_l0"] + weights["bias_hh_l0"])[gate_order],
    }
    _, actual = apply_steps(LSTM(4), params, inputs.numpy(), np.zeros(9))
    assert_allclose(actual, reference(inputs)[0].detach(), atol=1e-6)


def test_lru_state_is_a_normalised_complex_convolution():
    memory = make_builtin_memory("lru", SIZE, 1)
    params = jax.device_get(memory.init_params(jax.random.key(0), SIZE))
    inputs = np.random.default_rng(0).normal(size=(9, SIZE)).astype(np.float32)
    real, imaginary = apply_steps(memory, params, inputs, np.zeros(9))[0][-1]
    eigenvalues = np.exp(-np.exp(params["log_rate"]) + 1j * np.exp(params["log_phase"]))
    drive = inputs @ (
        params["input"]["kernel"][:, :SIZE] + 1j * params["input"]["kernel"][:, SIZE:]
    )
    expected = (eigenvalues ** np.arange(9)[::-1, None] * drive).sum(axis=0)
    assert_allclose(real + 1j * imaginary, expected * np.sqrt(1 - abs(eigenvalues) ** 2), atol=1e-4)


def test_attention_depends_on_exactly_its_window():
    memory = Attention(window=4)
    params = memory.init_params(jax.random.key(0), SIZE)
    inputs = np.random.default_rng(0).normal(size=(2, 12, SIZE)).astype(np.float32)
    inputs[1] = np.where(np.arange(12)[:, None] == 3, inputs[1], inputs[0])
    first, second = (apply_steps(memory, params, rows, np.zeros(12))[1] for rows in inputs)
    assert np.flatnonzero(np.abs(first - second).max(axis=1) > 0).tolist() == [3, 4, 5, 6]


def test_attention_cost_for_a_step_is_independent_of_sequence_length():
    memory = Attention(window=32)
    params = memory.init_params(jax.random.key(0), SIZE)

    def measure_step_cost(step_count):
        arguments = np.zeros((step_count, SIZE), np.float32), np.zeros(step_count, bool)
        lowered = jax.jit(memory.apply_sequence).lower(
            params, memory.init_state(params), *arguments
        )
        costs = lowered.compile().cost_analysis()
        return np.array([costs["flops"], costs["bytes accessed"]]) / step_count

    assert (measure_step_cost(4096) < 1.1 * measure_step_cost(128)).all()


def test_encoder_treats_discrete_observation_as_one_hot():
    network = Network.from_spaces(LSTM(3), [4], [], Discrete(9), Discrete(2))
    params = network.init_params(jax.random.key(0))
    arguments = params, Normalizer(np.zeros(9), np.full(9, 1 / 3)), network.memory.init_state(None)
    _, actual = network.apply_step(*arguments, jax.numpy.int32(7), False)
    _, expected = network.apply_step(*arguments, jax.numpy.eye(9)[7], False)
    assert_allclose(actual, expected, atol=1e-6)
