"""The tables that are derived from a benchmark's results."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from bee_gym.registry import Ladder
from bee_gym.stats import Estimate, estimate_pooled_mean

from . import statistics
from .marks import find_missing_reasons, format_ladder_label, format_note, make_missing_marks
from .results import BenchmarkResults

_MEAN_LABEL = "all"  # In the column `rung` or `ladder`, a mean over that column.
_SCORE_COLUMNS = ("score", "score_low", "score_high")
_DIFFERENCE_COLUMNS = ("difference", "difference_low", "difference_high")
_PROFILE_THRESHOLDS = np.arange(-20, 25) / 20
# Swapping the two actions of these ladders negates a score, so its minimum is −1.
_SYMMETRIC_LADDERS = "memory", "integration", "adaptation", "capacity", "credit"
# Lower bounds on the expected return. On `navigation`, flying away at full speed earns −31.8.
_MIN_RETURNS = {"exploration": 0.0, "foraging": 0.0, "navigation": -32.0}


class ScoreCell(NamedTuple):
    """The score of one agent on one rung, or its mean over several. Missing values are NaN.

    Attributes:
        score: The mean score.
        low: The lower bound of its 95% interval.
        high: The upper bound of its 95% interval.
        iqm: The interquartile mean.
        seed_scores: The score of each seed. It is empty for a mean over rungs.
        missing_symbol: The symbol that stands for the reason if there is no score.
    """

    score: float = math.nan
    low: float = math.nan
    high: float = math.nan
    iqm: float = math.nan
    seed_scores: Sequence[float] = ()
    missing_symbol: str = "-"

    @property
    def has_score(self) -> bool:
        """Whether the score is not NaN."""
        return not math.isnan(self.score)

    @property
    def estimate(self) -> Estimate:
        """The score and its interval."""
        return Estimate(self.score, self.low, self.high)

    @property
    def solved_count(self) -> int | None:
        """The number of seeds that solve the rung, or None if they are not all-or-nothing."""
        return statistics.count_solved_seeds(self.seed_scores) if self.seed_scores else None

    @property
    def score_text(self) -> str:
        """The score, or the symbol of the reason why there is none."""
        return self.to_text() if self.has_score else self.missing_symbol

    @property
    def interval_text(self) -> str:
        """The interval, or "" if there is none."""
        return "" if math.isnan(self.low) else f"{self.low:z.2f} to {self.high:z.2f}"

    @property
    def iqm_text(self) -> str:
        """The interquartile mean, or "" if there is none."""
        return "" if math.isnan(self.iqm) else f"{self.iqm:z.2f}"

    @property
    def solved_text(self) -> str:
        """The text "solved k of n", or "" if the seeds are not all-or-nothing."""
        return f"solved {self.solved_count} of {len(self.seed_scores)}" if self.solved_count else ""

    def to_text(self, with_interval: bool = False) -> str:
        """Format the score, followed by its interval if `with_interval`. No score gives "-"."""
        interval = f" ({self.interval_text})" if with_interval else ""
        return f"{self.score:z.2f}{interval}" if self.has_score else "-"


class ScoreGrid(NamedTuple):
    """A table of scores for a report or a figure.

    Attributes:
        headings: The column headings.
        rows: The cells of each agent by label, in the order of `BenchmarkTables.sorted_agents`.
    """

    headings: list[str]
    rows: dict[str, list[ScoreCell]]


class BenchmarkTables(BenchmarkResults):
    """The results with their tables, from which reports and figures are made."""

    @cached_property
    def table(self) -> pd.DataFrame:
        """Each agent's score on each rung, ladder and overall, as in `benchmark.csv`."""
        groups = []
        for ladder in self.ladders:
            groups += [(ladder.name, str(n), [env_id]) for n, env_id in enumerate(ladder.ids, 1)]
            groups.append((ladder.name, _MEAN_LABEL, ladder.ids))
        # Every ladder of a version has four rungs, so this is also the mean of the ladders.
        groups.append((_MEAN_LABEL, _MEAN_LABEL, self.protocol.rung_ids))
        rows = []
        for agent in self.results:
            for name, rung, env_ids in groups:
                cell = self.summarize_rungs(agent, env_ids)
                seed_scores = self.get_seed_scores(agent, env_ids) if cell.has_score else []
                counts = min(map(len, seed_scores), default=None), cell.solved_count
                note = format_note(self, agent, env_ids, name in self.custom_ladders)
                rows.append((agent, name, rung, *cell.estimate, cell.iqm, *counts, note))
        columns = ["agent", "ladder", "rung", *_SCORE_COLUMNS, "iqm", "seeds", "solved", "note"]
        return pd.DataFrame(rows, columns=columns).astype({"seeds": "Int64", "solved": "Int64"})

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The score of each training seed on each rung, as in `scores.csv`."""
        rows = []
        for agent, rungs in self.results.items():
            for ladder in self.ladders:
                for number, env_id in enumerate(ladder.ids, start=1):
                    note = format_note(self, agent, [env_id], ladder.name in self.custom_ladders)
                    if rung := rungs.get(env_id):
                        fields = rung.training_seeds, rung.by_seed, rung.mean_returns, rung.steps
                        seeds = zip(*fields, strict=True)
                        rows += [(agent, ladder.name, number, *seed, note) for seed in seeds]
        columns = ["agent", "ladder", "rung", "training_seed", "score", "mean_return", "steps"]
        return pd.DataFrame(rows, columns=[*columns, "note"]).astype({"training_seed": "Int64"})

    @cached_property
    def transfer(self) -> pd.DataFrame:
        """Each policy's score on the next rung, as in `transfer.csv`."""
        rows = []
        for ladder in (ladder for ladder in self.ladders if ladder.transfer):
            for agent in self.results:
                for number, (source_id, target_id) in enumerate(pairwise(ladder.ids), start=1):
                    estimate = self.summarize_transfer(agent, source_id, target_id).estimate
                    note = format_note(self, agent, [source_id], ladder.name in self.custom_ladders)
                    rows.append((agent, ladder.name, number, number + 1, *estimate, note))
        columns = ["agent", "ladder", "trained_on", "rung", *_SCORE_COLUMNS, "note"]
        return pd.DataFrame(rows, columns=columns)

    @cached_property
    def profile(self) -> pd.DataFrame:
        """A row per agent, with its score on each ladder and overall.

        The rows are in descending order of the mean, for which a missing rung counts as chance.
        """
        means = self.table[self.table.rung == _MEAN_LABEL]
        means = means.replace({"ladder": {_MEAN_LABEL: "overall"}})
        scores = means.pivot(index="agent", columns="ladder", values="score")
        agents = sorted(self.results, key=self._make_sort_key, reverse=True)
        return scores.loc[agents, [*(ladder.name for ladder in self.ladders), "overall"]]

    @cached_property
    def improvement(self) -> pd.DataFrame:
        """Each measured agent against each other agent, as in `improvement.csv`.

        A pair is compared on the rungs where both have a score, and is omitted if there are none.
        """
        rows = []
        for agent in self.measured_agents:
            for baseline in self.sorted_agents:
                if agent == baseline or not (env_ids := self.find_shared_rungs(agent, baseline)):
                    continue
                pair = agent, baseline
                probability = statistics.compute_improvement_probability(
                    *(self.get_seed_scores(label, env_ids) for label in pair)
                )
                difference = statistics.estimate_difference(
                    *(self.summarize_rungs(label, env_ids).estimate for label in pair)
                )
                is_custom = env_ids[0] not in self.protocol.rung_ids
                notes = (format_note(self, label, env_ids, is_custom) for label in pair)
                rows.append((*pair, len(env_ids), probability, *difference, *notes))
        columns = ["agent", "baseline", "rungs", "probability", *_DIFFERENCE_COLUMNS]
        return pd.DataFrame(rows, columns=[*columns, "note", "baseline_note"])

    @cached_property
    def performance_profiles(self) -> pd.DataFrame:
        """The fraction of runs above each score, with a column per agent that has all rungs."""
        profiles = {
            agent: statistics.compute_performance_profile(
                self.get_seed_scores(agent, self.summary_ids), _PROFILE_THRESHOLDS
            )
            for agent in self.sorted_agents
            if self.find_shared_rungs(agent) == self.summary_ids
        }
        return pd.DataFrame(profiles, pd.Index(_PROFILE_THRESHOLDS, name="threshold"))

    @cached_property
    def sorted_agents(self) -> list[str]:
        """The measured agents and then the stored agents, each in the order of `profile`."""
        return sorted(self.profile.index, key=lambda agent: agent in self.stored_agents)

    @cached_property
    def summary_ids(self) -> list[str]:
        """The rungs on which agents are compared: those of custom ladders only if no others ran."""
        ladders = [ladder for ladder in self.ladders if ladder.name not in self.custom_ladders]
        return [env_id for ladder in ladders or self.ladders for env_id in ladder.ids]

    def find_shared_rungs(self, *agents: str) -> list[str]:
        """Return those of `summary_ids` on which all `agents` have a score."""
        return [
            env_id
            for env_id in self.summary_ids
            if all(env_id in self.results[agent] for agent in agents)
        ]

    def get_seed_scores(self, agent: str, env_ids: Sequence[str]) -> list[list[float]]:
        """Return the score of each seed of `agent`, for each of `env_ids`."""
        return [self.results[agent][env_id].by_seed for env_id in env_ids]

    def summarize_rungs(self, agent: str, env_ids: Sequence[str]) -> ScoreCell:
        """Return the mean score of `agent` on `env_ids`.

        There is none if a rung is missing, since omitting a hard one would inflate the mean.
        """
        key = agent, tuple(env_ids)
        if key not in self._cell_cache:
            self._cell_cache[key] = self._compute_cell(agent, env_ids)
        return self._cell_cache[key]

    def summarize_transfer(self, agent: str, source_id: str, target_id: str) -> ScoreCell:
        """Return the score on `target_id` of the policies that `agent` trained on `source_id`."""
        if not (rung := self.results[agent].get(source_id)):
            return self.summarize_rungs(agent, [source_id])
        if not rung.transfer:
            return ScoreCell()
        limits = self._compute_score_limits(target_id, rung.reads_rewards)
        if not (seed_scores := rung.transfer_by_seed):
            estimate = estimate_pooled_mean([rung.transfer])
            return ScoreCell(*statistics.clip_interval(estimate, limits))
        estimate = statistics.estimate_mean_score([seed_scores], [rung.transfer], limits)
        return ScoreCell(*estimate, seed_scores=seed_scores)

    @cached_property
    def _cell_cache(self) -> dict[tuple[str, tuple[str, ...]], ScoreCell]:
        return {}

    @cached_property
    def _missing_symbols(self) -> dict[str, str]:
        return {reason: mark.symbol for reason, mark in make_missing_marks(self).items()}

    @cached_property
    def _builtin_ladder_names(self) -> dict[str, str]:
        return {env_id: ladder.name for ladder in self.protocol.ladders for env_id in ladder.ids}

    def _compute_cell(self, agent: str, env_ids: Sequence[str]) -> ScoreCell:
        if reasons := find_missing_reasons(self, agent, env_ids):
            return ScoreCell(missing_symbol=self._missing_symbols.get(reasons[0], "-"))
        rungs = [self.results[agent][env_id] for env_id in env_ids]
        rung_limits = [
            self._compute_score_limits(env_id, rung.reads_rewards)
            for env_id, rung in zip(env_ids, rungs, strict=True)
        ]
        min_score, max_score = np.mean(rung_limits, axis=0).tolist()
        scores = self.get_seed_scores(agent, env_ids)
        estimate = statistics.estimate_mean_score(
            scores, [rung.score for rung in rungs], (min_score, max_score)
        )
        iqm = statistics.compute_interquartile_mean(scores)
        return ScoreCell(*estimate, iqm, scores[0] if len(scores) == 1 else ())

    def _compute_score_limits(self, env_id: str, reads_rewards: bool) -> tuple[float, float]:
        """Return the bounds on any policy's expected score, which are infinite if unknown."""
        references, name = self.scale[env_id], self._builtin_ladder_names.get(env_id, "")
        ceiling = references.reward_reader if reads_rewards else references.observer
        bounds = ceiling, references.upper_bound, references.all_knowing
        max_return = next((bound.value for bound in bounds if bound and bound.proven), math.inf)
        chance = references.chance.value
        min_score, max_score = (
            (limit - chance) / (ceiling.value - chance)
            for limit in (_MIN_RETURNS.get(name, -math.inf), max_return)
        )
        return -1.0 if name in _SYMMETRIC_LADDERS else min_score, max_score

    def _make_sort_key(self, agent: str) -> tuple[bool, float]:
        env_ids = self.find_shared_rungs(agent)
        return bool(env_ids), sum(self.results[agent][env_id].score.mean for env_id in env_ids)


