"""`sweep`: validation of its arguments, and scheduling of the grid's chunks."""

import contextlib
import functools
import math
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from bee_gym.agent import Agent
from bee_gym.evaluation.loading import load_env
from bee_gym.execution.executor import LocalExecutor, SerializedJob, resolve_worker_count
from bee_gym.execution.progress import ProgressDisplay
from bee_gym.execution.serialization import SerializationError
from bee_gym.factory import EnvFactory, EnvLike
from bee_gym.introspection import get_name
from bee_gym.limits import MAX_SWEEP_CELLS, check_free_memory, check_size_limit, check_step_limits
from bee_gym.maths import Array
from bee_gym.noise import spawn_seeds
from bee_gym.options import (
    make_integer_validator,
    non_negative_integer,
    raise_invalid_value,
    validate_bool,
)
from bee_gym.stats import compute_t_margin
lazy from bee_gym.comparison.api import ExecutionOptions
lazy from bee_gym.comparison.plan import ComparisonProtocol

from .grid import ENV_PREFIX, GridChunk, partition_grid
from .result import Sweep
from .trainers import TrainerTemplate, load_sweep_agent, sweep_trainer

_MIN_STEPS_FOR_WORKERS = 100_000_000  # Starting worker processes takes about a second.
_UNBATCHED_STEP_COST = 50  # relative to a step in a batch
_BYTES_PER_CELL, _BYTES_PER_EPISODE = 200, 80


def sweep(
    agent: Any,
    env: EnvLike,
    grid: Mapping[str, Any],
    *,
    episodes: int = 1000,
    seed: int = 0,
    env_kwargs: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    progress: bool = False,
    steps: int | None = None,
    training_seeds: int | None = None,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    timeout: float | None = None,
    cluster: str | None = None,
) -> Sweep:
    """Evaluate an agent's mean return at every cell of a grid of parameters.

    Every cell runs the episodes of `run(..., episodes=episodes, seed=seed)`. A trainer is instead
    trained in every cell, and its training seeds and episodes come from streams that `run`,
    `compare` and `benchmark` do not use. The arguments from `steps` on are only for trainers.

    Args:
        agent: An `Agent`, a name, a plain class or function, or a trainer.
        env: An id, or a function that returns a new environment.
        grid: A list of values for each parameter's name. A name such as `"env.switch_prob"` varies
            an option of the environment.
        episodes: The number of episodes in each cell, at least 2.
        seed: The root seed of the episodes.
        env_kwargs: Options for `gym.make`, or for the function `env`.
        jobs: The number of processes; -1 is one for each core. The default is 1 for a trainer.
            For other agents it is -1, and only a large sweep starts processes.
        progress: Whether to show a progress bar.
        steps: The budget of each training run. The default is the trainer's.
        training_seeds: The number of training runs in each cell. The default is 3.
        out: The directory in which each training run's returns are saved as it finishes. A later
            call reuses those of built-in trainers on built-in tasks.
        resume: Whether to also reuse the runs that involve your code or files.
        timeout: The seconds after which a training run fails.
        cluster: The address of a Dask scheduler on which to train.

    Returns:
        Each cell's mean return and confidence interval, which are NaN if learning diverged.
        For a trainer it is a `TrainerSweep`, in which any failed run makes its cell NaN.
    """
    factory, axes = load_env(env, env_kwargs), _validate_grid(grid)
    agent = load_sweep_agent(agent)
    if isinstance(agent, TrainerTemplate):
        if training_seeds is None:
            training_seeds = ComparisonProtocol.training_seeds
        protocol = ComparisonProtocol(episodes, seed, training_seeds, steps)
        jobs = 1 if jobs is None else jobs  # A run may need a whole GPU or most of the memory.
        options = ExecutionOptions(out, timeout, jobs, cluster, progress, resume)
        return sweep_trainer(agent, factory, axes, protocol, options)
    training_arguments = {
        "steps": steps,
        "training_seeds": training_seeds,
        "out": out,
        "resume": resume or None,
        "timeout": timeout,
        "cluster": cluster,
    }
    for name, value in training_arguments.items():
        if value is not None:
            raise ValueError(
                f"{name}={value!r} applies only to a trainer, which {get_name(agent)} is not; "
                f"omit {name}"
            )
    return _sweep_agent(
        agent,
        factory,
        axes,
        make_integer_validator(2)("episodes", episodes),
        non_negative_integer("seed", seed),
        resolve_worker_count(-1 if jobs is None else jobs),
        ProgressDisplay(validate_bool("progress", progress)),
    )


