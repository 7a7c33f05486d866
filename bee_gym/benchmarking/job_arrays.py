"""A benchmark as numbered jobs, which a scheduler such as Slurm runs as separate processes."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from bee_gym.comparison.api import ExecutionOptions
from bee_gym.comparison.dispatch import Dispatcher
from bee_gym.comparison.jobs import Outcome
from bee_gym.comparison.plan import ComparisonPlan, make_plan
from bee_gym.comparison.storage import ResultStore
from bee_gym.execution.progress import ProgressDisplay
from bee_gym.options import make_integer_validator, validate_bool
from bee_gym.registry import Ladder

from .api import LadderSelection, select_default_agent
from .job_files import JobFile, get_job_file_path
from .protocol import BenchmarkProtocol, make_protocol


class ArrayJob(NamedTuple):
    """One job of a benchmark: an agent on a rung, with one training seed.

    Attributes:
        number: The argument of `run_array_job` and `--job`. The first job is 1.
        agent: The agent's label.
        env_id: The rung's id.
        training_seed: The training seed, or None if the agent is not a trainer.
    """

    number: int
    agent: str
    env_id: str
    training_seed: int | None

    def __str__(self) -> str:
        seed = "" if self.training_seed is None else f", training seed {self.training_seed}"
        return f"job {self.number} ({self.agent} on {self.env_id}{seed})"


def list_jobs(
    agents: object = None, ladders: LadderSelection = None, **options: Any
) -> list[ArrayJob]:
    """List the jobs that `benchmark` would run, without running any.

    Args:
        agents: The agents, as in `benchmark`.
        ladders: The ladders, as in `benchmark`.
        **options: Any of `version`, `quick`, `steps`, `training_seeds`, `episodes` and `seed`, as
            in `benchmark`.
    """
    protocol = make_protocol(**options)
    with _open_plan(agents, protocol, protocol.select_ladders(ladders), ExecutionOptions()) as (
        plan,
        _,
    ):
        jobs = ((row, job) for row in plan.rows for job in row.jobs)
        return [
            ArrayJob(number, row.agent, row.env, job.training_seed)
            for number, (row, job) in enumerate(jobs, start=1)
        ]


def run_array_job(
    number: int,
    agents: object = None,
    ladders: LadderSelection = None,
    *,
    out: str | os.PathLike[str],
    resume: bool = False,
    timeout: float | None = None,
    progress: bool = False,
    **options: Any,
) -> Path:
    """Run one of the jobs of `list_jobs`, and save it for `merge_jobs`.

    Any number of jobs may write to one directory at once. Running a job again replaces its file.

    Args:
        number: The job's number, from 1.
        agents: The agents of the whole benchmark, as in `list_jobs`.
        ladders: The ladders of the whole benchmark, as in `list_jobs`.
        out: The output directory. The job's file is in `jobs`, and its policy in `policies`.
        resume: Whether to skip the job if `out` shows that it has succeeded.
        timeout: The seconds after which the job fails.
        progress: Whether to show a progress bar.
        **options: The protocol's options, as in `list_jobs`.

    Returns:
        The path of the job's file.

    Raises:
        ChildProcessError: If the job failed. Its file is written first, so that a merge reports
            the failure as `benchmark` would.
    """
    protocol, directory = make_protocol(**options), Path(out).expanduser().absolute()
    selected_ladders = protocol.select_ladders(ladders)
    execution = ExecutionOptions(out, timeout, progress=progress, resume=resume)
    with _open_plan(agents, protocol, selected_ladders, execution) as (plan, dispatcher):
        indices = [(row, index) for row in plan.rows for index in range(len(row.jobs))]
        number = make_integer_validator(1, len(indices))("the job number", number)
        row, job_index = indices[number - 1]
        manifest = JobFile.from_plan(protocol, selected_ladders, plan).manifest
        assert manifest
        name = f"job-{number}-{manifest.run_id}"
        path = get_job_file_path(directory, name)
        if resume and _has_succeeded(path):
            return path
        path.parent.mkdir(parents=True, exist_ok=True)  # An invalid `out` fails before training.
        job = row.jobs[job_index]
        ((_, _, result),) = dispatcher.run_pending_jobs(
            [replace(row, jobs=[job], outcomes={})], True
        )
    row.outcomes[job_index], policy_files = result
    ResultStore(directory, ()).save_policy(row, job_index, policy_files)
    JobFile.from_plan(protocol, selected_ladders, plan).write(directory, name)
    if error := _find_error(row.outcomes[job_index]):
        raise ChildProcessError(
            f"{ArrayJob(number, row.agent, row.env, job.training_seed)} failed: {error}"
        )
    return path


@contextlib.contextmanager
def _open_plan(
    agents: object, protocol: BenchmarkProtocol, ladders: list[Ladder], options: ExecutionOptions
) -> Iterator[tuple[ComparisonPlan, Dispatcher]]:
    display = ProgressDisplay(validate_bool("progress", options.progress))
    with options.create_dispatcher(display) as dispatcher:
        plan = make_plan(
            select_default_agent() if agents is None else agents,
            protocol.make_rung_evaluations(ladders),
            protocol.to_comparison_protocol(),
            dispatcher,
        )
        for row in plan.rows:  # An agent that did not load has an unknown number of jobs.
            if row.outcomes:
                raise ValueError(f"{row.agent}: {row.outcomes[0].error}")
        yield plan, dispatcher


def _find_error(outcome: Outcome) -> str:
    return next((item.error for item in (outcome, *outcome.tests) if item.error), "")


def _has_succeeded(path: Path) -> bool:
    try:
        return not _find_error(JobFile.from_path(path).jobs[0].outcome)
    except FileNotFoundError, ValueError:
        return False