def make_profile_grid(result: BenchmarkTables) -> ScoreGrid:
    """Return each agent's mean score in `result`, on each ladder and overall."""
    headings = [*(format_ladder_label(result, ladder) for ladder in result.ladders), "overall"]
    groups = [*(ladder.ids for ladder in result.ladders), result.protocol.rung_ids]
    return _make_score_grid(result, headings, groups)


def make_ladder_grid(result: BenchmarkTables, ladder: Ladder) -> ScoreGrid:
    """Return each agent's score in `result` on each rung of `ladder`, and their mean."""
    headings = [*(rung.label for rung in ladder.rungs), "mean"]
    return _make_score_grid(result, headings, [*([env_id] for env_id in ladder.ids), ladder.ids])


def make_transfer_grid(result: BenchmarkTables, ladder: Ladder) -> ScoreGrid:
    """Return each agent's score in `result` after transfer to the next rung of `ladder`."""
    headings = [f"{source.label} → {target.label}" for source, target in pairwise(ladder.rungs)]
    rows = {
        agent: [result.summarize_transfer(agent, *env_ids) for env_ids in pairwise(ladder.ids)]
        for agent in result.sorted_agents
    }
    return ScoreGrid(headings, rows)


def _make_score_grid(
    result: BenchmarkTables, headings: list[str], groups: list[list[str]]
) -> ScoreGrid:
    rows = {
        agent: [result.summarize_rungs(agent, env_ids) for env_ids in groups]
        for agent in result.sorted_agents
    }
    return ScoreGrid(headings, rows)
