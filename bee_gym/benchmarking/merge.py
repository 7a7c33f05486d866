"""`merge_jobs`, which checks the job files of separate processes and scores them as one run."""

import contextlib
import itertools
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from bee_gym.comparison.api import summarize_outcomes
from bee_gym.comparison.jobs import Evaluation, Job, Row
from bee_gym.comparison.plan import ComparisonPlan
from bee_gym.comparison.storage import ResultStore
from bee_gym.execution.progress import ProgressDisplay
from bee_gym.options import raise_invalid_value
from bee_gym.registry import Ladder

from .job_arrays import ArrayJob
from .job_files import JOB_DIRECTORY, JOB_FILE_SUFFIX, JobFile, SavedJob
from .outputs import Benchmark
from .protocol import BenchmarkProtocol, format_rungs, load_protocols
from .summary import OUTPUT_NAMES, summarize_benchmark

type _PathLike = str | os.PathLike[str]
type _JobFiles = Mapping[Path, JobFile]

_MAX_NAMED_JOBS = 5


def merge_jobs(
    directories: _PathLike | Iterable[_PathLike], out: _PathLike | None = None
) -> Benchmark:
    """Score the saved jobs of `run_array_job`, `score_policy` and `benchmark` together.

    The files hold the protocol and the ladders, so no agent or task is loaded. Different runs may
    be merged if they have the same protocol, and no agent's label occurs in two of them on the same
    ladder. Their numbers of training seeds may differ.

    Args:
        directories: One or more directories that were given as `out`.
        out: The directory for the tables, figures and report, or None to write no files.

    Returns:
        The scores, which equal those of one `benchmark` call with the same jobs.

    Raises:
        ValueError: If a job is missing, occurs twice, or is foreign: from another protocol, or from
            a run that conflicts with the others. The message names it.
    """
    files = _read_job_files(directories)
    protocol = _check_protocols(files)
    ladders = protocol.sort_ladders(_collect_ladders(files))
    runs = _group_by_run(files)
    _check_overlaps(runs, ladders)
    for run_files in runs:
        _check_complete(run_files, runs[0])
    custom_scale = {
        key: value for file in files.values() for key, value in file.custom_scale.items()
    }
    evaluations = protocol.make_rung_evaluations(ladders, custom_scale)
    plan = _make_merged_plan(files, protocol, evaluations)
    seed_counts = [len(row.jobs) for row in plan.rows if row.budget]
    protocol = protocol.replace(training_seeds=min(seed_counts, default=protocol.training_seeds))
    plan.protocol = protocol.to_comparison_protocol()
    plan.notes += _make_seed_notes(plan.rows, protocol, ladders)
    versions = next(iter(files.values())).versions
    if paths := [path for path, file in files.items() if file.versions != versions]:
        plan.notes.append(f"{paths[0].name} ran with other library versions than the record lists.")

    directory = None if out is None else Path(out).expanduser().absolute()
    sources = {
        "envs": {env_id: {"name": env_id} for env_id in evaluations},
        "agents": {label: {"pickle": None} for label in plan.agent_specs},
    }
    store = ResultStore(directory, OUTPUT_NAMES) if directory else None
    with store.acquire_lock() if store else contextlib.nullcontext():
        comparison = summarize_outcomes(plan, sources, directory, 0, ProgressDisplay(False))
        comparison.record["versions"] = versions
        return summarize_benchmark(protocol, ladders, evaluations, comparison)


def _read_job_files(directories: _PathLike | Iterable[_PathLike]) -> dict[Path, JobFile]:
    items = [directories] if isinstance(directories, str | os.PathLike) else list(directories)
    if not items:
        raise_invalid_value("directories", "one or more directories", items)
    files: dict[Path, JobFile] = {}
    for directory in (Path(item).expanduser() for item in items):
        paths = sorted((directory / JOB_DIRECTORY).glob(f"[!.]*{JOB_FILE_SUFFIX}"))
        if not paths:
            raise ValueError(
                f"{directory} contains no {JOB_DIRECTORY}/*{JOB_FILE_SUFFIX}; expected the output "
                "directory of --job, score_policy or benchmark"
            )
        if paths[0] in files:
            raise ValueError(f"directories contains {directory} twice, so its jobs are repeated")
        files |= {path: JobFile.from_path(path) for path in paths}
    return files


