"""Loading of agents and environments from names such as `softmax(beta=2)` or `file.py:Name`."""

import ast
import functools
import importlib
import inspect
import re
from collections.abc import Callable, Mapping
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import SimpleNamespace
from typing import Any, override

from bee_gym.agent import Agent
from bee_gym.dials import is_distribution_text
from bee_gym.errors import MissingExtraError
from bee_gym.execution.importing import append_cwd_to_path, execute_file
from bee_gym.factory import EnvFactory, EnvLike
from bee_gym.introspection import get_name, get_required_parameters, get_signature
from bee_gym.options import raise_invalid_value, validate_option_names

from .actors import Actor, is_policy, make_actor
from .sb3 import detach_env
from .seeding import seed_initialization
from .training import TrainerAdapter, is_trainer

AGENT_ENTRY_POINT_GROUP = "bee_gym.agents"
MODEL_LOADER_ENTRY_POINT_GROUP = "bee_gym.model_loaders"
"""Entry points named after a file suffix, such as `zip`, whose function loads such a file."""
SAVED_MODEL_SUFFIXES = ".zip", ".npz"

_KEYWORD_VALUES = {"true": True, "false": False, "none": None}
_NAME_WITH_OPTIONS = re.compile(
    r"""(?P<name>
        (?: [\w-]+ | .*? \.(?: zip | npz ) ) (?= \( \s* \w+ \s* = )
        | .* \.py:[\w.]+  # A path may contain parentheses, as "copy (1)/bee.py:Bee" does.
        | .* \.(?: zip | npz )
        | [^(]+?
    ) \s* (?: \( (?P<options> .* ) \) )?""",
    re.DOTALL | re.VERBOSE,
)
_OBJECT_NAME_OR_STRING = re.compile(
    r"""'[^']*' | "[^"]*"
    | = \s* (?P<name> [^\s,=()'"{}\[\]]+ : [\w.]+ (?: \( [^()]* \) )? ) (?= \s* (?: [,)] | $ ))""",
    re.VERBOSE,
)


def _quote_object_name(match: re.Match[str]) -> str:
    """Quote an option's value such as `file.py:Name`, which is not a Python expression."""
    return f"={match['name']!r}" if match["name"] else match[0]


@functools.cache
def get_registered_agents() -> dict[str, EntryPoint]:
    """Return the entry point of each agent that an installed package registers, by name."""
    return {entry.name: entry for entry in entry_points(group=AGENT_ENTRY_POINT_GROUP)}


class _DistributionQuoter(ast.NodeTransformer):
    @override
    def visit_Call(self, node: ast.Call) -> ast.AST:
        return ast.Constant(ast.unparse(node)) if is_distribution_text(ast.unparse(node)) else node


def parse_value(text: str) -> Any:
    """Parse `text` as a Python literal, or else as a string. `uniform(0, 1)` needs no quotes."""
    try:
        return ast.literal_eval(_DistributionQuoter().visit(ast.parse(text.strip(), mode="eval")))
    except ValueError, SyntaxError, TypeError:
        return _KEYWORD_VALUES.get(text.lower(), text)


def split_options(text: str) -> tuple[str, dict[str, Any]]:
    """Split `text`, such as `softmax(beta=2, learning_rate=0.1)`, into a name and options."""
    syntax_error = ValueError(f"cannot parse {text!r}; expected NAME or NAME(OPTION=VALUE, ...)")
    if not (match := _NAME_WITH_OPTIONS.fullmatch(text.strip())):
        raise syntax_error
    source = f"f({_OBJECT_NAME_OR_STRING.sub(_quote_object_name, match['options'] or '')})"
    try:
        call = ast.parse(source, mode="eval").body
    except SyntaxError:
        raise syntax_error from None
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)) or call.args:
        raise syntax_error
    options = {
        str(keyword.arg): parse_value(str(ast.get_source_segment(source, keyword.value)))
        for keyword in call.keywords
    }
    if len(options) < len(call.keywords):
        raise ValueError(f"{text!r} sets an option twice; each option may appear once")
    return match["name"], options


def format_options(
    name: str, options: Mapping[str, object], format_value: Callable[[Any], str] = repr
) -> str:
    """Return the text that `split_options` parses.

    Args:
        name: The name of an agent or an environment.
        options: Its options.
        format_value: Converts an option's value to text.
    """
    arguments = ",".join(f"{option}={format_value(value)}" for option, value in options.items())
    return f"{name}({arguments})" if options else name


def load_env(env: EnvLike, env_kwargs: Mapping[str, Any] | None = None) -> EnvFactory:
    """Return the factory of an environment.

    Args:
        env: An id, optionally followed by options in parentheses, or a function.
        env_kwargs: Options, which those in parentheses override.
    """
    if not isinstance(env, str):
        return EnvFactory.from_env_like(env, env_kwargs)
    name, inline_options = split_options(env)
    if ":" in name:
        append_cwd_to_path()
    return EnvFactory(name, dict(env_kwargs or {}) | inline_options)


