"""The `Memory` protocol, its adapters for Flax cells, and the checks of users' memories."""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
lazy import jax
lazy import jax.numpy as jnp
lazy from flax import nnx

from bee_gym.evaluation.loading import import_object, split_options
from bee_gym.introspection import get_name, get_signature
from bee_gym.maths import Array
from bee_gym.options import raise_invalid_value

from .layers import PyTree, Tensor
from .memories import BUILTIN_MEMORIES

_METHOD_NAMES = "init_params", "init_state", "apply_step"
_ALLOWED_MEMORIES = (
    f"one of {', '.join(BUILTIN_MEMORIES)}, file.py:Name, a Flax RNNCellBase, or an object with "
    f"the methods {', '.join(_METHOD_NAMES)}"
)
_PROBE_EPISODE_STARTS = 3, 4, 9
_PROBE_STEP_COUNT = 16  # Over many steps, a chaotic network would amplify rounding errors.
_PROBE_TOLERANCE = 1e-3


class Memory(Protocol):
    """A sequence model for `MemoryPPO`, as pure JAX functions of one environment.

    It may also have `apply_sequence(params, state, inputs, episode_starts)`, for a parallel scan or
    for attention. There, `inputs` is indexed [step, entry], the state is reset before each step at
    which `episode_starts` is true, and the result is the final state and the outputs of all steps.
    """

    def init_params(self, key: Tensor, input_size: int) -> PyTree:
        """Return a pytree of float arrays, drawn with the JAX `key`, for inputs of `input_size`."""

    def init_state(self, params: PyTree) -> PyTree:
        """Return the state at the start of an episode, as any pytree. It may depend on `params`."""

    def apply_step(self, params: PyTree, state: PyTree, inputs: Tensor) -> tuple[PyTree, Tensor]:
        """Return the next state and a vector of outputs, given `params`, `state` and `inputs`."""


def step_memory(
    memory: Memory, params: PyTree, state: PyTree, inputs: Tensor, episode_start: Tensor
) -> tuple[PyTree, Tensor]:
    """Call `memory.apply_step(params, state, inputs)`, after a reset if `episode_start` is true."""
    state = jax.tree.map(partial(jnp.where, episode_start), memory.init_state(params), state)
    return memory.apply_step(params, state, inputs)


def scan_memory(
    memory: Memory, params: PyTree, state: PyTree, inputs: Tensor, episode_starts: Tensor
) -> tuple[PyTree, Tensor]:
    """Return what `memory.apply_sequence(params, state, inputs, episode_starts)` must return."""
    return jax.lax.scan(
        lambda state, step: step_memory(memory, params, state, *step),
        state,
        (inputs, episode_starts),
    )


@dataclass(frozen=True, eq=False)
class _LinenMemory:
    """A cell of `flax.linen`."""

    cell: Any
    input_size: int

    def init_params(self, key: Tensor, input_size: int) -> PyTree:
        variables = self.cell.init(key, self.init_state(None), jnp.zeros(input_size))
        if other_names := set(variables) - {"params"}:
            raise ValueError(f"the cell must have only params, got {sorted(other_names)}")
        return variables

    def init_state(self, params: PyTree) -> PyTree:
        return self.cell.initialize_carry(jax.random.key(0), (self.input_size,))

    def apply_step(self, params: PyTree, state: PyTree, inputs: Tensor) -> Any:
        return self.cell.apply(params, state, inputs)


@dataclass(frozen=True, eq=False)
class _NnxMemory:
    """A cell of `flax.nnx`. It is created anew for each seed, since it holds its parameters."""

    create_cell: Callable[..., Any]
    input_size: int

    def init_params(self, key: Tensor, input_size: int) -> PyTree:
        params, other_state = nnx.state(self.create_cell(rngs=nnx.Rngs(key)), nnx.Param, ...)
        if other_state:
            raise ValueError(f"the cell must have only nnx.Param, got {sorted(other_state)}")
        return nnx.to_pure_dict(params)

    def init_state(self, params: PyTree) -> PyTree:
        return self._restore_cell(params).initialize_carry((self.input_size,), nnx.Rngs(0))

    def apply_step(self, params: PyTree, state: PyTree, inputs: Tensor) -> Any:
        return self._restore_cell(params)(state, inputs)

    def _restore_cell(self, params: PyTree) -> Any:
        cell = self.create_cell(rngs=nnx.Rngs(0))  # The compiler removes this initialisation.
        nnx.update(cell, params)
        return cell


