"""Users' memories: how they are named, adapted and checked."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import bee_gym
from bee_agents.baselines import MemoryPPO
from bee_agents.baselines.memory_protocol import (
    MemorySizes,
    check_memory,
    make_custom_memory,
    scan_memory,
)
from bee_gym.evaluation.loading import split_options

jax = pytest.importorskip("jax")
jnp = jax.numpy

SOURCE = """
import jax.numpy as jnp

class Trace:
    def __init__(self, decay=0.5):
        self.decay = decay

    def init_params(self, key, input_size):
        return {"gain": jnp.ones(input_size)}

    def init_state(self, params):
        return jnp.zeros_like(params["gain"])

    def apply_step(self, params, state, inputs):
        state = self.decay * state + params["gain"] * inputs
        return state, state
"""
exec(SOURCE, namespace := {"__name__": __name__})
Trace = namespace["Trace"]


def make_variant(**methods):
    return type("Mine", (Trace,), methods)


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        (
            {"init_params": lambda self, key: {}},
            r"Mine\.init_params\(key, input_size=32\) raised TypeError",
        ),
        (
            {"init_params": lambda self, key, size: {"gain": jnp.arange(size)}},
            r"Mine\.init_params must return .* floating-point arrays, got {gain: int32\[32\]}",
        ),
        (
            {"init_state": lambda self, params: params["missing"]},
            r"Mine\.init_state\(params={gain: float32\[32\]}\) raised KeyError",
        ),
        (
            {"init_state": lambda self, params: jnp.zeros(5)},
            r"Mine\.apply_step\(params, state=float32\[5\], inputs=float32\[32\]\) raised Type",
        ),
        (
            {"init_state": lambda self, params: jnp.zeros(1)},
            r"apply_step.* state like that of init_state, float32\[1\], got float32\[32\]",
        ),
        (
            {"apply_step": lambda self, params, state, inputs: state},
            r"apply_step.* must return \(state, outputs\), got float32\[32\]",
        ),
        (
            {"apply_step": lambda self, params, state, inputs: (state, inputs[None])},
            r"apply_step.* float vector as outputs, got float32\[1, 32\]",
        ),
        (
            {"apply_step": lambda self, params, state, inputs: (state, np.tanh(inputs))},
            r"apply_step.* raised TracerArrayConversionError",
        ),
        (
            {"apply_step": lambda self, params, state, inputs: (state, inputs / state)},
            r"apply_step.* not finite",
        ),
        (
            {"apply_sequence": lambda self, params, state, inputs, starts: inputs},
            r"apply_sequence.* must return \(state, outputs\), got float32\[200, 32\]",
        ),
        (
            {"apply_sequence": lambda self, params, state, inputs, starts: (state, inputs.T)},
            r"apply_sequence.* outputs of float32\[200, 32\], got float32\[32, 200\]",
        ),
        (
            {
                "apply_sequence": lambda self, p, s, x, starts: scan_memory(
                    self, p, s, x, starts & False
                )
            },
            r"apply_sequence.* differs from repeated apply_step .* at step [349]",
        ),
        (
            {
                "apply_sequence": lambda self, p, s, x, starts: scan_memory(
                    self, p, 0 * s, x, starts
                )
            },
            r"apply_sequence.* differs from repeated apply_step .* at step 0",
        ),
        (
            {
                "init_params": lambda self, key, size: {"gain": jnp.zeros(size)},
                "apply_sequence": lambda self, params, state, x, _: (state, params["gain"] * x),
            },
            r"apply_sequence.* differs from repeated apply_step",
        ),
        ({"__init__": lambda self, width: None}, r"Mine\(\.\.\.\) raised TypeError.*width"),
    ],
)
def test_train_names_malformed_method_before_any_step(methods, message):
    factory = bee_gym.factory.EnvFactory("ContextSwitch-v0")
    factory.count_steps = pytest.fail
    with pytest.raises(ValueError, match=message):
        MemoryPPO(memory=make_variant(**methods)).train(factory, 10_000, seed=0)


def test_check_memory_accepts_matching_apply_sequence():
    calls = []

    def apply_sequence(self, *arguments):
        calls.append(arguments)
        return scan_memory(self, *arguments)

    check_memory(
        make_custom_memory(make_variant(apply_sequence=apply_sequence), MemorySizes(4, 4)), 20
    )
    assert len(calls) == 1


def test_for_env_names_missing_method():
    memory = type("Mine", (), {"init_params": None, "apply_step": None})()
    with pytest.raises(ValueError, match="Mine has no init_state"):
        MemoryPPO(memory=memory).for_env("ContextSwitch-v0")


def compute_outputs(memory, seed):
    params = memory.init_params(jax.random.key(seed), 3)
    return memory.apply_step(params, memory.init_state(params), jnp.ones(3))[1]


@pytest.mark.parametrize(
    ("source", "expected_size"),
    [("flax.linen:GRUCell", 5), ("flax.linen:LSTMCell(features=2)", 2), ("flax.nnx:LSTMCell", 5)],
)
def test_flax_cell_gets_its_size_and_each_seeds_parameters(source, expected_size):
    pytest.importorskip("flax")
    memory = make_custom_memory(source, MemorySizes(hidden_size=5, input_size=3))
    check_memory(memory, 20)
    first, repeated, second = (compute_outputs(memory, seed) for seed in (0, 0, 1))
    assert first.shape == (expected_size,)
    assert_array_equal(first, repeated)
    assert (first != second).all()


def test_nnx_instance_is_rejected():
    nnx = pytest.importorskip("flax.nnx")
    with pytest.raises(ValueError, match="the class of an NNX cell"):
        MemoryPPO(memory=nnx.GRUCell(32, 4, rngs=nnx.Rngs(0))).for_env("ContextSwitch-v0")


def test_nnx_cell_with_untrained_variable_is_rejected():
    nnx = pytest.importorskip("flax.nnx")

    class Reservoir(nnx.GRUCell):
        def __init__(self, in_features, *, rngs):
            super().__init__(in_features, 2, rngs=rngs)
            self.matrix = nnx.Variable(jax.random.normal(rngs(), (2, 2)))

    with pytest.raises(ValueError, match=r"only nnx\.Param, got \['matrix'\]"):
        check_memory(make_custom_memory(Reservoir, MemorySizes(2, 3)), 20)


def test_function_is_rejected():
    with pytest.raises(ValueError, match="memory must be an instance, a class or a functools"):
        MemoryPPO(memory=lambda: Trace()).for_env("ContextSwitch-v0")


@pytest.mark.parametrize(("hidden_size", "expected"), [(None, 128), (8, 8)])
def test_class_keeps_its_default_size_unless_the_option_is_set(hidden_size, expected):
    cls = make_variant(__init__=lambda self, hidden_size=128: setattr(self, "size", hidden_size))
    trainer = MemoryPPO(memory=cls, hidden_size=hidden_size)
    factory = bee_gym.factory.EnvFactory("ContextSwitch-v0")
    assert trainer.make_network(factory, trainer.settings(factory)).memory.memory.size == expected


def test_partial_keeps_its_arguments():
    assert make_custom_memory(partial(Trace, decay=0.25), MemorySizes(4, 4)).memory.decay == 0.25


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("memory=mine.py:Cell", {"memory": "mine.py:Cell"}),
        (
            "gamma=0, memory = ../a-b/c.py:X.Y ,n=1",
            {"gamma": 0, "memory": "../a-b/c.py:X.Y", "n": 1},
        ),
        (r"memory=C:\code\mine.py:Cell", {"memory": r"C:\code\mine.py:Cell"}),
        ("memory=mine.py:Cell(decay=0.9,n=2)", {"memory": "mine.py:Cell(decay=0.9,n=2)"}),
        ("memory='my code/mine.py:Cell'", {"memory": "my code/mine.py:Cell"}),
        ("text='a=b:c', table={1:2}", {"text": "a=b:c", "table": {1: 2}}),
    ],
)
def test_split_options_reads_unquoted_object_name(options, expected):
    assert split_options(f"memory-ppo({options})") == ("memory-ppo", expected)


@pytest.fixture(scope="module")
def custom_comparison(tmp_path_factory):
    directory = tmp_path_factory.mktemp("custom")
    (directory / "custom_memory.py").write_text(SOURCE, encoding="utf-8")
    memory = f"{directory}/custom_memory.py:Trace(decay=0.4)"
    agents = {"mine": f"memory-ppo(memory={memory})"}
    options = {"steps": 100_000, "training_seeds": 1, "episodes": 200, "out": directory / "results"}
    comparison = bee_gym.compare(agents, "ContextSwitch-v0", **options)
    return comparison, memory, next(directory.glob("results/policies/*.npz"))


def test_compare_trains_memory_from_file(custom_comparison):
    comparison, *_ = custom_comparison
    assert comparison.returns["ContextSwitch-v0", "mine"].mean() > 176  # 168 needs no memory.


def test_saved_policy_runs_with_its_stated_memory(custom_comparison):
    comparison, memory, path = custom_comparison
    result = bee_gym.run(f"{path}(memory={memory})", "ContextSwitch-v0", episodes=200)
    assert_array_equal(result.returns, comparison.returns["ContextSwitch-v0", "mine"][0])
    assert result.trace["hidden"].shape == (200, 200, 32)
