"""`compare` and `repeat`, and the pipeline from plan to output files that benchmarks share."""

import contextlib
import hashlib
import json
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

lazy import matplotlib.pyplot as plt
lazy from matplotlib.figure import Figure

from bee_gym.ceilings import References, references
from bee_gym.execution.executor import resolve_worker_count
from bee_gym.execution.migration import StoredObject
from bee_gym.execution.progress import ProgressDisplay
from bee_gym.options import positive, raise_invalid_value, validate_bool
from bee_gym.output.spreadsheets import to_csv_bytes
from bee_gym.registry import is_registered

from .dispatch import Dispatcher
from .jobs import Evaluation
from .plan import ComparisonPlan, ComparisonProtocol, make_evaluations, make_plan
from .record import make_record, read_record, read_sources, serialize_sources
from .results import (
    ComparisonResults,
    make_curves_table,
    make_differences_table,
    make_result_notes,
    make_results_table,
)
from .storage import RECORD_FILE, ResultStore
lazy from . import figures, report


class Comparison(ComparisonResults):
    """The returns of several agents on the same episodes. Printing it shows a table.

    Attributes:
        table: A row for each environment and agent, as in `results.csv`.
        differences: The paired difference of each pair of agents, as in `differences.csv`.
        curves: The return on held-out episodes during each training run, as in `curves.csv`.
        references: The chance level and the ceilings of each environment that has them, by label.
        notes: Messages about skipped agents, failures and caveats.
        record: The versions, options and seeds, as in `record.json`.
        rows: The jobs and outcomes of each row of `table`.
        skipped: The reason for each incompatible pair, by agent label and environment label.
        out: The directory that holds the output files, or None.
        reused_job_count: The number of jobs that were loaded from an earlier run.
    """

    def plot(self) -> Figure:
        """Plot each environment's mean returns, and its reward within an episode."""
        return figures.plot_overview(self, partial(plt.figure, FigureClass=figures.NotebookFigure))

    def to_html(self) -> str:
        """Return the report as a self-contained HTML page."""
        return report.render_comparison_page(self)

    def __repr__(self) -> str:
        return report.format_comparison(self)


COMMON_OUTPUTS: dict[str, Callable[[Comparison], bytes]] = {
    "results.csv": lambda comparison: to_csv_bytes(comparison.table),
    "differences.csv": lambda comparison: to_csv_bytes(comparison.differences),
    "curves.csv": lambda comparison: to_csv_bytes(comparison.curves),
    RECORD_FILE: lambda comparison: json.dumps(comparison.record, indent=2).encode(),
}
"""The encoder of each file that both comparisons and benchmarks write, by file name."""

_OUTPUTS: dict[str, Callable[[Comparison], bytes]] = {
    "report.html": lambda comparison: comparison.to_html().encode(errors="backslashreplace"),
    "figure.png": lambda comparison: figures.encode_png(figures.plot_overview(comparison)),
    **COMMON_OUTPUTS,
}


@dataclass(frozen=True)
class ExecutionOptions:
    """The options that select where jobs run and are saved. None of them affects a result.

    Attributes:
        out: The output directory, or None to write no files.
        timeout: The seconds after which a job fails, or None.
        jobs: The number of worker processes, or -1 for one per core.
        cluster: The address of a Dask scheduler, or None.
        progress: Whether to show progress bars.
        resume: Whether to reuse saved jobs that involve users' code.
        use_cache: Whether to reuse any saved job.
    """

    out: str | os.PathLike[str] | None = None
    timeout: float | None = None
    jobs: int = 1
    cluster: str | None = None
    progress: bool = False
    resume: bool = False
    use_cache: bool = True

    def create_dispatcher(self, display: ProgressDisplay) -> Dispatcher:
        """Validate the options, and return a dispatcher that shows its jobs on `display`."""
        worker_count, timeout = resolve_worker_count(self.jobs), self.timeout
        if timeout not in (None, math.inf):
            timeout = positive("timeout", timeout)
        if not isinstance(self.cluster, str | None):
            raise_invalid_value("cluster", "the address of a Dask scheduler", self.cluster)
        if validate_bool("resume", self.resume) and self.out is None:
            raise ValueError(
                "resume=True requires out, the directory of the saved jobs; got out=None"
            )
        return Dispatcher(worker_count, timeout, self.cluster, display)


