"""The results of a comparison: tables, ranks and notes, computed from the outcomes of its jobs."""

import itertools
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from bee_gym.ceilings import References
from bee_gym.maths import Array
from bee_gym.stats import compute_p_value, estimate_mean_return, select_holm_rejections

from .jobs import Row

type ResultTuple = Any
"""One row of `Comparison.table`, as the named tuple that `DataFrame.itertuples` yields."""

_RESULT_COLUMN_TYPES = {
    "env": object,
    "agent": object,
    "mean_return": float,
    "ci_low": float,
    "ci_high": float,
    "score": float,
    "score_low": float,
    "score_high": float,
    "chance": float,
    "ceiling": float,
    "ceiling_name": object,
    "ceiling_kind": object,
    "all_knowing": float,
    "upper_bound": float,
    "above_ceiling": bool,
    "reads_rewards": bool,
    "episodes": int,
    "training_seeds": int,
    "budget": int,
    "steps": int,
    "seconds": float,
    "error": object,
    "rank": int,
    "trained_on": object,
    "step_source": object,
}
_FILL_VALUES = {float: math.nan, object: "", bool: False, int: 0}
_DIFFERENCE_COLUMNS = ("env", "agent", "other", "difference", "ci_low", "ci_high", "p_value")
_CURVE_COLUMNS = ("env", "agent", "training_seed", "steps", "mean_return", "score")
RELATIVE_TOLERANCE = 1e-9
"""The rounding error that is allowed when a mean return is compared with a reference."""


@dataclass(repr=False, eq=False)
class ComparisonResults:
    """The data of a `Comparison`, from which its reports and figures are made."""

    table: pd.DataFrame
    differences: pd.DataFrame
    curves: pd.DataFrame
    references: dict[str, References]
    notes: list[str]
    record: dict[str, Any]
    rows: list[Row]
    skipped: dict[str, dict[str, str]]
    out: Path | None
    reused_job_count: int

    @property
    def failed(self) -> bool:
        """Whether any row failed."""
        return bool((self.table.error != "").any())

    @property
    def returns(self) -> dict[tuple[str, str], Array]:
        """For each (env, agent) that did not fail, the returns indexed [training seed, episode]."""
        return {
            (row.env, row.agent): returns
            for row in self.rows
            if (returns := row.returns) is not None
        }


def make_results_table(
    rows: list[Row], references: Mapping[str, References], differences: pd.DataFrame
) -> pd.DataFrame:
    """Return the table of `results.csv`.

    Args:
        rows: The finished rows.
        references: The references of each environment that has them, by label.
        differences: The result of `make_differences_table`, which determines tied ranks.
    """
    fill_values = {column: _FILL_VALUES[dtype] for column, dtype in _RESULT_COLUMN_TYPES.items()}
    table = pd.DataFrame(
        [fill_values | _summarize_row(row, references.get(row.env)) for row in rows]
    )
    for env, env_table in table[table.error == ""].groupby("env"):
        means = dict(zip(env_table.agent, env_table.mean_return, strict=True))
        ranks = compute_ranks(means, differences[differences.env == env])
        table.loc[env_table.index, "rank"] = env_table.agent.map(ranks)
    return table


def _summarize_row(row: Row, references: References | None) -> dict[str, object]:
    """Return the values of those columns of `results.csv` that apply to `row`."""
    outcomes, returns = row.ordered_outcomes, row.returns
    values: dict[str, object] = {"env": row.env, "agent": row.agent, "trained_on": row.trained_on}
    values["episodes"] = row.evaluation.episodes
    if row.budget:
        values |= {"training_seeds": len(row.jobs), "budget": row.budget}
    if returns is None:
        return values | {"error": next(outcome.error for outcome in outcomes if outcome.error)}
    estimate = estimate_mean_return(returns)
    values |= dict(zip(("mean_return", "ci_low", "ci_high"), estimate, strict=True))
    values["steps"] = max(outcome.steps for outcome in outcomes)
    values["step_source"] = row.step_source
    values["seconds"] = sum(outcome.seconds for outcome in outcomes)
    values["reads_rewards"] = any(outcome.reads_rewards for outcome in outcomes)
    if references is None:
        return values
    ceiling_name = "reward_reader" if values["reads_rewards"] else "observer"
    ceiling, chance = getattr(references, ceiling_name), references.chance
    values |= {"chance": chance.value, "ceiling": ceiling.value}
    values |= {"ceiling_name": ceiling_name, "ceiling_kind": ceiling.kind}
    values["all_knowing"] = references.all_knowing.value
    if references.upper_bound:
        values["upper_bound"] = references.upper_bound.value
    tolerance = RELATIVE_TOLERANCE * abs(ceiling.value)
    values["above_ceiling"] = estimate.mean > ceiling.value + tolerance
    if values["reads_rewards"] and not row.evaluation.scores_reward_readers:
        return values
    score_range = ceiling.value - chance.value
    # If the ceiling is indistinguishable from chance, the denominator would be only noise.
    if score_range > tolerance + 3 * math.hypot(ceiling.stderr, chance.stderr):
        scores = ((value - chance.value) / score_range for value in estimate)
        values |= dict(zip(("score", "score_low", "score_high"), scores, strict=True))
    return values


