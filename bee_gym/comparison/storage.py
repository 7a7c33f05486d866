"""The output directory of a comparison, and the cache keys of the jobs that it holds."""

import contextlib
import functools
import hashlib
import importlib
import itertools
import json
import os
import platform
import re
import shutil
import subprocess
import uuid
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from importlib import metadata
from pathlib import Path

import filelock

from bee_gym.introspection import BUILTIN_PACKAGES

from .jobs import Outcome, Row, describe_env_options

RECORD_FILE = "record.json"
ARCHIVE_DIRECTORY = "earlier"
"""Receives the outputs of a different comparison, before they would be overwritten."""
FALLBACK_DIRECTORY = "newer"
"""Receives the new outputs, if the existing ones cannot be replaced."""

_STATE_DIRECTORY = ".bee-gym"
_VERSIONED_LIBRARIES = (
    "bee-gym",
    "gymnasium",
    "numpy",
    "scipy",
    "torch",
    "stable-baselines3",
    "sb3-contrib",
    "jax",
    "jaxlib",
    "optax",
)


class ResultStore:
    """A directory of outputs, trained policies and finished jobs.

    Writes are atomic, and a file that bee-gym did not write is never overwritten.

    Args:
        directory: The output directory, which need not exist.
        output_names: The names of the output files that this run will write.
    """

    def __init__(self, directory: Path, output_names: Iterable[str]) -> None:
        self.directory, self._output_names = directory, list(output_names)
        self._state_directory = directory / _STATE_DIRECTORY
        self._manifest_path = self._state_directory / "written.json"

    @contextlib.contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Exclude other runs. The operating system releases the lock if this process is killed."""
        self._check_outputs_unmodified()
        self._state_directory.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self._state_directory / "lock").acquire(timeout=0)
        except filelock.Timeout:
            raise OSError(
                f"another comparison is using the output directory {self.directory}; "
                "wait until it finishes, or change out"
            ) from None
        with lock:
            yield

    def load_outcome(self, row: Row, job_index: int) -> Outcome | None:
        """Return the saved outcome of a job.

        Args:
            row: The job's row.
            job_index: Its index in the row.

        Returns:
            The outcome, or None if it is absent or corrupt, its policy was deleted, or one of its
            transfer evaluations failed.
        """
        try:
            values = json.loads(self._get_job_path(row, job_index).read_bytes())["outcome"]
            outcome = Outcome.from_dict(values)
        except OSError, ValueError, TypeError, KeyError:
            return None
        has_policy = all((self.directory / name).is_file() for name in outcome.policy_files)
        return outcome if has_policy and not any(test.error for test in outcome.tests) else None

    def save_outcome(self, row: Row, job_index: int, policy_files: Mapping[str, bytes]) -> None:
        """Save the policy of a finished job, and then its outcome.

        Args:
            row: The job's row, which holds the outcome.
            job_index: Its index in the row.
            policy_files: The content of each file of the policy, by file name suffix.
        """
        self.save_policy(row, job_index, policy_files)
        job = {"env": row.env, "agent": row.agent, "outcome": asdict(row.outcomes[job_index])}
        self.write_file(self._get_job_path(row, job_index), json.dumps(job).encode())

    def save_policy(self, row: Row, job_index: int, policy_files: Mapping[str, bytes]) -> None:
        """Save the policy of a finished job, and add its paths to the outcome. It needs no lock.

        Args:
            row: The job's row, which holds the outcome.
            job_index: Its index in the row.
            policy_files: The content of each file of the policy, by file name suffix.
        """
        outcome = row.outcomes[job_index]
        words = re.findall(r"[A-Za-z0-9]+", f"{row.env[:40]} {row.agent[:40]} {job_index + 1}")
        stem = f"policies/{'-'.join(words)}-{_hash_bytes(b''.join(policy_files.values()))[:8]}"
        for suffix, content in policy_files.items():
            self.add_file(stem + suffix, content)
            outcome.policy_files.append(stem + suffix)

    def add_file(self, name: str, content: bytes) -> None:
        """Write `content` to the file `name`, which contains its hash, unless that file exists."""
        if not (self.directory / name).exists():
            self.write_file(self.directory / name, content)

    def write_outputs(self, contents: Mapping[str, bytes], comparison_id: str) -> Path:
        """Write the output files, after archiving those of a different comparison.

        Args:
            contents: The content of each file, by name.
            comparison_id: A hash of the comparison's options and results.

        Returns:
            The directory that holds the files. It is a new one under `FALLBACK_DIRECTORY` if an
            existing output is locked or was modified.
        """
        # The previous run may have been another command, with other file names.
        names_path = self._state_directory / "outputs.json"
        previous_names = json.loads(names_path.read_bytes()) if names_path.exists() else []
        paths = [self.directory / name for name in {*contents, *previous_names}]
        existing_paths = [path for path in paths if self._is_in_manifest(path)]
        try:
            self._check_outputs_unmodified()
            for path in existing_paths:
                path.open("r+b").close()  # Excel locks the files that it has open.
        except FileExistsError, PermissionError:
            fallback = self._create_numbered_directory(FALLBACK_DIRECTORY)
            for name, content in contents.items():
                self.write_file(fallback / name, content)
            return fallback
        manifest = self._read_manifest()
        existing_ids = {manifest[_hash_bytes(path.read_bytes())] for path in existing_paths}
        if existing_ids - {comparison_id}:
            archive = self._create_numbered_directory(ARCHIVE_DIRECTORY)
            for path in existing_paths:
                path.rename(archive / path.name)
        # The manifest is written first, so that a kill between writes leaves no unlisted output.
        manifest |= dict.fromkeys(map(_hash_bytes, contents.values()), comparison_id)
        self.write_file(self._manifest_path, json.dumps(manifest).encode())
        self.write_file(names_path, json.dumps(list(contents)).encode())
        for name, content in contents.items():
            self.write_file(self.directory / name, content)
        return self.directory

    def _create_numbered_directory(self, parent_name: str) -> Path:
        candidates = (self.directory / parent_name / str(index) for index in itertools.count(1))
        directory = next(path for path in candidates if not path.exists())
        directory.mkdir(parents=True)
        return directory

    def _check_outputs_unmodified(self) -> None:
        for path in (self.directory / name for name in self._output_names):
            if os.path.lexists(path) and not self._is_in_manifest(path):
                raise FileExistsError(
                    f"{path} was not written by a comparison, or has been modified; "
                    "move the file, or change out"
                )

    def _is_in_manifest(self, path: Path) -> bool:
        return path.is_file() and _hash_bytes(path.read_bytes()) in self._read_manifest()

    def _read_manifest(self) -> dict[str, str]:
        """Return the comparison id for the hash of each output that was ever written here."""
        path = self._manifest_path
        return dict(json.loads(path.read_bytes())) if path.exists() else {}

    def _get_job_path(self, row: Row, job_index: int) -> Path:
        return self._state_directory / "jobs" / f"{_compute_cache_key(row, job_index)}.json"

    def write_file(self, path: Path, content: bytes) -> None:
        """Replace `path` with `content` atomically, even if other processes share the directory."""
        path.parent.mkdir(parents=True, exist_ok=True)
        self._state_directory.mkdir(parents=True, exist_ok=True)
        temporary_path = self._state_directory / f"unfinished-{uuid.uuid4().hex}"
        try:
            with temporary_path.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)


def get_library_versions() -> dict[str, str]:
    """Return the versions of Python and of the installed libraries that can affect a result."""
    versions = {"python": platform.python_version()}
    for library in _VERSIONED_LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions


def describe_jax_devices() -> list[str]:
    """Return what selects JAX's device, whose rounding affects training, without starting JAX."""
    plugins = sorted(plugin.name for plugin in metadata.entry_points(group="jax_plugins"))
    description = [platform.machine(), os.environ.get("JAX_PLATFORMS", ""), *plugins]
    if plugins and (program := shutil.which("nvidia-smi")):
        query = [program, "--query-gpu=name", "--format=csv,noheader"]
        gpu_names = subprocess.run(query, capture_output=True, text=True).stdout
        description += [os.environ.get("CUDA_VISIBLE_DEVICES", "all"), gpu_names]
    return description


