"""The commands that rank several agents: `compare`, `benchmark` and `compete`."""

import contextlib
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from bee_gym.registry import LADDERS
lazy from bee_gym import benchmarking, comparison
lazy from bee_gym.benchmarking.report import format_benchmark
lazy from bee_gym.comparison import Comparison
lazy from bee_gym.comparison.jobs import loads_user_code
lazy from bee_gym.comparison.report import format_comparison
lazy from bee_gym.competition import compete
lazy from bee_gym.execution.executor import resolve_worker_count

from .arguments import (
    DEFAULT_OUTPUT_DIRECTORY,
    AgentNames,
    ClusterAddress,
    EnvOptions,
    EpisodeCount,
    OutputDirectory,
    Resume,
    Seed,
    Timeout,
    TrainingSteps,
    WorkerCount,
    parse_option_assignments,
    print_escaped,
    split_comma_lists,
)

_DEFAULT_BENCHMARK_DIRECTORY = Path(DEFAULT_OUTPUT_DIRECTORY, "benchmark")
_MAX_DEFAULT_WORKERS = 8  # Each takes about 0.5 GB with JAX or PyTorch.
_RECORDED_PARAMETERS = (
    "envs",
    "agents",
    "test_on",
    "env_option",
    "episodes",
    "seed",
    "training_seeds",
    "steps",
)


def handle_compare_command(
    context: typer.Context,
    envs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ENV]...", help="Ids, or ID(option=value). By default, the core."),
    ] = None,
    agents: AgentNames = None,
    test_on: Annotated[
        list[str] | None,
        typer.Option(metavar="ENV,ENV", help="Also score the policies of the one ENV on these."),
    ] = None,
    env_option: EnvOptions = None,
    episodes: EpisodeCount = 1000,
    seed: Seed = 0,
    training_seeds: Annotated[int, typer.Option(help="How many times each trainer trains.")] = 3,
    steps: TrainingSteps = None,
    out: OutputDirectory = DEFAULT_OUTPUT_DIRECTORY,
    resume: Resume = False,
    timeout: Timeout = math.inf,
    jobs: Annotated[
        int | None,
        typer.Option(
            help="How many processes to use; -1 is one for each core.  "
            "[default: -1 for the default agents, else 1]"
        ),
    ] = None,
    cluster: ClusterAddress = None,
    repeat: Annotated[
        Path | None, typer.Option(metavar="RECORD", help="Run a record.json again.")
    ] = None,
) -> int:
    """Compare agents on the same episodes, and write a report.

    The default agents are random, the matching hand-written bee and ppo. Finished jobs are kept,
    so after an interruption the same command with --resume carries on.
    """
    if repeat and resume:
        raise ValueError("--repeat and --resume are mutually exclusive: --repeat reruns every job")
    for name in _RECORDED_PARAMETERS if repeat else ():
        source = getattr(context.get_parameter_source(name), "name", "")
        if source == "COMMANDLINE" and (name != "envs" or envs):
            raise ValueError(f"--repeat takes {name} from the record; omit {name} or --repeat")
    if jobs is None:  # Users' agents may each need a whole GPU or most of the memory.
        jobs = 1 if agents or repeat else -1
    execution_options: dict[str, Any] = {
        "out": out,
        "jobs": jobs,
        "cluster": cluster,
        "progress": True,
        "timeout": timeout,  # Any timeout, even inf, runs every job in a worker process.
    }
    with _print_resume_hint_on_interrupt():
        if repeat:
            result = comparison.repeat(repeat, **execution_options)
        else:
            result = comparison.compare(
                split_comma_lists(agents) if agents else None,
                split_comma_lists(envs) if envs else None,
                test_on=split_comma_lists(test_on) if test_on else None,
                episodes=episodes,
                seed=seed,
                training_seeds=training_seeds,
                steps=steps,
                env_kwargs=parse_option_assignments(env_option),
                resume=resume,
                **execution_options,
            )
    print(format_comparison(result, sys.stdout.encoding), end="\n\n")
    _print_output_summary(result, out, "results.csv, curves.csv, figure.png, record.json and more")
    return int(result.failed)