def _sweep_agent(
    agent: object,
    factory: EnvFactory,
    axes: dict[str, list[Any]],
    episodes: int,
    seed: int,
    worker_count: int,
    progress_display: ProgressDisplay,
) -> Sweep:
    shape = tuple(map(len, axes.values()))
    cell_count = math.prod(shape)
    varies_env = any(name.startswith(ENV_PREFIX) for name in axes)
    check_step_limits(1 if varies_env else factory.budgeted_episode_length, cell_count * episodes)
    check_free_memory(
        cell_count * _BYTES_PER_CELL + episodes * _BYTES_PER_EPISODE,
        f"{cell_count:,} cells of {episodes:,} episodes",
        "reduce the grid or episodes",
    )
    step_cost = 1 if isinstance(agent, Agent) and factory.is_native else _UNBATCHED_STEP_COST
    chunks, total_steps = [], 0
    for chunk in partition_grid(agent, axes, factory, episodes * step_cost):
        episode_count = len(chunk.flat_indices) * episodes
        check_step_limits(chunk.env.budgeted_episode_length, episode_count, total_steps)
        total_steps += chunk.env.budgeted_episode_length * episode_count
        chunks.append(chunk)
    if total_steps * step_cost < _MIN_STEPS_FOR_WORKERS:
        worker_count = 1
    mean, variance = np.empty((2, cell_count))
    completed_count = 0
    with progress_display.show_bar("sweeping", cell_count) as report_progress:
        for chunk, moments in _evaluate_chunks(chunks, spawn_seeds(seed, episodes), worker_count):
            mean[chunk.flat_indices], variance[chunk.flat_indices] = moments
            completed_count += len(chunk.flat_indices)
            report_progress(completed_count)
    margin = compute_t_margin(variance, episodes)
    return Sweep(
        get_name(agent), factory, axes, episodes, mean.reshape(shape), margin.reshape(shape)
    )


def _validate_grid(grid: object) -> dict[str, list[Any]]:
    if not (isinstance(grid, Mapping) and grid):
        raise_invalid_value("grid", "a non-empty dict of parameter names to lists of values", grid)
    axes, cell_count = {}, 1
    for name, values in grid.items():
        is_sequence = isinstance(values, list | tuple | range) or np.ndim(values) > 0
        if not (is_sequence and len(values)):
            raise_invalid_value(f"grid[{name!r}]", "a list of one or more values", values)
        cell_count *= len(values)
        check_size_limit(MAX_SWEEP_CELLS, cell_count, "grid cells", "use fewer values")
        axes[name] = values.tolist() if isinstance(values, np.ndarray) else list(values)
    return axes


def _evaluate_chunks(
    chunks: list[GridChunk], seeds: Array, worker_count: int
) -> Iterator[tuple[GridChunk, Array]]:
    """Yield each chunk with the means and variances of its returns, in order of completion."""
    jobs = []
    if worker_count > 1 and len(chunks) > 1:
        with contextlib.suppress(SerializationError):
            functions = [functools.partial(_run_chunk_job, chunk, seeds) for chunk in chunks]
            jobs = [SerializedJob.from_function(function, isolated=False) for function in functions]
    if not jobs:
        yield from ((chunk, chunk.compute_return_moments(seeds)) for chunk in chunks)
        return
    with LocalExecutor(worker_count) as executor:
        calls = [functools.partial(executor.run_job, job) for job in jobs]
        yield from ((chunks[index], moments) for index, moments in executor.map_unordered(calls))


def _run_chunk_job(chunk: GridChunk, seeds: Array, on_progress: object) -> Array:
    return chunk.compute_return_moments(seeds)