def find_significant_pairs(
    differences: pd.DataFrame, agents: Collection[str]
) -> set[tuple[str, str]]:
    """Return each (better, worse) pair that differs after Holm's correction over all pairs.

    Args:
        differences: The paired differences on one environment.
        agents: The labels of the agents whose pairs form the family of tests.
    """
    labels = list(agents)
    pairs = differences[differences.agent.isin(labels) & differences.other.isin(labels)]
    pairs = pairs[pairs.difference > 0]
    pairs = pairs[select_holm_rejections(pairs.p_value.to_numpy(float), math.comb(len(labels), 2))]
    return set(zip(pairs.agent, pairs.other, strict=True))


def compute_ranks(means: Mapping[str, float], differences: pd.DataFrame) -> dict[str, int]:
    """Rank agents by mean return, with ties.

    In descending order, an agent takes the rank of the previous group, unless the first agent of
    that group is significantly better.

    Args:
        means: The mean return of each agent, by label.
        differences: The paired differences on the same environment.
    """
    significant_pairs = find_significant_pairs(differences, means)
    sorted_agents = sorted(means, key=lambda agent: -means[agent])
    ranks, rank = {}, 1
    for position, agent in enumerate(sorted_agents, start=1):
        if (sorted_agents[rank - 1], agent) in significant_pairs:
            rank = position
        ranks[agent] = rank
    return ranks


def make_differences_table(rows: list[Row]) -> pd.DataFrame:
    """Return the difference of each ordered pair of `rows`, paired by episode and seed."""
    records = []
    for env, env_rows in itertools.groupby(rows, lambda row: row.env):
        returns_by_agent = {
            row.agent: returns for row in env_rows if (returns := row.returns) is not None
        }
        for agent, baseline in itertools.permutations(returns_by_agent, 2):
            differences = _subtract_returns(returns_by_agent[agent], returns_by_agent[baseline])
            estimate = estimate_mean_return(differences)
            records.append((env, agent, baseline, *estimate, compute_p_value(differences)))
    return pd.DataFrame(records, columns=_DIFFERENCE_COLUMNS)


def _subtract_returns(returns: Array, baseline_returns: Array) -> Array:
    """Pair the policies by index. Merged jobs may have surplus seeds, which are then omitted."""
    policy_count = min(len(returns), len(baseline_returns))
    if policy_count == 1:
        return returns - baseline_returns
    return returns[:policy_count] - baseline_returns[:policy_count]


def make_curves_table(rows: list[Row], table: pd.DataFrame) -> pd.DataFrame:
    """Return every point of the learning curves of `rows`, scored on the scale in `table`."""
    points = []
    for row, result in zip(rows, table.itertuples(), strict=True):
        score_range = math.nan if math.isnan(result.score) else result.ceiling - result.chance
        points += [
            (row.env, row.agent, job_index, steps, mean, (mean - result.chance) / score_range)
            for job_index, outcome in enumerate(row.ordered_outcomes)
            for steps, mean in outcome.learning_curve
        ]
    return pd.DataFrame(points, columns=_CURVE_COLUMNS)


def make_result_notes(
    rows: list[Row], table: pd.DataFrame, references: Mapping[str, References]
) -> list[str]:
    """Return the failures and caveats that a reader needs to interpret the results.

    Args:
        rows: The finished rows.
        table: The result of `make_results_table`.
        references: The references of each environment that has them, by label.
    """
    notes = []
    has_single_seed = (table.training_seeds == 1) & (table.error == "")
    if single_seed_agents := ", ".join(dict.fromkeys(table.agent[has_single_seed])):
        notes.append(
            f"The interval of {single_seed_agents} covers one trained policy, not the variance of "
            "training: for that, use several training seeds."
        )
    for row, result in zip(rows, table.itertuples(), strict=True):
        title = f"{result.agent} on {result.env}"
        if result.error:
            notes.append(f"{title} failed: {result.error}")
        if result.trained_on:
            continue
        if result.steps > result.budget:
            notes.append(
                f"{title} took {result.steps:,} steps, over its budget of {result.budget:,}."
            )
        if result.budget and not (result.steps or result.error):
            notes.append(
                f"{title} took no steps in environments from env_factory, and reported none "
                "through count_steps."
            )
        warnings = {outcome.warning for outcome in row.outcomes.values()} - {""}
        notes += [f"{title}: {warning}." for warning in sorted(warnings)]
    return notes + make_ceiling_notes(table, references)


def make_ceiling_notes(table: pd.DataFrame, references: Mapping[str, References]) -> list[str]:
    """Explain each row of `table` whose mean return exceeds its ceiling in `references`."""
    notes = []
    titles_by_explanation: dict[str, list[str]] = {}
    for result in table[table.above_ceiling].itertuples():
        explanation = _explain_excess_return(result, references[result.env])
        titles_by_explanation.setdefault(explanation, []).append(f"{result.agent} on {result.env}")
    for explanation, titles in titles_by_explanation.items():
        verb = "are" if len(titles) > 1 else "is"
        notes.append(f"{'; '.join(titles)} {verb} above the ceiling, {explanation}.")
    return notes


def _explain_excess_return(result: ResultTuple, references: References) -> str:
    ceiling = getattr(references, result.ceiling_name)
    margin = math.hypot(result.mean_return - result.ci_low, 1.96 * ceiling.stderr)
    if result.mean_return - result.ceiling <= margin:
        return "but within sampling error of it"
    if result.ceiling_kind == "best known":
        return "which is only the best known"
    return "beyond its 95% interval: try another seed, and check for access to the hidden state"