def _compute_cache_key(row: Row, job_index: int) -> str:
    """Hash a job's options and seeds, with the source code if it is built in, or else its labels.

    Saved jobs are named by this key, so the hashed tuple is a stored format.
    """
    job = row.jobs[job_index]
    if row.is_fully_builtin:
        code_identity = [_hash_builtin_code()]
    else:
        code_identity = [row.agent, row.env, *job.evaluation.test_on]
    evaluations = [
        (
            evaluation.env.name,
            describe_env_options(evaluation.env),
            evaluation.env.episode_length,
            evaluation.episodes,
            evaluation.seed,
        )
        for evaluation in job.evaluation.all_evaluations
    ]
    agent_name = row.agent_spec if isinstance(row.agent_spec, str) else None
    key = code_identity, agent_name, row.settings, evaluations, job.budget, job.training_seed
    return _hash_bytes(ascii(key).encode())[:24]


@functools.cache
def _hash_builtin_code() -> str:
    digest = hashlib.sha256(repr((get_library_versions(), describe_jax_devices())).encode())
    for package in BUILTIN_PACKAGES:
        for path in sorted(Path(importlib.import_module(package).__path__[0]).rglob("*")):
            if path.suffix in (".py", ".toml"):
                digest.update(path.read_bytes())
    return digest.hexdigest()


def _hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
