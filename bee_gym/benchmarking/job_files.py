"""The format of job files, which hold finished jobs with all that a merge needs to score them."""

import gzip
import hashlib
import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from bee_gym.ceilings import References
from bee_gym.ceilings.scale import parse_references
from bee_gym.comparison.jobs import Evaluation, Outcome, to_json_types
from bee_gym.comparison.plan import ComparisonPlan
from bee_gym.comparison.storage import ResultStore, get_library_versions
from bee_gym.factory import EnvFactory
from bee_gym.registry import LADDERS, Ladder, Rung

from .protocol import BenchmarkProtocol

JOB_DIRECTORY = "jobs"
JOB_FILE_SUFFIX = ".json.gz"
COMPLETE_RUN_NAME = "all"
"""The name of the file with every job of the latest `benchmark` call in a directory."""

_FORMAT_VERSION = 1


@dataclass
class SavedJob:
    """A finished job.

    Attributes:
        number: Its number in its run, from 1, or None if it is from `score_policy`.
        agent: The agent's label.
        env_id: The rung.
        training_seed: The training seed, or None if the agent is not a trainer.
        settings: The agent's options as they apply to the rung, in JSON types.
        outcome: The measurements.
    """

    number: int | None
    agent: str
    env_id: str
    training_seed: int | None
    settings: object
    outcome: Outcome


@dataclass
class RunManifest:
    """The jobs that a run consists of, from which a merge finds the missing ones.

    Attributes:
        run_id: A hash of the protocol, ladders, agents and settings.
        agents: The agents' labels, in order.
        rows: The agent's label, the rung and the number of jobs of each row, in the jobs' order.
        skipped: The reason for each incompatible pair, by agent label and rung.
    """

    run_id: str
    agents: list[str]
    rows: list[tuple[str, str, int]]
    skipped: dict[str, dict[str, str]]


@dataclass
class JobFile:
    """The content of a file in `JOB_DIRECTORY`.

    Attributes:
        protocol: The protocol of the jobs.
        ladders: The ladders of the run. A custom rung has the complete options of its task.
        custom_scale: The references of each custom rung.
        manifest: The description of the whole run, or None for a job from `score_policy`.
        jobs: The finished jobs.
        versions: The versions of Python and of the libraries that ran them.
    """

    protocol: BenchmarkProtocol
    ladders: list[Ladder]
    custom_scale: dict[str, References]
    manifest: RunManifest | None
    jobs: list[SavedJob]
    versions: dict[str, str]

    @classmethod
    def from_plan(
        cls, protocol: BenchmarkProtocol, ladders: Sequence[Ladder], plan: ComparisonPlan
    ) -> Self:
        """Describe a run, with those of its jobs that have finished.

        Args:
            protocol: The protocol.
            ladders: The ladders.
            plan: The jobs, with any outcomes.
        """
        versions = get_library_versions()
        identity: list[object] = [protocol.options, versions.get("bee-gym")]
        identity += map(_describe_ladder, ladders)
        jobs, number = [], 0
        for row in plan.rows:
            name = row.agent_spec if isinstance(row.agent_spec, str) else None
            identity.append([row.agent, name, row.env, row.settings, len(row.jobs)])
            for job_index, job in enumerate(row.jobs):
                number += 1
                if outcome := row.outcomes.get(job_index):
                    jobs.append(
                        SavedJob(
                            number, row.agent, row.env, job.training_seed, row.settings, outcome
                        )
                    )
        rows = [(row.agent, row.env, len(row.jobs)) for row in plan.rows]
        manifest = RunManifest(hash_identity(identity), list(plan.agent_specs), rows, plan.skipped)
        custom_scale = get_custom_scale(protocol, plan.evaluations)
        return cls(protocol, list(ladders), custom_scale, manifest, jobs, versions)

    @classmethod
    def from_path(cls, path: Path) -> Self:
        """Read the file at `path`, or raise ValueError if it is not a job file."""
        try:
            content = json.loads(gzip.decompress(path.read_bytes()))
            if (version := content["format"]) != _FORMAT_VERSION:
                raise ValueError(f"it has format {version}, expected {_FORMAT_VERSION}")
            return cls(
                BenchmarkProtocol(**content["protocol"]),
                [_parse_ladder(ladder) for ladder in content["ladders"]],
                {key: parse_references(value) for key, value in content["custom_scale"].items()},
                content["manifest"] and RunManifest(**content["manifest"]),
                [
                    SavedJob(**job | {"outcome": Outcome.from_dict(job["outcome"])})
                    for job in content["jobs"]
                ],
                content["versions"],
            )
        except (gzip.BadGzipFile, zlib.error, EOFError, ValueError, KeyError, TypeError) as error:
            raise ValueError(
                f"{path} is not a valid job file ({error}); remove it, or run its job again"
            ) from None

    def write(self, directory: Path, name: str) -> Path:
        """Write the file called `name` atomically, in the output `directory`. Return its path."""
        content = {
            "format": _FORMAT_VERSION,
            "protocol": self.protocol.options,
            "ladders": [_describe_ladder(ladder) for ladder in self.ladders],
            "custom_scale": {key: asdict(value) for key, value in self.custom_scale.items()},
            "manifest": self.manifest,
            "jobs": self.jobs,
            "versions": self.versions,
        }
        text, path = json.dumps(content, default=vars), get_job_file_path(directory, name)
        ResultStore(directory, ()).write_file(path, gzip.compress(text.encode(), compresslevel=1))
        return path


def get_custom_scale(
    protocol: BenchmarkProtocol, evaluations: Mapping[str, Evaluation]
) -> dict[str, References]:
    """Return the references of those `evaluations` that are not rungs of `protocol`."""
    return {
        env_id: evaluation.references
        for env_id, evaluation in evaluations.items()
        if evaluation.references and env_id not in protocol.rung_ids
    }


def get_job_file_path(directory: Path, name: str) -> Path:
    """Return the path of the job file called `name`, in the output `directory`."""
    return directory / JOB_DIRECTORY / f"{name}{JOB_FILE_SUFFIX}"


def hash_identity(identity: object) -> str:
    """Return a short hash of `identity`, which consists of JSON types."""
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:10]


def _describe_ladder(ladder: Ladder) -> str | dict[str, Any]:
    """Return the name of a built-in ladder, or else its definition without any code."""
    if ladder.name in LADDERS:
        return ladder.name
    rungs = []
    for env_id, rung in zip(ladder.ids, ladder.rungs, strict=True):
        env = EnvFactory(env_id)
        task_class = type(env.task)
        rungs.append(
            vars(rung)
            | {
                "task": f"{task_class.__module__}:{task_class.__qualname__}",
                "options": to_json_types(getattr(env.task, "options", {}) | dict(rung.options)),
            }
        )
    return vars(ladder) | {"rungs": rungs}


def _parse_ladder(description: str | dict[str, Any]) -> Ladder:
    if isinstance(description, str):
        return LADDERS[description]
    fields: dict[str, Any] = {"rungs": [Rung(**rung) for rung in description["rungs"]]}
    return Ladder(**description | fields)