def compare(
    agents: object = None,
    envs: object = None,
    *,
    test_on: object = None,
    episodes: int = 1000,
    seed: int = 0,
    training_seeds: int = 3,
    steps: int | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    timeout: float | None = None,
    jobs: int = 1,
    cluster: str | None = None,
    progress: bool = False,
) -> Comparison:
    """Evaluate agents on the same episodes of each environment that they are compatible with.

    Args:
        agents: One agent, a list, or a dict by label. An agent is anything that `run` accepts, a
            name such as `"file.py:Name"` or `"model.zip"`, or a trainer: an object whose
            `train(env_factory, steps, seed)` returns a policy. The default is a random agent,
            each task's built-in agent and PPO.
        envs: One environment, a list, or a dict by label. Each is an id or a function that creates
            an environment. The default is TwoFlowerBandit, ContextSwitch and PeaksForage.
        test_on: Other environments on which to evaluate, without further training, the policies
            for the single environment in `envs`.
        episodes: The number of evaluation episodes for each policy.
        seed: Determines the episodes and the training seeds.
        training_seeds: The number of training runs of each trainer.
        steps: The budget of each training run. The default is the trainer's.
        env_kwargs: Options for every environment.
        out: The directory for the tables, figure, report and record, and for each job as it
            finishes. A later call reuses the jobs of built-in agents on built-in tasks.
        resume: Whether to also reuse the jobs that involve your code or files.
        timeout: The seconds after which a job fails. A job that raises also fails; see
            `Comparison.failed`.
        jobs: The number of worker processes, or -1 for one per core.
        cluster: The address of a Dask scheduler on which to run the jobs.
        progress: Whether to show progress bars.

    Returns:
        The returns, scores and paired differences.

    Raises:
        ValueError: If an argument is invalid. No job has started by then.
    """
    protocol = ComparisonProtocol(episodes, seed, training_seeds, steps)
    first_agent = agents[0] if isinstance(agents, list | tuple) and agents else agents
    if isinstance(first_agent, str) and is_registered(first_agent):
        raise ValueError(
            f"agents contains the environment id {first_agent!r}; "
            "compare takes agents first, then envs"
        )
    evaluations = make_evaluations(envs, test_on, env_kwargs, protocol)
    options = ExecutionOptions(out, timeout, jobs, cluster, progress, resume)
    return _run_and_write_outputs(agents, evaluations, protocol, options)


def repeat(record: str | os.PathLike[str], **options: Any) -> Comparison:
    """Rerun a comparison from its record, without reusing any job.

    A record names code to run and may refer to pickles, so repeat only records that you trust.

    Args:
        record: The path of a `record.json`, or of its directory.
        **options: Any of `out`, `timeout`, `jobs`, `cluster` and `progress`, as in `compare`.

    Returns:
        The new comparison. Its last note states whether the mean returns equal the record's.
    """
    path = Path(record).expanduser().absolute()
    path = path / RECORD_FILE if path.is_dir() else path
    original = read_record(path)
    if options.get("out") is not None:
        options["out"] = Path(options["out"]).expanduser().absolute()
    option_names = ComparisonProtocol.get_declared_options()
    protocol = ComparisonProtocol(**{name: original[name] for name in option_names})

    def load_envs(group: str) -> dict[str, object]:
        return {
            label: env.load() if isinstance(env, StoredObject) else env
            for label, env in read_sources(original, group, path).items()
        }

    with contextlib.chdir(original["folder"] if Path(original["folder"]).is_dir() else "."):
        envs, test_envs = load_envs("envs"), load_envs("test_on")
        comparison = _run_and_write_outputs(
            read_sources(original, "agents", path),
            make_evaluations(envs, test_envs or None, None, protocol),
            protocol,
            ExecutionOptions(**options, use_cache=False),
        )
    means = {(row["env"], row["agent"]): row["mean_return"] for row in comparison.record["rows"]}
    mismatches = [
        f"{row['agent']} on {row['env']}"
        for row in original["rows"]
        if not _is_same_mean(row["mean_return"], means.get((row["env"], row["agent"])))
    ]
    comparison.notes.append(
        f"These differ from the record, so code or versions have changed: {'; '.join(mismatches)}."
        if mismatches
        else "Every mean return equals the record's."
    )
    return comparison


def _is_same_mean(expected: float | None, actual: float | None) -> bool:
    if expected is None or actual is None:
        return expected == actual
    return math.isclose(expected, actual)


def _run_and_write_outputs(
    agents: object,
    evaluations: Mapping[str, Evaluation],
    protocol: ComparisonProtocol,
    options: ExecutionOptions,
) -> Comparison:
    with run_comparison(agents, evaluations, protocol, options, _OUTPUTS) as comparison:
        for agent, reasons in comparison.skipped.items():
            comparison.notes.append(f"Skipped {agent} on {', '.join(reasons)}: it is incompatible.")
        comparison.notes += make_result_notes(
            comparison.rows, comparison.table, comparison.references
        )
        if comparison.out:
            contents = {name: encode(comparison) for name, encode in _OUTPUTS.items()}
            publish_outputs(comparison, contents)
    return comparison


@contextlib.contextmanager
def run_comparison(
    agents: object,
    evaluations: Mapping[str, Evaluation],
    protocol: ComparisonProtocol,
    options: ExecutionOptions,
    output_names: Iterable[str],
) -> Iterator[Comparison]:
    """Run every job, and hold the lock on the output directory until the `with` block ends.

    Args:
        agents: The agents, as `compare` accepts them.
        evaluations: The evaluation of each environment, by label.
        protocol: The training seeds and budget.
        options: Where the jobs run and are saved.
        output_names: The files that the caller will pass to `publish_outputs`.

    Yields:
        The results, without the notes on skipped and failed rows.
    """
    display = ProgressDisplay(validate_bool("progress", options.progress))
    directory = None if options.out is None else Path(options.out).expanduser().absolute()
    store = ResultStore(directory, output_names) if directory else None
    with contextlib.ExitStack() as stack:
        dispatcher = options.create_dispatcher(display)
        plan = make_plan(agents, evaluations, protocol, stack.enter_context(dispatcher))
        sources, pickles = serialize_sources(plan)
        reused_count = 0
        if store:
            stack.enter_context(store.acquire_lock())
            if options.use_cache:
                reused_count = restore_outcomes(plan, store, options.resume, display)
        run_remaining_jobs(plan, dispatcher, store, display)
        if store:
            for name, content in pickles.items():
                store.add_file(name, content)
        yield summarize_outcomes(plan, sources, directory, reused_count, display)


