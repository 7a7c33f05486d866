"""`bee-gym sweep`: evaluate an agent, or search a trainer's hyperparameters, over a grid."""

import itertools
import math
import os
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
lazy from matplotlib.figure import Figure

from bee_gym.agent import Agent
from bee_gym.errors import DivergenceError
from bee_gym.factory import EnvFactory
from bee_gym.limits import MAX_SWEEP_CELLS, check_size_limit
from bee_gym.maths import Array
from bee_gym.options import raise_invalid_value
from bee_gym.output.spreadsheets import write_csv
from bee_gym.output.terminal import choose_number_format
lazy from bee_gym.comparison.report import format_text_tables
lazy from bee_gym.evaluation import run
lazy from bee_gym.evaluation.loading import (
    format_options,
    parse_value,
    replace_options,
    split_options,
)
lazy from bee_gym.sweeping import Sweep, TrainedCell, TrainerSweep, sweep
lazy from bee_gym.sweeping.grid import ENV_PREFIX, resolve_cell
lazy from bee_gym.sweeping.result import format_grid_value
lazy from bee_gym.sweeping.trainers import TrainerTemplate, load_sweep_agent

from .arguments import (
    DEFAULT_OUTPUT_DIRECTORY,
    AgentName,
    AgentOptions,
    ClusterAddress,
    EnvId,
    EnvOptions,
    EpisodeCount,
    OutputDirectory,
    Resume,
    Seed,
    Timeout,
    TrainingSteps,
    format_mean_return,
    load_env_argument,
    parse_option_assignments,
    print_escaped,
    split_comma_lists,
)

type _AxisValues = Sequence[object] | Array

_DEFAULT_AXIS_SIZE = 21
_LOG_SCALE_THRESHOLD = 10
_MAX_LOG_SCALE_RATIO = 400
_MAX_PRINTED_CELLS = 20


def handle_sweep_command(
    env: EnvId,
    agent: AgentName,
    grid: Annotated[
        list[str] | None,
        typer.Option(
            "--grid",
            "-g",
            metavar="NAME=VALUES",
            help="One axis of the grid. VALUES is LOW:HIGH:COUNT, LOW:HIGH:COUNT:log or A,B,C. "
            "NAME is a parameter of the agent, or env.OPTION for the environment.  "
            "[default: the search ranges of the agent's first two parameters]",
        ),
    ] = None,
    agent_option: AgentOptions = None,
    env_option: EnvOptions = None,
    episodes: EpisodeCount = 1000,
    seed: Seed = 0,
    out: OutputDirectory = DEFAULT_OUTPUT_DIRECTORY,
    jobs: Annotated[
        int | None,
        typer.Option(
            help="How many processes to use; -1 is one for each core.  "
            "[default: 1 for a trainer, else -1]"
        ),
    ] = None,
    steps: TrainingSteps = None,
    training_seeds: Annotated[
        int | None, typer.Option(help="How many times a trainer trains in each cell.  [default: 3]")
    ] = None,
    resume: Resume = False,
    timeout: Timeout = math.inf,
    cluster: ClusterAddress = None,
) -> int:
    """Evaluate an agent over a grid of parameters, and draw a heat map.

    A trainer is trained in each cell, on seeds and episodes that compare and benchmark never use.
    Finished runs are kept, so after an interruption the same command with --resume carries on.
    """
    factory, agent_options = (
        load_env_argument(env, env_option),
        parse_option_assignments(agent_option),
    )
    base_agent = load_sweep_agent(agent, agent_options)
    is_training = isinstance(base_agent, TrainerTemplate)
    fixed_names = {*agent_options, *split_options(agent)[1]}
    specs = parse_option_assignments(grid)
    axes = {name: _parse_axis(name, spec, is_rounded=is_training) for name, spec in specs.items()}
    fixed_names |= {ENV_PREFIX + name for name in factory.env_kwargs}
    if conflicts := fixed_names & set(axes):
        raise ValueError(
            f"{conflicts.pop()} is in --grid, so it cannot be a fixed option too; remove one"
        )
    output_directory = out.expanduser()
    output_directory.mkdir(parents=True, exist_ok=True)
    axes = axes or _build_default_grid(base_agent, fixed_names)
    try:
        result = sweep(
            base_agent,
            factory,
            axes,
            episodes=episodes,
            seed=seed,
            jobs=jobs,
            progress=True,
            steps=steps,
            training_seeds=training_seeds,
            out=output_directory if is_training else None,
            resume=resume,
            # Any timeout, even inf, trains in worker processes, where a crash fails only one cell.
            timeout=timeout if is_training or timeout != math.inf else None,
            cluster=cluster,
        )
    except KeyboardInterrupt:
        if is_training:
            print("Interrupted. Finished runs are kept: add --resume to carry on.", file=sys.stderr)
        raise
    table_path, figure_path = _write_sweep_files(result, output_directory)
    if isinstance(result, TrainerSweep):
        print(_format_search_table(result), end="\n\n")
        print_escaped(f"Wrote {table_path} and {figure_path}")
        _print_best_settings(result)
        return 0
    print_escaped(f"{agent} on {env}: {result.diverged.size:,} cells of {episodes:,} episodes")
    if result.diverged.any():
        print(f"Learning diverged in {result.diverged.sum():,}, which have no score.")
    print_escaped(f"Wrote {table_path} and {figure_path}")
    best_settings = (
        f"{name}={value:.6g}" if type(value) is float else f"{name}={value}"
        for name, value in result.best.items()
    )
    print_escaped(f"The best cell has {', '.join(best_settings)}")
    _print_held_out_return(result, base_agent, seed + 1)
    return 0