class MemorySizes(NamedTuple):
    """The sizes that the constructor of a user's class can receive.

    Attributes:
        hidden_size: The value of the arguments `hidden_size`, `features` and `hidden_features`.
        input_size: The value of the argument `in_features`.
        overrides_default: Whether `hidden_size` also replaces an argument's default.
    """

    hidden_size: int
    input_size: int
    overrides_default: bool = False

    def select_arguments(self, create_memory: Callable[..., object]) -> dict[str, int]:
        """Return the sizes that `create_memory` takes, except those that a partial has set."""
        parameters = get_signature(create_memory).parameters
        arguments = {
            name: self.hidden_size
            for name in parameters.keys() & {"hidden_size", "features", "hidden_features"}
            if self.overrides_default or parameters[name].default is parameters[name].empty
        }
        arguments |= {"in_features": self.input_size} if "in_features" in parameters else {}
        set_names = getattr(create_memory, "keywords", {})
        return {name: size for name, size in arguments.items() if name not in set_names}


@dataclass(frozen=True, eq=False)
class CustomMemory:
    """A user's memory. Instances compare by identity, so none reuses another's compiled code.

    Attributes:
        name: The `module:Class` of the memory or cell.
        sizes: The sizes that a class was offered.
        options: The attributes of the memory or cell that are numbers or strings.
        memory: The memory, or the adapter of the cell.
    """

    name: str
    sizes: MemorySizes
    options: dict[str, object]
    memory: Memory

    def __getattr__(self, name: str) -> Any:
        if name not in (*_METHOD_NAMES, "apply_sequence"):
            raise AttributeError(name)
        return getattr(self.memory, name)


def validate_memory_option(name: str, value: object) -> object:
    """Validate the form of the `value` of the option `name`, without running users' code."""
    if value is None:  # On the command line, `none` is parsed as None.
        return "none"
    if isinstance(value, str):
        is_valid = value in BUILTIN_MEMORIES or ":" in value
    else:
        is_valid = callable(value) or any(hasattr(value, method) for method in _METHOD_NAMES)
    if not is_valid:
        raise_invalid_value(name, _ALLOWED_MEMORIES, value)
    return value


def is_memory_class(obj: object) -> bool:
    """Return whether `obj` is a class that implements `Memory`, or the class of a Flax cell."""
    return isinstance(obj, type) and (
        hasattr(obj, "initialize_carry") or all(hasattr(obj, name) for name in _METHOD_NAMES)
    )


def make_custom_memory(source: Any, sizes: MemorySizes) -> CustomMemory:
    """Return a user's memory.

    Args:
        source: A memory, a Flax cell, the class of either (or a `functools.partial` of it), or the
            name of one of those.
        sizes: The arguments for a class.
    """
    if isinstance(source, str):
        import_name, options = split_options(source)
        source = import_object(import_name)
        source = partial(source, **options) if options else source
    cls = source.func if isinstance(source, partial) else source
    if isinstance(cls, type):
        source = partial(source, **sizes.select_arguments(source))
    elif inspect.isroutine(cls):
        raise_invalid_value("memory", "an instance, a class or a functools.partial of a class", cls)
    else:
        cls = type(source)
    name = f"{cls.__module__}:{cls.__qualname__}"

    if _is_flax_cell_class(cls, "flax.nnx"):
        if not isinstance(source, partial):
            allowed = "the class of an NNX cell, so that each seed draws its own parameters"
            raise_invalid_value("memory", allowed, f"an instance of {cls.__name__}")
        options = _select_scalars(source.keywords)
        return CustomMemory(name, sizes, options, _NnxMemory(source, sizes.input_size))
    if isinstance(source, partial):
        with _name_failing_call(f"{cls.__name__}(...)"):
            source = source()
    options = _select_scalars(getattr(source, "__dict__", {}))
    if _is_flax_cell_class(cls, "flax.linen"):
        return CustomMemory(name, sizes, options, _LinenMemory(source, sizes.input_size))
    if missing_names := [method for method in _METHOD_NAMES if not hasattr(source, method)]:
        raise ValueError(
            f"memory must be {_ALLOWED_MEMORIES}; {get_name(source)} has no {missing_names[0]}"
        )
    return CustomMemory(name, sizes, options, source)


def _select_scalars(attributes: Mapping[str, object]) -> dict[str, object]:
    return {
        name: value
        for name, value in attributes.items()
        if isinstance(value, int | float | str) and not name.startswith("_")
    }


def _is_flax_cell_class(cls: type, module_name: str) -> bool:
    module = sys.modules.get(module_name)
    return bool(module and issubclass(cls, module.Module) and hasattr(cls, "initialize_carry"))


