"""The results of a competition: the ranking, the entries held for review, and their display."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import pandas as pd

from bee_gym.ceilings import References
from bee_gym.comparison.results import (
    RELATIVE_TOLERANCE,
    ComparisonResults,
    ResultTuple,
    compute_ranks,
)
from bee_gym.output.terminal import choose_number_format, escape_unprintable, list_ranking_gaps
lazy from bee_gym.comparison.report import render_template

from .entries import StagedEntry

_RANKED, _HELD, _FAILED = _STATUS_ORDER = "ranked", "held", "failed"
_METRIC_COLUMNS = ["mean_return", "ci_low", "ci_high", "score"]
_GAP_COLUMNS = {"difference": "behind", "ci_low": "behind_low", "ci_high": "behind_high"}
_MAX_Z_SCORE = 4  # An optimal entry exceeds this by chance once in 30,000 competitions.
_MAX_BUDGET_RATIO = 1.1  # A trainer may finish its last rollout.
_MAX_NAME_WIDTH = 60


@dataclass(repr=False, eq=False)
class Competition:
    """The ranking of a class's entries. Printing it shows a table.

    Attributes:
        table: A row for each entry, as in `ranking.csv`.
        env: The environment's label.
        episodes: The number of evaluation episodes.
        seed: The seed that reproduces the episodes.
        settings: The limits, and the versions of bee-gym and its libraries.
        references: The chance level and the ceilings, or None if the environment has none.
        ignored_files: The names of the files that are not entries.
        page: The path of the HTML page, beside the CSV file, or None if no files were written.
    """

    table: pd.DataFrame
    env: str
    episodes: int
    seed: int
    settings: dict[str, Any]
    references: References | None
    ignored_files: list[str]
    page: Path | None = None

    def to_html(self) -> str:
        """Return the ranking as a self-contained HTML page."""
        ranked_rows = self._select_rows(_RANKED)
        reference_values = {}
        if self.references:
            reference_values["chance"] = self.references.chance.value
            reference_values["ceiling"] = self.references.observer.value
        bounds = [bound for row in ranked_rows for bound in (row.ci_low, row.ci_high)]
        bounds += reference_values.values()
        low, high = min(bounds, default=0), max(bounds, default=0)
        return render_template(
            files(__package__) / "ranking.html",
            competition=self,
            ranked_rows=ranked_rows,
            held_rows=self._select_rows(_HELD),
            failed_rows=self._select_rows(_FAILED),
            reference_values=reference_values,
            format_return=self._format_return,
            to_percent=lambda value: f"{100 * (value - low) / (high - low or 1):.1f}",
        )

    def __repr__(self) -> str:
        lines = [f"{self.env}, {self.episodes:,} episodes, seed {self.seed}", ""]
        width = min(_MAX_NAME_WIDTH, max(map(len, self.table.entry)))
        for row in self._select_rows(_RANKED):
            mean, low, high = map(self._format_return, (row.mean_return, row.ci_low, row.ci_high))
            lines.append(f"{row.rank_label:>6}  {row.entry:<{width}}  {mean:>8}  [{low}, {high}]")
        for row in (*self._select_rows(_HELD), *self._select_rows(_FAILED)):
            lines.append(f"{row.status:>6}  {row.entry:<{width}}  {row.reason}")
        if self.ignored_files:
            lines += ["", f"Not entries: {', '.join(self.ignored_files)}"]
        return "\n".join(escape_unprintable(line.replace("\n", " "), "utf-8") for line in lines)

    def _select_rows(self, status: str) -> list[Any]:
        """Return the rows that have `status`, as named tuples with the added field `rank_label`."""
        table = self.table[self.table.status == status]
        tie_mask = table["rank"].duplicated(keep=False)
        rank_labels = [
            f"{rank}{'=' * is_tied}" for rank, is_tied in zip(table["rank"], tie_mask, strict=True)
        ]
        return list(table.assign(rank_label=rank_labels).itertuples())

    def _format_return(self, value: float) -> str:
        """Format `value` with the precision that suits the best entry and the ranks' gaps."""
        ranked = self.table[self.table.status == _RANKED]
        means = ranked.mean_return.tolist()
        gaps = list_ranking_gaps(means, ranked["rank"].tolist())
        return format(value, choose_number_format(means[:1] or [value], gaps))


def make_ranking_table(
    comparison: ComparisonResults, entries: list[StagedEntry], accepted_names: Collection[str]
) -> pd.DataFrame:
    """Return a row for each entry, sorted by status and then by descending mean return.

    Args:
        comparison: The results of the entries on one environment.
        entries: All entries, including those that could not be run.
        accepted_names: The entries to rank even if they would be held for review.
    """
    references = next(iter(comparison.references.values()), None)
    results = {result.agent: result for result in comparison.table.itertuples()}
    outcomes = {row.agent: row.outcomes[0] for row in comparison.rows}
    rows: dict[str, dict[str, object]] = {}
    for entry in entries:
        if error := entry.format_error(outcomes.get(entry.label)):
            rows[entry.label] = {"entry": entry.name, "status": _FAILED, "reason": error}
            continue
        result = results[entry.label]
        reason = _find_review_reason(result, references)
        rows[entry.label] = {
            "entry": entry.name,
            "status": _HELD if reason and entry.name not in accepted_names else _RANKED,
            "reason": reason,
            "training_steps": result.steps,
            **{column: getattr(result, column) for column in _METRIC_COLUMNS},
        }
    columns = ["entry", "status", *_METRIC_COLUMNS, "training_steps", "reason"]
    table = pd.DataFrame(list(rows.values()), list(rows), columns)
    table = table.astype(dict.fromkeys(_METRIC_COLUMNS, float) | {"training_steps": "Int64"})

    ranked_labels, differences = table.index[table.status == _RANKED], comparison.differences
    ranks = compute_ranks(table.mean_return[ranked_labels].to_dict(), differences)
    table.insert(0, "rank", pd.Series(ranks, dtype="Int64"))
    table = table.sort_values("mean_return", ascending=False, kind="stable")
    table = table.sort_values(
        "status", key=lambda statuses: statuses.map(_STATUS_ORDER.index), kind="stable"
    )
    gap_mask = (differences.agent == table.index[0]) & differences.other.isin(ranked_labels)
    gaps = differences[gap_mask].set_index("other")
    table = table.join(gaps[list(_GAP_COLUMNS)].rename(columns=_GAP_COLUMNS).astype(float))
    return table[[*table.columns.drop("reason"), "reason"]].reset_index(drop=True)


def _find_review_reason(result: ResultTuple, references: References | None) -> str:
    """Return why `result` may be unfair, so that the instructor should read the entry, or ""."""
    if result.steps > _MAX_BUDGET_RATIO * result.budget:
        return f"it trained for {result.steps:,} steps, and the budget is {result.budget:,}"
    if references is None:
        return ""
    if result.reads_rewards and references.reward_reader.value > references.observer.value:
        return "its update() receives the rewards, which on this task reveal the hidden state"
    bound = references.upper_bound or references.observer
    stderr = math.hypot((result.mean_return - result.ci_low) / 1.96, bound.stderr)
    max_excess = _MAX_Z_SCORE * stderr + RELATIVE_TOLERANCE * abs(bound.value)
    if result.mean_return - bound.value <= max_excess:
        return ""
    description = "the maximum that observations allow" if bound.proven else "the best known result"
    return (
        f"its mean return is more than {_MAX_Z_SCORE} standard errors above {bound.value:,.5g}, "
        f"{description}"
    )