def _describe_job(job: SavedJob) -> str:
    if job.number is None:
        return f"{job.agent} on {job.env_id}, training seed {job.training_seed}"
    return str(ArrayJob(job.number, job.agent, job.env_id, job.training_seed))


def _describe_file(path: Path, file: JobFile) -> str:
    others = f" and {len(file.jobs) - 1} more" if len(file.jobs) > 1 else ""
    return f"{_describe_job(file.jobs[0])}{others} in {path}"


def _check_protocols(files: _JobFiles) -> BenchmarkProtocol:
    """Return the protocol of most jobs, or raise ValueError if any file has another."""
    protocols = {path: file.protocol.replace(training_seeds=1) for path, file in files.items()}
    job_counts = Counter[BenchmarkProtocol]()
    for path, protocol in protocols.items():
        job_counts[protocol] += len(files[path].jobs)
    ((expected, _),) = job_counts.most_common(1)
    for path, protocol in protocols.items():
        if names := [
            key for key, value in protocol.options.items() if value != expected.options[key]
        ]:
            actual_text, expected_text = (
                ", ".join(f"{name}={item.options[name]}" for name in names)
                for item in (protocol, expected)
            )
            raise ValueError(
                f"{_describe_file(path, files[path])} is foreign: its protocol has {actual_text}, "
                f"and the other jobs have {expected_text}; remove it, or merge it separately"
            )
    return next(iter(files.values())).protocol


def _collect_ladders(files: _JobFiles) -> Iterable[Ladder]:
    ladders: dict[str, Ladder] = {}
    for path, file in files.items():
        for ladder in file.ladders:
            if ladders.setdefault(ladder.name, ladder) != ladder:
                raise ValueError(
                    f"{_describe_file(path, file)} is foreign: its custom ladder {ladder.name!r} "
                    "differs from that of the other jobs; remove it, or merge it separately"
                )
    return ladders.values()


def _group_by_run(files: _JobFiles) -> list[dict[Path, JobFile]]:
    """Return the files of each run, with the most jobs first. `score_policy` counts as one run."""
    runs: dict[str | None, dict[Path, JobFile]] = {}
    for path, file in files.items():
        runs.setdefault(file.manifest.run_id if file.manifest else None, {})[path] = file
    return sorted(runs.values(), key=lambda run: -sum(len(file.jobs) for file in run.values()))


def _check_overlaps(runs: Sequence[_JobFiles], ladders: Sequence[Ladder]) -> None:
    """Raise ValueError if a job occurs twice, or two runs have one agent on the same ladder."""
    ladder_names = {env_id: ladder.name for ladder in ladders for env_id in ladder.ids}
    owners: dict[tuple[str, str], tuple[int, Path]] = {}
    for run_index, files in enumerate(runs):
        paths_by_job: dict[tuple[str, str, int | None], Path] = {}
        for path, job in ((path, job) for path, file in files.items() for job in file.jobs):
            ladder_name = ladder_names[job.env_id]
            owner_index, owner_path = owners.setdefault((job.agent, ladder_name), (run_index, path))
            if owner_index != run_index:
                raise ValueError(
                    f"{_describe_job(job)} in {path} is foreign: {owner_path} has that agent on "
                    f"{ladder_name} from a run with other agents, settings, ladders or seeds; "
                    "remove it, or give its agent another label"
                )
            first_path = paths_by_job.setdefault((job.agent, job.env_id, job.training_seed), path)
            if first_path != path:
                raise ValueError(
                    f"{_describe_job(job)} is repeated: it is in both {first_path} and {path}; "
                    "remove one of them"
                )


