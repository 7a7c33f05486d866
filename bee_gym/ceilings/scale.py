"""The data file of each version of the benchmark, and the fixed references (scale) in it."""

import functools
import json
from importlib.resources import files
from typing import Any

from .reference import Reference, References

BENCHMARK_VERSIONS = 1, 2
LATEST_VERSION = BENCHMARK_VERSIONS[-1]


@functools.cache
def read_version_file(version: int) -> dict[str, Any]:
    """Parse the file that holds the rungs, protocols and scale of the benchmark's `version`."""
    return dict(json.loads(files(__package__).joinpath("versions", f"{version}.json").read_bytes()))


@functools.cache
def load_scale(version: int = LATEST_VERSION) -> dict[str, References]:
    """Return each rung's references in `version`. They stay fixed if a better policy is found."""
    scale = read_version_file(version)["scale"]
    return {env_id: parse_references(values) for env_id, values in scale.items()}


def parse_references(values: dict[str, Any]) -> References:
    """Return the references for which `dataclasses.asdict` gave `values`."""
    return References(**{name: fields and Reference(**fields) for name, fields in values.items()})