def load_agent(name: str, options: Mapping[str, Any] | None = None) -> Any:
    """Load an agent or a trainer by name.

    Args:
        name: A registered name, `path/to/file.py:Name`, `module:Name` or the path of a saved model,
            optionally followed by options in parentheses.
        options: Options, which override those in parentheses.
    """
    name, inline_options = split_options(name)
    options = inline_options | dict(options or {})
    if name.endswith(SAVED_MODEL_SUFFIXES):
        validate_option_names(name, options, ["vec_normalize", "memory"])
        path = _resolve_file(name)
        loaders = entry_points(group=MODEL_LOADER_ENTRY_POINT_GROUP)
        return detach_env(loaders[name.rpartition(".")[2]].load()(path, **options))
    return instantiate_agent(import_agent(name), options, name)


def normalize_agent(agent: object, seed: int = 0) -> Actor | TrainerAdapter:
    """Load an agent as an actor or a trainer.

    Args:
        agent: A name, or any object that `compare` takes.
        seed: Seeds the global generators, from which an import or a constructor may draw weights.
    """
    with seed_initialization(seed):
        is_name = isinstance(agent, str)
        agent = load_agent(str(agent)) if is_name else instantiate_agent(agent, {}, "agent")
        return TrainerAdapter(agent) if is_trainer(agent) else make_actor(agent)


def instantiate_agent(source: Any, options: Mapping[str, Any], name: str) -> Any:
    """Apply options to a class or a function.

    Args:
        source: A class, a function or an instance. A plain class is not instantiated, since `run`
            does that for each episode.
        options: Its keyword arguments.
        name: Its name in error messages.
    """
    if isinstance(source, functools.partial) and is_trainer(source.func) and not source.args:
        source, options = source.func, source.keywords | dict(options)
    if options and not (isinstance(source, type) or inspect.isroutine(source)):
        raise ValueError(f"{name} is an instance, so it takes no options; got {', '.join(options)}")
    if options:
        parameters = get_signature(source).parameters
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
            validate_option_names(name, options, parameters)
    if isinstance(source, type) and (
        issubclass(source, Agent) or is_trainer(source) or is_policy(source)
    ):
        try:
            get_signature(source).bind(**options)
        except TypeError as error:
            raise ValueError(f"{name} cannot be instantiated: {error}") from None
        return source(**options)
    agent = functools.partial(source, **options) if options else detach_env(source)
    if is_train_function(agent):
        return SimpleNamespace(train=agent, __name__=get_name(agent))
    return agent


def is_train_function(function: Any) -> bool:
    """Return whether `function` takes `(env_factory, steps, seed)`."""
    if not (inspect.isroutine(function) or isinstance(function, functools.partial)):
        return False
    names = list(get_signature(function).parameters)
    return len(get_required_parameters(function)) == 3 or names[1:3] == ["steps", "seed"]


def replace_options(agent: Any, options: Mapping[str, Any]) -> Any:
    """Return `agent`, a result of `load_agent`, with `options` changed."""
    if isinstance(agent, Agent):
        return agent.replace(**options)
    if isinstance(agent, functools.partial):
        return instantiate_agent(agent.func, agent.keywords | dict(options), get_name(agent))
    return instantiate_agent(agent, options, get_name(agent))


def import_agent(name: str) -> Any:
    """Return the class, function or instance that a `name` without options refers to."""
    registered = get_registered_agents()
    if name in registered:
        return registered[name].load()
    if name.endswith(".py"):
        raise ValueError(f"agent must name an object in the file, as in {name}:Name; got {name!r}")
    location, _, attribute = name.rpartition(":")
    if not (location and attribute):
        other_forms = "file.py:Name, module:Name or a saved .zip or .npz"
        raise_invalid_value("agent", f"one of {', '.join(registered)}, or {other_forms}", name)
    return import_object(name)


def import_object(name: str) -> Any:
    """Return the object called `name`, which is `path/to/file.py:Name` or `module:Name`."""
    location, _, attribute = name.rpartition(":")
    path = _resolve_file(location) if location.endswith(".py") else None
    if not path:
        append_cwd_to_path()
    try:
        module = execute_file(path) if path else importlib.import_module(location)
    except MissingExtraError:
        raise
    except (Exception, SystemExit) as error:
        raise ValueError(f"cannot load {location}: {type(error).__name__}: {error}") from error
    try:
        return functools.reduce(getattr, attribute.split("."), module)
    except AttributeError:
        raise ValueError(f"{location} has no attribute {attribute!r}") from None


def _resolve_file(name: str) -> Path:
    path = Path(name).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"file not found: {name}")
    return path.resolve()
