"""Hyperparameter search: a trainer's grid, planned and run as the jobs of a comparison."""

import contextlib
import functools
import inspect
import itertools
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bee_gym.evaluation.loading import (
    SAVED_MODEL_SUFFIXES,
    format_options,
    import_agent,
    instantiate_agent,
    is_train_function,
    load_agent,
    split_options,
)
from bee_gym.evaluation.training import is_trainer
from bee_gym.execution.progress import ProgressDisplay
from bee_gym.factory import EnvFactory
from bee_gym.introspection import get_name, is_builtin
from bee_gym.limits import MAX_COMPARISON_JOBS, check_size_limit
from bee_gym.options import Configurable, validate_bool
from bee_gym.stats import estimate_mean_return
lazy from bee_gym.comparison.api import ExecutionOptions, restore_outcomes, run_remaining_jobs
lazy from bee_gym.comparison.jobs import Evaluation, Row, is_literal, to_json_types
lazy from bee_gym.comparison.plan import ComparisonProtocol, make_plan
lazy from bee_gym.comparison.storage import ResultStore

from .grid import ENV_PREFIX, resolve_cell
from .result import TrainedCell, TrainerSweep

SEED_NAMESPACE = "sweep "
"""Separates the training seeds and episodes of a search from those of any final evaluation."""


@dataclass(frozen=True)
class TrainerTemplate:
    """A trainer before a cell's options are applied.

    Attributes:
        source: A trainer's class, a `train` function or an instance.
        options: The keyword arguments that are equal in all cells.
        name: The name from which `source` was imported, or None if it was passed as an object.
    """

    source: Any
    options: dict[str, Any]
    name: str | None = None

    @property
    def display_name(self) -> str:
        """The name in titles and messages."""
        return self.name or get_name(self.source)

    def make_agent_spec(self, cell_options: Mapping[str, Any]) -> object:
        """Return the trainer with `cell_options`, as `compare` takes it: a name where possible."""
        source, options = self.source, self.options | dict(cell_options)
        if self.name:
            text = format_options(self.name, options)
            with contextlib.suppress(ValueError):  # A value's `repr` need not be an expression.
                if is_literal(options) and split_options(text) == (self.name, options):
                    return text
        if isinstance(source, type) and not is_builtin(source.__module__):
            return functools.partial(source, **options)  # Each job constructs it, under its seed.
        if options and not (isinstance(source, type) or inspect.isroutine(source)):
            if isinstance(source, Configurable):
                return source.replace(**options)
            if not is_dataclass(source):
                raise ValueError(
                    f"{self.display_name} is an instance, so {', '.join(options)} cannot be set; "
                    "pass its class, or functools.partial(cls, ...) to fix other arguments"
                )
            try:
                return replace(self.source, **options)
            except TypeError as error:
                raise ValueError(f"{self.display_name} rejects its options: {error}") from None
        return instantiate_agent(source, options, self.display_name)


def load_sweep_agent(agent: Any, options: Mapping[str, Any] | None = None) -> Any:
    """Load an agent, or return a `TrainerTemplate` without constructing it if it is a trainer.

    Args:
        agent: Anything that `sweep` accepts, or a result of this function.
        options: Keyword arguments, which override those in a name's parentheses.
    """
    name, source, options = None, agent, dict(options or {})
    if isinstance(agent, str):
        name, inline_options = split_options(agent)
        if name.endswith(SAVED_MODEL_SUFFIXES):
            return load_agent(agent, options)
        source, options = import_agent(name), inline_options | options
    if is_trainer(source) or is_train_function(source):
        if not isinstance(source, functools.partial) or source.args:
            return TrainerTemplate(source, options, name)
    elif not (isinstance(source, functools.partial) and is_trainer(source.func)):
        return instantiate_agent(source, options, name or "agent")
    return TrainerTemplate(source.func, source.keywords | options)


