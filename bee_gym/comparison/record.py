"""The format of `record.json`: the versions, options and seeds that reproduce a comparison."""

import contextlib
import hashlib
import json
import math
import platform
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, cast

from bee_gym.evaluation.loading import format_options, get_registered_agents, split_options
from bee_gym.execution.migration import StoredObject
from bee_gym.execution.serialization import SerializationError, serialize_object
from bee_gym.factory import EnvFactory
from bee_gym.introspection import is_builtin
from bee_gym.options import Configurable

from .jobs import Row, describe_env_options, to_json_types
from .plan import ComparisonPlan, ComparisonProtocol
from .storage import ARCHIVE_DIRECTORY, FALLBACK_DIRECTORY, get_library_versions

_FORMAT_VERSION = 1
_REQUIRED_KEYS = "folder", "envs", "agents", "episodes", "seed", "training_seeds", "steps", "rows"


def make_record(
    protocol: ComparisonProtocol,
    rows: list[Row],
    sources: Mapping[str, object],
    mean_returns: Iterable[float],
) -> dict[str, Any]:
    """Return the record of a comparison, in JSON types.

    Args:
        protocol: The training and evaluation settings.
        rows: The finished rows.
        sources: The first result of `serialize_sources`.
        mean_returns: The mean return of each row, which is NaN if it failed.
    """
    row_records = [
        {
            "env": row.env,
            "agent": row.agent,
            "env_options": row.evaluation.env_options or describe_env_options(row.evaluation.env),
            "agent_options": row.settings,
            "budget": row.budget,
            "step_source": row.step_source,
            "training_seeds": [job.training_seed for job in row.jobs if job.budget],
            "policies": [name for outcome in row.ordered_outcomes for name in outcome.policy_files],
            "mean_return": None if math.isnan(mean_return) else mean_return,
        }
        for row, mean_return in zip(rows, mean_returns, strict=True)
    ]
    record = {
        "format": _FORMAT_VERSION,
        "versions": get_library_versions(),
        "platform": f"{platform.system()} {platform.machine()}",
        "folder": str(Path.cwd()),
        **protocol.options,
        **sources,
        "rows": row_records,
    }
    return cast(dict[str, Any], to_json_types(record))


def serialize_sources(plan: ComparisonPlan) -> tuple[dict[str, object], dict[str, bytes]]:
    """Describe how to recreate each environment and agent.

    Args:
        plan: The plan of the comparison.

    Returns:
        The "envs", "test_on" and "agents" of the record, in which each object has a name or the
        path of a pickle, and the content of those pickles by path.
    """
    pickles = {}

    def serialize_source(obj: object) -> dict[str, str | None]:
        if name := _to_command_line_name(obj):
            return {"name": name}
        try:
            if isinstance(obj, StoredObject):
                content = obj.content
            else:
                content = serialize_object(obj, include_globals=False)
        except SerializationError:
            return {"pickle": None}
        path = f"objects/{hashlib.sha256(content).hexdigest()[:16]}.pickle"
        pickles[path] = content
        return {"pickle": path}

    groups: dict[str, Mapping[str, object]] = {
        "envs": {label: evaluation.env for label, evaluation in plan.evaluations.items()},
        "test_on": {
            label: test.env
            for evaluation in plan.evaluations.values()
            for label, test in evaluation.test_on.items()
        },
        "agents": plan.agent_specs,
    }
    sources: dict[str, object] = {
        group: {label: serialize_source(obj) for label, obj in objects.items()}
        for group, objects in groups.items()
    }
    return sources, pickles


def _to_command_line_name(obj: object) -> str | None:
    """Return the text from which the command line creates an equal object, if there is one."""
    if isinstance(obj, str):
        return obj
    if isinstance(obj, EnvFactory) and isinstance(obj.env, str):
        name, options = obj.env, obj.env_kwargs
    elif isinstance(obj, Configurable) and is_builtin(type(obj).__module__):
        name, options = _find_registered_name(type(obj)), obj.options
        rebuilt = type(obj)(**options)
        if vars(obj.replace()).keys() - vars(rebuilt).keys():
            return None  # It has attributes that its options do not determine.
    else:
        return None
    with contextlib.suppress(ValueError):
        if repr(split_options(format_options(name, options))[1]) == repr(options):
            return format_options(name, options)
    return None


def _find_registered_name(cls: type) -> str:
    """Return the name of the entry point of `cls`, or else its `module:name`."""
    for entry_point in get_registered_agents().values():
        if entry_point.attr == cls.__name__ and entry_point.load() is cls:
            return entry_point.name
    return f"{cls.__module__}:{cls.__qualname__}"


def read_record(path: Path) -> dict[str, Any]:
    """Return the record at `path`, or raise ValueError if it cannot be repeated."""
    try:
        record = json.loads(path.read_bytes())
        version = record["format"]
    except ValueError, KeyError, TypeError:
        raise ValueError(
            f"{path} is not the record of a comparison; expected JSON with the key 'format'"
        ) from None
    if version != _FORMAT_VERSION:
        raise ValueError(
            f"{path} has format {version}, but only format {_FORMAT_VERSION} is supported; "
            "upgrade bee-gym"
        )
    if "benchmark" in record:
        raise ValueError(
            f"{path} is the record of a benchmark, which repeat does not support; "
            "rerun benchmark with a new output directory"
        )
    if missing_keys := [key for key in _REQUIRED_KEYS if key not in record]:
        raise ValueError(f"{path} lacks the required keys {', '.join(missing_keys)}")
    return dict(record)


def read_sources(record: dict[str, Any], group: str, path: Path) -> dict[str, str | StoredObject]:
    """Return the name or the pickle of each object in one group of a record, by label.

    Args:
        record: The result of `read_record`.
        group: "envs", "test_on" or "agents".
        path: The path of the record, which locates the pickles.
    """
    is_in_subdirectory = path.parent.parent.name in (ARCHIVE_DIRECTORY, FALLBACK_DIRECTORY)
    directory = path.parents[2] if is_in_subdirectory else path.parent
    python_version = record.get("versions", {}).get("python", "").rpartition(".")[0]
    is_same_python = platform.python_version().startswith(f"{python_version}.")

    def read_source(label: str, source: dict[str, str]) -> str | StoredObject:
        if "name" in source:
            return source["name"]
        if not source.get("pickle"):
            raise ValueError(
                f"{label} could not be pickled, so the record does not contain it; "
                "rerun the script that created it"
            )
        content = (directory / source["pickle"]).read_bytes()
        if b"CodeType" in content and not is_same_python:
            raise ValueError(
                f"{label} was stored as bytecode, which needs Python {python_version}; repeat the "
                "record with the versions that it lists, or run the script that created it"
            )
        return StoredObject(content)

    return {label: read_source(label, source) for label, source in record.get(group, {}).items()}