def _check_complete(files: _JobFiles, largest_run: _JobFiles) -> None:
    """Raise ValueError if `files`, which are from one run, lack any job of its manifest."""
    path, first_file = next(iter(files.items()))
    if not (manifest := first_file.manifest):
        return
    numbers = {job.number for file in files.values() for job in file.jobs}
    pairs = [(agent, env_id) for agent, env_id, count in manifest.rows for _ in range(count)]
    missing = [
        ArrayJob(number, agent, env_id, None)
        for number, (agent, env_id) in enumerate(pairs, start=1)
        if number not in numbers
    ]
    if not missing:
        return
    names = ", ".join(map(str, missing[:_MAX_NAMED_JOBS])) + ", ..." * (
        len(missing) > _MAX_NAMED_JOBS
    )
    verb = "is" if len(missing) == 1 else "are"
    message = (
        f"{len(missing)} of {len(pairs)} jobs {verb} missing: {names}; "
        f"run --job N for N in {_format_ranges([job.number for job in missing])}"
    )
    if files is not largest_run:
        message = (
            f"{_describe_file(path, first_file)} is foreign: it is from another run, which is "
            f"incomplete; remove it, or complete that run, of which {message}"
        )
    raise ValueError(message)


def _format_ranges(numbers: Sequence[int]) -> str:
    """Format ascending `numbers` as Slurm's `--array` takes them, such as 2,5-7."""
    ranges = []
    for _, group in itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        first, *others = (number for _, number in group)
        ranges.append(f"{first}-{others[-1]}" if others else str(first))
    return ",".join(ranges)


def _make_merged_plan(
    files: _JobFiles, protocol: BenchmarkProtocol, evaluations: Mapping[str, Evaluation]
) -> ComparisonPlan:
    """Return finished rows, with the agents, rungs and seeds in the order that one run has."""
    plan = ComparisonPlan(protocol.to_comparison_protocol(), evaluations, {}, [], [])
    jobs_by_row: dict[tuple[str, str], list[SavedJob]] = {}
    for file in files.values():
        labels = file.manifest.agents if file.manifest else [file.jobs[0].agent]
        plan.agent_specs |= dict.fromkeys(labels)
        for agent, reasons in file.manifest.skipped.items() if file.manifest else ():
            plan.skipped.setdefault(agent, {}).update(reasons)
        for job in file.jobs:
            jobs_by_row.setdefault((job.env_id, job.agent), []).append(job)
    for env_id, agent in itertools.product(evaluations, plan.agent_specs):
        if not (saved_jobs := jobs_by_row.get((env_id, agent))):
            continue
        saved_jobs.sort(key=lambda job: job.number or job.training_seed or 0)
        budget = None if saved_jobs[0].training_seed is None else protocol.steps
        jobs = [Job(None, evaluations[env_id], budget, job.training_seed) for job in saved_jobs]
        outcomes = {index: job.outcome for index, job in enumerate(saved_jobs)}
        plan.rows.append(Row(env_id, agent, None, jobs, saved_jobs[0].settings, outcomes))
    return plan


def _make_seed_notes(
    rows: Sequence[Row], protocol: BenchmarkProtocol, ladders: Sequence[Ladder]
) -> Iterator[str]:
    """Report the rows with too few seeds. Crashed runs may be missing there, which is a bias."""
    named_protocols = (
        named
        for named in load_protocols(protocol.version).values()
        if protocol.replace(training_seeds=named.training_seeds) == named
    )
    min_count = next((named.training_seeds for named in named_protocols), 1)
    for agent in dict.fromkeys(row.agent for row in rows):
        counts = {row.env: len(row.jobs) for row in rows if row.agent == agent and row.budget}
        max_count = max(counts.values(), default=0)
        if env_ids := [env_id for env_id, count in counts.items() if count < min_count]:
            yield (
                f"{agent} has fewer than the protocol's {min_count} training seeds on "
                f"{format_rungs(env_ids, ladders)}, so the protocol is custom and has no baselines."
            )
        elif env_ids := [env_id for env_id, count in counts.items() if count < max_count]:
            yield (
                f"{agent} has {max_count} training seeds on some rungs, but fewer on "
                f"{format_rungs(env_ids, ladders)}: check that no failed run was left out."
            )