def sweep_trainer(
    template: TrainerTemplate,
    factory: EnvFactory,
    axes: dict[str, list[Any]],
    protocol: ComparisonProtocol,
    options: ExecutionOptions,
) -> TrainerSweep:
    """Train and evaluate a trainer in every cell of a grid.

    Args:
        template: The trainer.
        factory: The environment, before the grid's options are applied.
        axes: The values of each parameter.
        protocol: The training seeds, the budget and the evaluation episodes.
        options: Where the jobs run and are saved.
    """
    axes = {name: _validate_axis(name, values) for name, values in axes.items()}
    shape = tuple(map(len, axes.values()))
    job_count = math.prod(shape) * protocol.training_seeds
    hint = "use fewer values, or reduce training_seeds"
    check_size_limit(MAX_COMPARISON_JOBS, job_count, "grid cells * training_seeds", hint)

    agent_specs: dict[str, object] = {}
    evaluations: dict[str, Evaluation] = {}
    cell_labels = []
    labelled_axes = (zip(_label_values(values), values, strict=True) for values in axes.values())
    for combination in itertools.product(*labelled_axes):
        labels, values = (
            dict(zip(axes, items, strict=True)) for items in zip(*combination, strict=True)
        )
        agent_labels = {name: labels[name] for name in axes if not name.startswith(ENV_PREFIX)}
        env_labels = {
            name.removeprefix(ENV_PREFIX): labels[name] for name in axes if name not in agent_labels
        }
        # The cache key of a job with users' code contains the labels, so they name every option.
        fixed_labels = {name: _label_value(value) for name, value in template.options.items()}
        agent_label = format_options(template.display_name, fixed_labels | agent_labels, str)
        env_label = format_options(factory.name, env_labels, str)
        agent_options, env = resolve_cell(values, factory)
        if agent_label not in agent_specs:
            agent_specs[agent_label] = template.make_agent_spec(agent_options)
        if env_label not in evaluations:
            if env.is_native:
                env.require_episode_length()
            evaluations[env_label] = Evaluation(
                env,
                protocol.episodes,
                protocol.seed,
                requires_agent=False,
                namespace=SEED_NAMESPACE,
            )
        cell_labels.append((agent_label, env_label))

    rows, reused_job_count = _run_jobs(agent_specs, evaluations, protocol, options)
    cells = []
    for agent_label, env_label in cell_labels:
        cell = TrainedCell(agent_specs[agent_label], evaluations[env_label].env)
        if row := rows.get((agent_label, env_label)):
            cells.append(_summarize_row(cell, row))
        else:
            cells.append(replace(cell, error=f"{agent_label} is incompatible with {env_label}"))
    return TrainerSweep(
        template.display_name,
        factory,
        axes,
        protocol.episodes,
        np.reshape([cell.mean_return for cell in cells], shape),
        np.reshape([cell.margin for cell in cells], shape),
        protocol.training_seeds,
        cells,
        reused_job_count,
    )


def _validate_axis(name: str, values: list[Any]) -> list[Any]:
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    for text, count in Counter(repr(value) for value in values if is_literal(value)).items():
        if count > 1:
            raise ValueError(
                f"grid[{name!r}] contains {text} more than once; remove the duplicate, or if "
                f"{values} is one value, write [{values}]"
            )
    return values


def _label_value(value: object) -> str:
    return repr(value if is_literal(value) else to_json_types(value))


def _label_values(values: list[Any]) -> list[str]:
    """Return a unique label for each value. Distinct objects, such as lambdas, may share a name."""
    labels = [_label_value(value) for value in values]
    counts = Counter(labels)
    return [
        f"{label} #{index}" if counts[label] > 1 else label
        for index, label in enumerate(labels, start=1)
    ]


def _run_jobs(
    agent_specs: Mapping[str, object],
    evaluations: Mapping[str, Evaluation],
    protocol: ComparisonProtocol,
    options: ExecutionOptions,
) -> tuple[dict[tuple[str, str], Row], int]:
    """Return the finished rows by (agent label, env label), and the number of reused jobs."""
    display = ProgressDisplay(validate_bool("progress", options.progress))
    with contextlib.ExitStack() as stack:
        dispatcher = stack.enter_context(options.create_dispatcher(display))
        plan = make_plan(agent_specs, evaluations, protocol, dispatcher)
        store, reused_job_count = None, 0
        if options.out is not None:
            store = ResultStore(Path(options.out).expanduser().absolute(), ())
            stack.enter_context(store.acquire_lock())
            reused_job_count = restore_outcomes(plan, store, options.resume, display)
        run_remaining_jobs(plan, dispatcher, store, display, save_policies=False)
    return {(row.agent, row.env): row for row in plan.rows}, reused_job_count


def _summarize_row(cell: TrainedCell, row: Row) -> TrainedCell:
    outcomes = row.ordered_outcomes
    cell = replace(
        cell,
        budget=row.budget or 0,
        steps=max(outcome.steps for outcome in outcomes),
        seconds=sum(outcome.seconds for outcome in outcomes),
    )
    if (returns := row.returns) is None:
        failure = next(outcome for outcome in outcomes if outcome.error)
        return replace(cell, error=failure.error, traceback=failure.traceback)
    mean, _, high = estimate_mean_return(returns)
    seed_returns = tuple(returns.mean(axis=1).tolist())
    return replace(cell, mean_return=mean, margin=high - mean, seed_returns=seed_returns)