def _print_held_out_return(result: Sweep, base_agent: object, seed: int) -> None:
    # The maximum of many noisy means is biased upward, so re-evaluate it on held-out episodes.
    best_options, best_env = resolve_cell(result.best, result.env)
    try:
        best_agent = replace_options(base_agent, best_options)
        held_out_result = run(
            best_agent, best_env, episodes=result.episodes, seed=seed, record=False
        )
    except DivergenceError:
        print("On new episodes it diverged.")
    else:
        print(f"On new episodes it has {format_mean_return(held_out_result.returns)}")


def _format_search_table(result: TrainerSweep) -> str:
    """Format the cells with the highest mean returns, followed by the failures and caveats."""
    settings = [
        ", ".join(map(format_grid_value, values))
        for values in itertools.product(*result.grid.values())
    ]
    format_spec = choose_number_format(result.mean_return.flat)
    rows: list[tuple[str, ...]] = []
    for index in np.argsort(-result.mean_return, axis=None, kind="stable")[:_MAX_PRINTED_CELLS]:
        cell = result.cells[index]
        if cell.error:
            rows.append((settings[index], "failed", "", "", ""))
            continue
        returns = cell.mean_return, cell.margin, min(cell.seed_returns)
        mean, margin, worst = (f"{value:{format_spec}}" for value in returns)
        seconds = f"{cell.seconds / result.training_seeds:.1f}"
        rows.append((settings[index], mean, f"±{margin}", worst, seconds))
    notes = []
    if len(rows) < len(result.cells):
        notes.append(f"These are the best {len(rows)} of {len(result.cells):,} cells.")
    settings_by_error: dict[str, list[str]] = {}
    for setting, cell in zip(settings, result.cells, strict=True):
        if cell.error:
            settings_by_error.setdefault(cell.error, []).append(f"({setting})")
        elif cell.steps > cell.budget:
            notes.append(
                f"({setting}) took {cell.steps:,} steps, over its budget of {cell.budget:,}."
            )
    notes += [f"{', '.join(items)} failed: {error}" for error, items in settings_by_error.items()]
    if result.training_seeds == 1:
        notes.append("With one training seed, the intervals do not cover the variance of training.")
    if result.reused_job_count:
        job_count = len(result.cells) * result.training_seeds
        notes.append(f"Reused {result.reused_job_count} of {job_count} runs from an earlier sweep.")
    title = (
        f"{result.agent} on {result.env.name}: training seeds {result.training_seeds}, "
        f"episodes {result.episodes:,}"
    )
    headings = ", ".join(result.grid), "return", "95%", "worst seed", "s/run"
    return format_text_tables(headings, {title: rows}, notes, sys.stdout.encoding).rstrip()