def publish_outputs(comparison: Comparison, contents: Mapping[str, bytes]) -> None:
    """Write the output files. If they go to a subdirectory, update `out` and add a note.

    Args:
        comparison: A comparison whose `out` is not None.
        contents: The content of each file, by name.
    """
    assert comparison.out
    store = ResultStore(comparison.out, contents)
    keys = "rows", *ComparisonProtocol.get_declared_options()
    identity = json.dumps([comparison.record.get(key) for key in keys]).encode()
    comparison.out = store.write_outputs(contents, hashlib.sha256(identity).hexdigest())
    if comparison.out != store.directory:
        comparison.notes.append(
            f"A file in {store.directory} is open in another program, or was modified during the "
            f"run, so the new files are in {comparison.out}."
        )


def restore_outcomes(
    plan: ComparisonPlan, store: ResultStore, resume: bool, display: ProgressDisplay
) -> int:
    """Add the reusable saved outcomes to the rows of `plan`, and return their number.

    Args:
        plan: The jobs.
        store: Holds the saved outcomes.
        resume: Whether to reuse jobs that involve users' code.
        display: Receives a note if such jobs run again.
    """
    reused_count = skipped_count = 0
    for row in plan.rows:
        for job_index in range(len(row.jobs)):
            if job_index in row.outcomes or not (outcome := store.load_outcome(row, job_index)):
                continue
            if resume or row.is_fully_builtin:
                row.outcomes[job_index] = outcome
                reused_count += 1
            else:
                skipped_count += 1
    if skipped_count:
        note = (
            "Saved jobs that involve your code or files run again, since those may have changed: "
            f"--resume (resume=True) would have reused {skipped_count}."
        )
        display.log_message(note)
        plan.notes.append(note)
    return reused_count


def run_remaining_jobs(
    plan: ComparisonPlan,
    dispatcher: Dispatcher,
    store: ResultStore | None,
    display: ProgressDisplay,
    save_policies: bool = True,
) -> None:
    """Run the jobs that have no outcome, and add their outcomes to the rows of `plan`.

    Args:
        plan: The jobs.
        dispatcher: Runs them.
        store: Receives each job that succeeds, as it finishes, or None.
        display: Shows the overall progress.
        save_policies: Whether `store` also receives the trained policies.
    """
    finished_count = sum(len(row.outcomes) for row in plan.rows)
    with display.show_bar("all jobs", sum(len(row.jobs) for row in plan.rows)) as on_progress:
        on_progress(finished_count)
        results = dispatcher.run_pending_jobs(plan.rows, save_policies and store is not None)
        for row, job_index, (outcome, policy_files) in results:
            row.outcomes[job_index] = outcome
            if store and not outcome.error:
                store.save_outcome(row, job_index, policy_files)
            finished_count += 1
            on_progress(finished_count)


def summarize_outcomes(
    plan: ComparisonPlan,
    sources: Mapping[str, object],
    directory: Path | None,
    reused_count: int,
    display: ProgressDisplay,
) -> Comparison:
    """Compute the tables and the record of a finished plan.

    Args:
        plan: The jobs, all of which have outcomes.
        sources: The first result of `serialize_sources`.
        directory: The output directory, or None.
        reused_count: The number of jobs that were loaded from an earlier run.
        display: Shows the computation of any references that the evaluations lack.
    """
    transfer_rows = [transfer for row in plan.rows for transfer in row.make_transfer_rows()]
    rows = [*plan.rows, *transfer_rows]
    evaluations = {row.env: row.evaluation for row in rows}
    rows.sort(key=lambda row: list(evaluations).index(row.env))
    references_by_env: dict[str, References] = {}
    notes = list(plan.notes)
    for label, evaluation in evaluations.items():
        if evaluation.references:
            references_by_env[label] = evaluation.references
            continue
        try:
            with display.show_activity(f"computing the references of {label}"):
                references_by_env[label] = references(evaluation.env)
        except (ValueError, MemoryError) as error:
            notes.append(f"{label} has no scores, since {error}.")
    differences = make_differences_table(rows)
    table = make_results_table(rows, references_by_env, differences)
    return Comparison(
        table=table,
        differences=differences,
        curves=make_curves_table(rows, table),
        references=references_by_env,
        notes=notes,
        record=make_record(plan.protocol, rows, sources, table.mean_return),
        rows=rows,
        skipped=plan.skipped,
        out=directory,
        reused_job_count=reused_count,
    )