@contextmanager
def _name_failing_call(call: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        message = str(error).partition("\n")[0]
        raise ValueError(f"{call} raised {type(error).__name__}: {message}") from error


def describe_tree(tree: PyTree) -> str:
    """Format `tree` with each array as its dtype and shape, such as `(float32[32], int32[])`."""

    def describe_leaf(leaf: Any) -> str:
        if isinstance(leaf, int | float) or hasattr(leaf, "dtype"):
            return f"{jnp.result_type(leaf)}{list(np.shape(leaf))}"
        return type(leaf).__name__

    return str(jax.tree.map(describe_leaf, tree)).replace("'", "")


def _make_probe(input_size: int, step_count: int) -> tuple[Tensor, Tensor]:
    """Return fixed inputs, and episode starts."""
    inputs = np.sin(np.arange(step_count * input_size) ** 2.0).astype(np.float32)
    return inputs.reshape(-1, input_size), np.isin(np.arange(step_count), _PROBE_EPISODE_STARTS)


def compute_probe_outputs(memory: Memory, params: PyTree, input_size: int) -> Array:
    """Return the outputs of `memory` and `params` for a fixed sequence of `input_size` vectors."""
    params, probe = jax.device_put(params), _make_probe(input_size, _PROBE_STEP_COUNT)
    with jax.default_matmul_precision("highest"):
        return np.asarray(scan_memory(memory, params, memory.init_state(params), *probe)[1])


def matches_probe_outputs(actual: Tensor, expected: Tensor) -> bool:
    """Return whether `actual` equals `expected` up to the rounding of float32."""
    tolerance = _PROBE_TOLERANCE * np.abs(expected).max()
    return np.shape(actual) == expected.shape and np.allclose(actual, expected, 0, tolerance)


def check_memory(memory: CustomMemory, step_count: int) -> None:
    """Raise ValueError if `memory` breaks the protocol on sequences of `step_count` steps."""
    input_size = memory.sizes.input_size
    name = memory.name.rpartition(":")[2]
    with _name_failing_call(f"{name}.init_params(key, input_size={input_size})"):
        params = memory.init_params(jax.random.key(0), input_size)
    leaves = jax.tree.leaves(params)
    if not all(getattr(leaf, "dtype", np.dtype(int)).kind == "f" for leaf in leaves):
        allowed = "a pytree of real floating-point arrays"
        raise ValueError(f"{name}.init_params must return {allowed}, got {describe_tree(params)}")

    with _name_failing_call(f"{name}.init_state(params={describe_tree(params)})"):
        state = jax.eval_shape(memory.init_state, params)

    inputs, episode_starts = _make_probe(input_size, step_count)
    call = f"{name}.apply_step(params, state={describe_tree(state)}, inputs=float32[{input_size}])"
    with _name_failing_call(call):
        result = jax.eval_shape(memory.apply_step, params, state, inputs[0])
    _check_result(call, result, state)
    if getattr(outputs := result[1], "ndim", None) != 1 or outputs.dtype.kind != "f":
        raise ValueError(
            f"{call} must return a float vector as outputs, got {describe_tree(outputs)}"
        )

    expected = compute_probe_outputs(memory, params, input_size)
    if not np.isfinite(expected).all():
        raise ValueError(f"{call} returns outputs that are not finite, with the initial params")
    if hasattr(memory, "apply_sequence"):
        # A gain that starts at 0 would hide a fault in its branch.
        params = jax.tree.map(lambda leaf: jnp.where(leaf == 0, 0.05, leaf), params)
        _check_apply_sequence(memory, name, params, inputs, episode_starts)


def _check_result(call: str, result: object, state: PyTree) -> None:
    if not (isinstance(result, tuple) and len(result) == 2):
        raise ValueError(f"{call} must return (state, outputs), got {describe_tree(result)}")
    if describe_tree(result[0]) != describe_tree(state):
        raise ValueError(
            f"{call} must return a state like that of init_state, {describe_tree(state)}, "
            f"got {describe_tree(result[0])}"
        )


def _check_apply_sequence(
    memory: CustomMemory, name: str, params: PyTree, inputs: Tensor, starts: Tensor
) -> None:
    call = (
        f"{name}.apply_sequence(params, state, inputs={describe_tree(inputs)}, "
        f"episode_starts={describe_tree(starts)})"
    )
    with jax.default_matmul_precision("highest"):
        # The sequence continues an episode, so a method that ignores `state` fails.
        state, _ = scan_memory(memory, params, memory.init_state(params), inputs[::-1], starts)
        _, expected = scan_memory(memory, params, state, inputs, starts)
        with _name_failing_call(call):
            result = jax.jit(memory.apply_sequence)(params, state, inputs, starts)
    _check_result(call, result, state)
    if describe_tree(result[1]) != describe_tree(expected):
        raise ValueError(
            f"{call} must return outputs of {describe_tree(expected)}, "
            f"got {describe_tree(result[1])}"
        )
    if not matches_probe_outputs(result[1], np.asarray(expected)):
        errors = np.abs(result[1] - expected).max(axis=1)
        raise ValueError(
            f"{call} differs from repeated apply_step by {errors.max():.3g} at step "
            f"{errors.argmax()}; it must continue from state, and reset it before the steps "
            f"{np.flatnonzero(starts).tolist()}, at which episode_starts is true"
        )