def handle_benchmark_command(
    context: typer.Context,
    directories: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[DIR]...", help="With --merge, the jobs' output directories."),
    ] = None,
    agents: AgentNames = None,
    ladders: Annotated[
        list[str] | None,
        typer.Option(
            "--ladders",
            "--ladder",
            metavar="A,B",
            help=f"Of {', '.join(LADDERS)}, or file.py:NAME for your own.",
        ),
    ] = None,
    benchmark_version: Annotated[
        int | None, typer.Option(help="1 for the first five ladders and their scale.  [default: 2]")
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="A smaller protocol, for a first look in minutes.")
    ] = False,
    steps: Annotated[int | None, typer.Option(help="Another budget for each rung.")] = None,
    training_seeds: Annotated[int | None, typer.Option(help="Another number of trainings.")] = None,
    episodes: Annotated[int | None, typer.Option(help="Another number for each rung.")] = None,
    seed: Seed = 0,
    out: OutputDirectory = _DEFAULT_BENCHMARK_DIRECTORY,
    resume: Resume = False,
    timeout: Timeout = math.inf,
    jobs: Annotated[
        int | None,
        typer.Option(
            help="How many processes to use; -1 is one for each core.  [default: one for each "
            f"core, up to {_MAX_DEFAULT_WORKERS}, for built-in agents, else 1]"
        ),
    ] = None,
    cluster: ClusterAddress = None,
    list_jobs: Annotated[
        bool, typer.Option("--list-jobs", help="Print a line for each job, and run none.")
    ] = False,
    job: Annotated[
        int | None, typer.Option(metavar="N", help="Run only job N of --list-jobs, for --merge.")
    ] = None,
    merge: Annotated[
        bool, typer.Option("--merge", help="Write the report of the jobs in each DIR.")
    ] = False,
) -> int:
    """Score agents on eight ladders of tasks, each against its optimum.

    The default agent is memory-ppo, ppo or tabular-q: the first that the installed extras allow.
    The published baselines stand beside it, unless you change the steps, the episodes or the seed,
    or use fewer training seeds. Finished jobs are kept, so after an interruption the same command
    with --resume carries on.
    """
    if merge:
        _check_unused_options(
            context, "--merge", {*context.params} - {"merge", "directories", "out"}
        )
        if not directories:
            raise ValueError("--merge requires one or more directories, as in --merge DIR DIR")
        return _print_benchmark(benchmarking.merge_jobs(directories, out), out)
    if directories:
        raise ValueError(
            f"unexpected argument {directories[0]}: a directory needs --merge, and agents --agents"
        )
    agent_names = split_comma_lists(agents) if agents else None
    selection = agent_names, split_comma_lists(ladders) if ladders else None
    options: dict[str, Any] = {"quick": quick, "steps": steps, "training_seeds": training_seeds}
    options |= {"episodes": episodes, "seed": seed}
    if benchmark_version is not None:
        options["version"] = benchmark_version
    if list_jobs:
        _check_unused_options(context, "--list-jobs", {"job"})
        for item in benchmarking.list_jobs(*selection, **options):
            print_escaped("  ".join("-" if value is None else str(value) for value in item))
        return 0
    options |= {"out": out, "resume": resume, "timeout": timeout, "progress": True}
    if job is not None:
        _check_unused_options(context, "--job", {"jobs", "cluster"})
        print_escaped(f"Job {job} is in {benchmarking.run_array_job(job, *selection, **options)}")
        return 0
    if jobs is None:  # Users' agents may each need a whole GPU or most of the memory.
        has_user_code = any(map(loads_user_code, agent_names or ()))
        jobs = 1 if has_user_code else min(resolve_worker_count(-1), _MAX_DEFAULT_WORKERS)
    with _print_resume_hint_on_interrupt():
        result = benchmarking.benchmark(*selection, jobs=jobs, cluster=cluster, **options)
    return _print_benchmark(result, out)


def _check_unused_options(context: typer.Context, flag: str, names: set[str]) -> None:
    """Raise ValueError if the command line sets any parameter in `names`, which `flag` ignores."""
    for name in sorted(names):
        if getattr(context.get_parameter_source(name), "name", "") == "COMMANDLINE":
            option = f"--{name.replace('_', '-')}"
            raise ValueError(f"{flag} and {option} are mutually exclusive; omit {option}")


def _print_benchmark(result: benchmarking.Benchmark, output_directory: Path) -> int:
    """Print the report, and return the exit status."""
    print(format_benchmark(result, sys.stdout.encoding), end="\n\n")
    other_files = "benchmark.csv, scores.csv, benchmark.tex, PDF figures and more"
    _print_output_summary(result.comparison, output_directory, other_files)
    return int(result.failed)


def handle_compete_command(
    submission_directory: Annotated[
        Path, typer.Argument(metavar="DIR", help="A .py file or a directory for each student.")
    ],
    env: Annotated[str, typer.Option(metavar="ID", help="An id from `bee-gym list`.")],
    env_option: EnvOptions = None,
    episodes: EpisodeCount = 1000,
    seed: Annotated[
        int | None, typer.Option(min=0, help="Gives the same episodes again.  [default: new ones]")
    ] = None,
    steps: Annotated[int, typer.Option(help="The budget of an entry that trains.")] = 100_000,
    out: OutputDirectory = Path("bee-gym-competition"),
    timeout: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS", help="For each entry.  [default: 120 + steps played / 5000]"
        ),
    ] = None,
    memory: Annotated[float, typer.Option(metavar="GB", help="Fail an entry that takes more.")] = 2,
    accept: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Rank an entry that would be held.")
    ] = None,
    jobs: WorkerCount = 1,
) -> int:
    """Rank a class's agents on the same episodes, and write a page.

    Each entry defines `agent`. This is no sandbox: entries can do whatever you can.
    """
    result = compete(
        submission_directory,
        env,
        episodes=episodes,
        seed=seed,
        steps=steps,
        env_kwargs=parse_option_assignments(env_option),
        out=out,
        timeout=timeout,
        memory=memory,
        accept=accept or (),
        jobs=jobs,
        progress=True,
    )
    print_escaped(f"{result}\n\nWrote {result.page}, and a CSV file beside it.")
    return int(result.table["rank"].isna().all())


@contextlib.contextmanager
def _print_resume_hint_on_interrupt() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print("Interrupted. Finished jobs are kept: add --resume to carry on.", file=sys.stderr)
        raise typer.Abort from None


def _print_output_summary(result: Comparison, output_directory: Path, other_files: str) -> None:
    """Print the number of reused jobs, the report's path, and the description `other_files`."""
    if result.reused_job_count:
        job_count = sum(len(row.jobs) for row in result.rows if not row.trained_on)
        print(f"Reused {result.reused_job_count} of {job_count} jobs from an earlier run.")
    absolute_directory = output_directory.expanduser().absolute()
    subdirectory = result.out.relative_to(absolute_directory) if result.out else ""
    print_escaped(f"Wrote {output_directory / subdirectory / 'report.html'}")
    print(f"Beside it are {other_files}.")