def _print_best_settings(result: TrainerSweep) -> None:
    """Print the `compare` command of the best cell of each environment in the grid."""
    best_cells = {_format_env(result.best_cell.env): result.best_cell}
    for cell in result.cells:
        env_name = _format_env(cell.env)
        if not cell.error and cell.mean_return > best_cells.setdefault(env_name, cell).mean_return:
            best_cells[env_name] = cell
    print("The best mean is biased upward. This trains the best setting on other seeds:")
    for cell in best_cells.values():
        print_escaped(f"  {_format_compare_command(cell)}")


def _format_env(env: EnvFactory) -> str:
    return format_options(str(env.env), env.env_kwargs)


def _format_compare_command(cell: TrainedCell) -> str:
    env, agent = _quote_argument(_format_env(cell.env)), _quote_argument(str(cell.agent))
    return f"bee-gym compare {env} --agents {agent} --steps {cell.budget}"


def _quote_argument(text: str) -> str:
    """Quote `text` for a shell: in double quotes where they suffice, since Windows needs those."""
    if shlex.quote(text) == text or re.search(r'["$`\\!]', text):
        return shlex.quote(text)
    return f'"{text}"'


def _parse_axis(name: str, spec: object, is_rounded: bool) -> _AxisValues:
    """Return the values of `--grid name=spec`, where `spec` may already be a parsed literal.

    If `is_rounded`, a range's values have six significant digits, which keeps names readable.
    """
    if not isinstance(spec, str):
        return spec if isinstance(spec, list | tuple) else [spec]
    if not re.match(r"[\d\s.eE+_-]*:", spec):  # A value such as file.py:Name is not a range.
        return [parse_value(token) for token in split_comma_lists([spec])]
    match [parse_value(token.strip()) for token in spec.split(":")]:
        case [int() | float() as low, int() | float() as high, int(count), *scale] if (
            count > 0
            and math.isfinite(high - low)
            and (not scale or (scale == ["log"] and min(low, high) > 0))
        ):
            check_size_limit(MAX_SWEEP_CELLS, count, f"COUNT of {name}", "reduce COUNT")
            values = np.geomspace(low, high, count) if scale else np.linspace(low, high, count)
            is_integral = type(low) is type(high) is int and np.allclose(
                values, values.round(), rtol=1e-12, atol=0
            )
            if is_integral:
                return values.round().astype(int)
            return [float(f"{value:.6g}") for value in values] if is_rounded else values
    raise_invalid_value(
        name, "LOW:HIGH:COUNT, LOW:HIGH:COUNT:log with both bounds above 0, or A,B,C", spec
    )


def _build_default_grid(agent: object, fixed_names: set[str]) -> dict[str, _AxisValues]:
    ranges = agent.get_search_ranges() if isinstance(agent, Agent) else {}
    names = [name for name in ranges if name not in fixed_names]
    if not names:
        raise ValueError(
            "--agent has no free parameter with a search range; pass --grid NAME=LOW:HIGH:COUNT"
        )
    return {name: _build_default_axis(*ranges[name]) for name in names[:2]}


def _build_default_axis(low: float, high: float) -> Array:
    # Over a wide range, such as β's, the return varies mostly near the lower bound.
    if low >= 0 and high >= _LOG_SCALE_THRESHOLD:
        return np.geomspace(max(low, high / _MAX_LOG_SCALE_RATIO), high, _DEFAULT_AXIS_SIZE)
    return np.linspace(low, high, _DEFAULT_AXIS_SIZE)


def _write_sweep_files(result: Sweep, output_directory: Path) -> tuple[Path, Path]:
    """Write the table and the figure under the first unused name, and return their paths."""
    for index in itertools.count(1):
        table_path = output_directory / ("sweep.csv" if index == 1 else f"sweep-{index}.csv")
        figure_path = table_path.with_suffix(".png")
        if not (os.path.lexists(table_path) or os.path.lexists(figure_path)):
            break
    table_path.touch(exist_ok=False)
    write_csv(result.to_frame(), table_path)
    figure = Figure(layout="constrained")
    result.plot(figure.subplots())
    figure.savefig(figure_path, dpi=150)
    return table_path, figure_path
