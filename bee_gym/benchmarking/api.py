"""`benchmark`, which runs a comparison on every rung and writes the summary files."""

import os
from collections.abc import Collection
from importlib.util import find_spec

from bee_gym.ceilings.scale import LATEST_VERSION
from bee_gym.comparison.api import ExecutionOptions, run_comparison
from bee_gym.comparison.plan import ComparisonPlan
from bee_gym.registry import Ladder

from .job_files import COMPLETE_RUN_NAME, JobFile
from .outputs import Benchmark
from .protocol import make_protocol
from .summary import OUTPUT_NAMES, summarize_benchmark

type LadderSelection = str | Ladder | Collection[str | Ladder] | None

# The candidates for the default agent, in order of preference, with the modules that they import.
_DEFAULT_AGENTS = {"memory-ppo": ("jax", "optax"), "ppo": ("sb3_contrib",), "tabular-q": ()}


def benchmark(
    agents: object = None,
    ladders: LadderSelection = None,
    *,
    version: int = LATEST_VERSION,
    quick: bool = False,
    steps: int | None = None,
    training_seeds: int | None = None,
    episodes: int | None = None,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    timeout: float | None = None,
    jobs: int = 1,
    cluster: str | None = None,
    progress: bool = False,
) -> Benchmark:
    """Train and score agents on each rung of the ladders, from 0 at chance to 1 at the ceiling.

    A ladder is a sequence of tasks of increasing difficulty, and a rung is one of those tasks.
    The full and the quick protocol have published baselines, which the results include. Setting
    `steps`, `episodes`, another `seed` or fewer `training_seeds` makes a custom protocol, which has
    none. Use a custom protocol for tuning.

    Args:
        agents: The agents, as in `compare`. The default is the first of memory-ppo, ppo and
            tabular-q whose extra is installed.
        ladders: The name of a ladder, a custom `Ladder`, or a list of those. The default is all of
            the version's ladders.
        version: The version of the benchmark: 2, with eight ladders, or 1, with five.
        quick: Whether to train for 200,000 steps per rung with 3 seeds, and evaluate on a fifth of
            the episodes. The full protocol trains for a million steps with 5 seeds. Version 1 has
            1 and 3 seeds.
        steps: The budget of each training run, in place of the protocol's.
        training_seeds: The number of training runs per rung, in place of the protocol's.
        episodes: The number of evaluation episodes, in place of each rung's.
        seed: Determines the episodes and the training seeds.
        out: The directory for the tables, figures, report and finished jobs.
        resume: Whether to also reuse the saved jobs that involve your code or files.
        timeout: The seconds after which a job fails.
        jobs: The number of worker processes, or -1 for one per core.
        cluster: The address of a Dask scheduler on which to run the jobs.
        progress: Whether to show progress bars.

    Returns:
        The scores on each rung and ladder.
    """
    protocol = make_protocol(
        version=version,
        quick=quick,
        steps=steps,
        training_seeds=training_seeds,
        episodes=episodes,
        seed=seed,
    )
    selected_ladders = protocol.select_ladders(ladders)
    evaluations = protocol.make_rung_evaluations(selected_ladders)
    with run_comparison(
        select_default_agent() if agents is None else agents,
        evaluations,
        protocol.to_comparison_protocol(),
        ExecutionOptions(out, timeout, jobs, cluster, progress, resume),
        OUTPUT_NAMES,
    ) as comparison:
        if comparison.out:
            plan = ComparisonPlan(
                protocol.to_comparison_protocol(),
                evaluations,
                dict.fromkeys(comparison.record["agents"]),
                [row for row in comparison.rows if not row.trained_on],
                [],
                comparison.skipped,
            )
            JobFile.from_plan(protocol, selected_ladders, plan).write(
                comparison.out, COMPLETE_RUN_NAME
            )
        return summarize_benchmark(protocol, selected_ladders, evaluations, comparison)


def select_default_agent() -> str:
    """Return the name of the first candidate whose extra is installed."""
    return next(agent for agent, modules in _DEFAULT_AGENTS.items() if all(map(find_spec, modules)))
