"""Pickling of agents, environments and jobs for other processes.

Code from a file is pickled as the file's path and a qualified name. Code without an importable
name (that of a script or a notebook, lambdas, local classes) is pickled by value.
"""

import annotationlib
import contextlib
import functools
import io
import operator
import pickle
import pkgutil
import re
import sys
from collections.abc import Callable, Iterator
from types import FunctionType, LazyImportType, ModuleType
from typing import Any, override

import cloudpickle
import gymnasium
from gymnasium.envs.registration import EnvSpec

from bee_gym.factory import EnvFactory
from bee_gym.introspection import is_user_module
from bee_gym.registry import CUSTOM_LADDERS, Ladder, find_ladder_name

from .importing import import_from_path

_GLOBAL_GENERATOR_NAMES = {
    id(pkgutil.resolve_name(name)): name for name in ("random:_inst", "numpy.random.mtrand:_rand")
}

type _ModuleState = tuple[list[ModuleType], dict[tuple[str, str], bytes]]
"""The users' modules that a module references, and its pickled variables by (class name, name)."""


class SerializationError(ValueError):
    """An object cannot be pickled."""


def serialize_object(obj: object, *, include_globals: bool = True) -> bytes:
    """Pickle an object that may contain users' code.

    Args:
        obj: The object to pickle.
        include_globals: Whether to include the current values of the global variables and class
            attributes of users' files, which importing those files again would reset.

    Raises:
        SerializationError: If a part of `obj` cannot be pickled. The message names that part.
    """
    buffer = io.BytesIO()
    try:
        _Pickler(buffer, include_globals).dump(obj)
    except Exception as error:  # `__reduce__` may raise anything.
        notes = "\n".join(getattr(error, "__notes__", ()))
        names = re.findall(r"dict item '(?!__)(\w+)'", notes)
        subject = f"the variable or attribute {names[0]!r}" if names else "it"
        raise SerializationError(f"{subject} cannot be pickled ({error})") from error
    return buffer.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, include_globals: bool) -> None:
        super().__init__(file)
        self._include_globals = include_globals

    @override
    def reducer_override(self, obj: Any) -> Any:
        # After `from random import choice`, a copy of the generator would escape a job's seed.
        if name := _GLOBAL_GENERATOR_NAMES.get(id(obj)):
            return pkgutil.resolve_name, (name,)
        if type(obj) is EnvFactory and isinstance(obj.env, str):
            ladder = CUSTOM_LADDERS.get(find_ladder_name(obj.env) or "")
            spec = gymnasium.registry.get(obj.env)
            return restore_env_factory, (obj.env, obj.env_kwargs, spec, ladder)
        if isinstance(obj, LazyImportType):
            return operator.getitem, ([obj.resolve()], 0)
        if isinstance(obj, annotationlib.ForwardRef):
            return str, (obj.__forward_arg__,)
        if _is_user_file(obj):
            state = _get_module_state(obj) if self._include_globals else None
            arguments = obj.__name__, obj.__file__
            return import_from_path, arguments, state, None, None, _set_module_state
        if isinstance(obj, FunctionType | type | functools._lru_cache_wrapper):
            return self._reduce_code(obj)
        return super().reducer_override(obj)

    def _reduce_code(self, obj: Any) -> Any:
        module = sys.modules.get(obj.__module__)
        getter = operator.attrgetter(obj.__qualname__)
        with contextlib.suppress(AttributeError):
            if obj.__module__ != "__main__" and getter(module) is obj:
                return (getter, (module,)) if _is_user_file(module) else NotImplemented
        if isinstance(obj, functools._lru_cache_wrapper):
            return restore_cached_function, (obj.__wrapped__, obj.cache_parameters())
        if isinstance(obj, FunctionType):
            obj = _copy_with_string_annotations(obj)
        return super().reducer_override(obj)


def _is_user_file(obj: object) -> bool:
    return is_user_module(obj) and vars(obj)["__name__"] != "__main__"


def _copy_with_string_annotations(function: FunctionType) -> FunctionType:
    """Copy `function` for cloudpickle, which would evaluate its annotations."""
    clone = FunctionType(
        function.__code__,
        function.__globals__,
        function.__name__,
        function.__defaults__,
        function.__closure__,
        function.__kwdefaults__,
    )
    for name in ("__module__", "__qualname__", "__doc__", "__dict__"):
        setattr(clone, name, getattr(function, name))
    string_format = annotationlib.Format.STRING
    clone.__annotations__ = annotationlib.get_annotations(function, format=string_format)
    return clone


def _pickle_variables(module: ModuleType) -> Iterator[tuple[tuple[str, str], bytes]]:
    """Yield each global variable and class attribute of `module` that is picklable data."""
    namespaces = {"": vars(module)} | {
        name: vars(value)
        for name, value in vars(module).items()
        if isinstance(value, type) and value.__module__ == module.__name__
    }
    for class_name, namespace in namespaces.items():
        for name, value in list(namespace.items()):
            is_code = isinstance(value, type | ModuleType | LazyImportType)
            if not (name.startswith("__") or is_code or hasattr(type(value), "__get__")):
                # A value such as an open file stays as the worker's import creates it.
                with contextlib.suppress(SerializationError):
                    yield (class_name, name), serialize_object(value, include_globals=False)


def _get_module_state(module: ModuleType) -> _ModuleState:
    referenced = (
        sys.modules.get(value.__module__) if isinstance(value, type | FunctionType) else value
        for value in vars(module).values()
    )
    modules = [value for value in referenced if isinstance(value, ModuleType)]
    return list(filter(_is_user_file, modules)), dict(_pickle_variables(module))


def _set_module_state(module: ModuleType, state: _ModuleState) -> None:
    """Assign the variables whose values in the sending process differ from those after import."""
    _, sent_values = state
    for (class_name, name), _ in sent_values.items() - set(_pickle_variables(module)):
        owner = getattr(module, class_name) if class_name else module
        setattr(owner, name, pickle.loads(sent_values[class_name, name]))


def restore_cached_function(function: Callable[..., object], parameters: dict[str, Any]) -> object:
    """Wrap `function` in an empty `lru_cache` with the keyword arguments `parameters`."""
    return functools.lru_cache(**parameters)(function)


def restore_env_factory(
    env_id: str, options: dict[str, Any], spec: EnvSpec | None, ladder: Ladder | None = None
) -> EnvFactory:
    """Create an unpickled `EnvFactory`.

    Args:
        env_id: The environment's id.
        options: Its keyword arguments.
        spec: Its spec in the sending process, where a script may have registered it.
        ladder: The custom ladder of which it is a rung, or None.
    """
    if ladder:
        CUSTOM_LADDERS.setdefault(ladder.name, ladder)
    if spec:
        gymnasium.registry.setdefault(env_id, spec)
    return EnvFactory(env_id, options)
