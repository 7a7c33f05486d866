"""The data of a benchmark: each agent's scores on each rung, measured or published."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from bee_gym.ceilings import References
from bee_gym.comparison.api import Comparison
from bee_gym.comparison.jobs import StepSource as StepSource
from bee_gym.registry import Ladder
from bee_gym.stats import ReturnStatistics

from .protocol import BenchmarkProtocol

type RungResults = dict[str, dict[str, RungResult]]
"""Results by agent label and then by environment id. Rungs without a score are omitted."""

type MissingReasons = dict[str, dict[str, str]]
"""The reason why a rung has no score, by agent label and then by environment id."""

STORED_SUFFIX = " (stored)"
"""The suffix of the label of an agent whose results are published with the package."""


@dataclass
class RungResult:
    """The scores of one agent on one rung, where 0 is chance and 1 is the ceiling.

    The lists have an item for each policy, in the same order. An agent that is not trained has one.

    Attributes:
        score: The statistics of the scores over training seeds and episodes.
        by_seed: The mean score of each policy.
        training_seeds: The training seed of each policy, which is None if it was not trained here.
        mean_returns: The mean return of each policy.
        steps: The training steps of each policy, which are 0 if they are uncounted.
        step_source: The origin of `steps`. A built-in agent that is not trained has 0, "counted".
        curves: For each trained policy, pairs of (training steps, score).
        reads_rewards: Whether the policy receives rewards during evaluation.
        transfer: The statistics of the same policies on the next rung, if they were evaluated.
        transfer_by_seed: The mean score of each policy on the next rung. It is None if `transfer`
            is, and in the published results of version 1.
    """

    score: ReturnStatistics
    by_seed: list[float]
    training_seeds: list[int | None]
    mean_returns: list[float]
    steps: list[int]
    step_source: StepSource
    curves: list[list[tuple[int, float]]]
    reads_rewards: bool
    transfer: ReturnStatistics | None = None
    transfer_by_seed: list[float] | None = None


@dataclass(repr=False, eq=False)
class BenchmarkResults:
    """The data of a `Benchmark`, whose docstring describes the fields."""

    protocol: BenchmarkProtocol
    ladders: list[Ladder]
    results: RungResults
    stored_agents: list[str]
    missing: MissingReasons
    scale: dict[str, References]
    comparison: Comparison

    @property
    def version(self) -> int:
        """The version of the benchmark."""
        return self.protocol.version

    @property
    def custom_ladders(self) -> list[str]:
        """The names of the users' ladders, which are not part of the overall score."""
        return [ladder.name for ladder in self.ladders if ladder not in self.protocol.ladders]

    @property
    def measured_agents(self) -> list[str]:
        """The labels of the agents that this run evaluated."""
        return [agent for agent in self.results if agent not in self.stored_agents]

    @property
    def curves(self) -> pd.DataFrame:
        """The learning curves of the agents that this run trained, as in `curves.csv`."""
        return self.comparison.curves

    @property
    def notes(self) -> list[str]:
        """Messages about skipped agents, failures and caveats."""
        return self.comparison.notes

    @property
    def out(self) -> Path | None:
        """The directory that holds the output files, or None."""
        return self.comparison.out

    @property
    def failed(self) -> bool:
        """Whether any job failed, or any training run exceeded its budget too far to be scored."""
        is_over_budget = self.comparison.table.steps > self.protocol.max_steps
        return self.comparison.failed or bool(is_over_budget.any())


def extract_rung_results(comparison: Comparison, max_steps: int) -> RungResults:
    """Return the scores in `comparison`, omitting rows that trained for more than `max_steps`."""
    results: RungResults = {agent: {} for agent in comparison.record["agents"]}
    returns, table = comparison.returns, comparison.table
    curves_by_row = dict(iter(comparison.curves.groupby(["env", "agent"])))
    rows = {(row.env, row.agent): row for row in comparison.rows}
    for row in table[table.score.notna() & (table.steps <= max_steps)].itertuples():
        scores = (returns[row.env, row.agent] - row.chance) / (row.ceiling - row.chance)
        statistics = ReturnStatistics.from_returns(scores)
        if row.trained_on:  # Transfer rows follow all others.
            if row.trained_on not in results[row.agent]:
                continue
            results[row.agent][row.trained_on].transfer = statistics
            results[row.agent][row.trained_on].transfer_by_seed = scores.mean(axis=1).tolist()
            continue
        points = curves_by_row.get((row.env, row.agent), comparison.curves[:0])
        curves = [
            list(zip(curve.steps, curve.score, strict=True))
            for _, curve in points.groupby("training_seed")
        ]
        job_row = rows[row.env, row.agent]
        steps = [outcome.steps for outcome in job_row.ordered_outcomes]
        results[row.agent][row.env] = RungResult(
            score=statistics,
            by_seed=scores.mean(axis=1).tolist(),
            training_seeds=[job.training_seed for job in job_row.jobs],
            mean_returns=returns[row.env, row.agent].mean(axis=1).tolist(),
            steps=steps,
            step_source=job_row.step_source,
            curves=curves,
            reads_rewards=row.reads_rewards,
        )
    return results
