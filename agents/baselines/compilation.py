"""Compilation of the JAX baselines, with caches in memory and on disk."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
lazy import jax
lazy import platformdirs
lazy from jax.experimental.compilation_cache import compilation_cache

from bee_gym.factory import EnvFactory, make_jax
from bee_gym.introspection import is_builtin
lazy from bee_gym.envs.jax import JaxEnv

_MAX_DISK_CACHE_BYTES = 2**30
_MAX_CACHED_ENVS = 64

# This saves a quarter of the compile time, which is most of a short training run.
_CPU_COMPILER_OPTIONS = {"xla_backend_optimization_level": 1}

_cached_envs: dict[object, JaxEnv] = {}


@functools.cache
def compile_function(
    function: Callable[..., Any], *, vectorize: bool = False
) -> Callable[..., Any]:
    """Compile a function whose first argument is hashable and static.

    Args:
        function: The function.
        vectorize: Whether every other argument has a leading axis to map over.
    """

    @functools.wraps(function)
    def call(static: object, *arguments: object) -> Any:
        bound = functools.partial(function, static)
        return (jax.vmap(bound) if vectorize else bound)(*arguments)

    options = _CPU_COMPILER_OPTIONS if jax.default_backend() == "cpu" else None
    return jax.jit(call, static_argnums=0, compiler_options=options)


def stack_runs[T](runs: Sequence[T]) -> T:
    """Return the pytrees `runs` with a leading axis for a vectorised function, or the only one."""
    return runs[0] if len(runs) == 1 else jax.tree.map(lambda *leaves: np.stack(leaves), *runs)


def remove_weak_types[T](tree: T) -> T:
    """Fix the dtypes of `tree`, since a weak type that became strong would cause recompilation."""
    return jax.tree.map(lambda array: array.astype(array.dtype), tree)  # type: ignore[no-any-return]


def get_jax_env(factory: EnvFactory) -> JaxEnv:
    """Return the JAX environment of `factory`, which compiled code is cached by.

    Equal built-in tasks share one. A user's task gets a new one, since its code may have changed.
    """
    env, params = make_jax(factory)
    if not is_builtin(type(env.task).__module__):
        return env
    if len(_cached_envs) >= _MAX_CACHED_ENVS:
        _cached_envs.clear()
    return _cached_envs.setdefault((params.static_task, params.time_limit), env)


@contextmanager
def use_disk_cache() -> Iterator[None]:
    """Keep the block's compilations in the user's cache directory, unless JAX has another set."""
    if jax.config.jax_compilation_cache_dir:
        yield
        return
    settings = {
        "jax_compilation_cache_dir": str(platformdirs.user_cache_path("bee-gym") / "jax"),
        "jax_compilation_cache_max_size": _MAX_DISK_CACHE_BYTES,
        "jax_persistent_cache_min_compile_time_secs": 0.0,
    }
    previous_settings = {name: jax.config.values[name] for name in settings}
    _configure_disk_cache(settings)
    try:
        yield
    finally:
        _configure_disk_cache(previous_settings)


def _configure_disk_cache(settings: dict[str, object]) -> None:
    for name, value in settings.items():
        jax.config.update(name, value)  # type: ignore[no-untyped-call]
    compilation_cache.reset_cache()
