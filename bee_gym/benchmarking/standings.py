"""The conclusions of a benchmark: where the user's agent stands, and which memory is best."""

from typing import NamedTuple

from bee_gym.registry import Ladder

from .marks import find_missing_reasons, format_agent_label, format_ladder_label, parse_memory_name
from .statistics import estimate_difference
from .tables import BenchmarkTables, ScoreCell, ScoreGrid, make_profile_grid

type BestCells = dict[tuple[str, int], bool]
"""Whether each ladder's best memory is tied with another, by (agent, column index)."""

_MAX_NAMED_ITEMS = 3


class MemoryRanking(NamedTuple):
    """The best memory of `memory-ppo` on one ladder.

    Attributes:
        agent: The label of the agent with the highest mean.
        cell: Its score.
        tied_agents: The agents whose difference from it has a 95% interval that includes 0.
        agent_count: The number of memories that have a score on the ladder.
    """

    agent: str
    cell: ScoreCell
    tied_agents: list[str]
    agent_count: int


def format_headline(result: BenchmarkTables) -> str:
    """Return one sentence on how the best measured agent of `result` compares with baselines."""
    if not result.measured_agents:
        return "These are the published baselines."
    agent, agent_count = result.sorted_agents[0], len(result.measured_agents)
    subject = format_agent_label(result, agent)
    if not (env_ids := result.find_shared_rungs(agent)):
        reason = find_missing_reasons(result, agent, result.summary_ids)[0]
        return f"{subject} has no score: {' '.join(reason.split()).rstrip('.')}."
    if agent_count > 1:
        subject += f", the best of your {agent_count} agents,"
    estimate = result.summarize_rungs(agent, env_ids).estimate
    decimals = 3 if 0 < estimate.high - estimate.low < 0.015 else 2
    score, low, high = (f"{value:z.{decimals}f}" for value in estimate)
    return (
        f"{subject} scores {score} {_describe_rungs(result, env_ids)} "
        f"(95% interval {low} to {high}){_describe_rank(result, agent, len(env_ids))}."
    )


def _describe_rungs(result: BenchmarkTables, env_ids: list[str]) -> str:
    if env_ids == result.protocol.rung_ids:
        return "overall"
    ladders = [ladder for ladder in result.ladders if set(ladder.ids) <= set(env_ids)]
    if sum(len(ladder.ids) for ladder in ladders) < len(env_ids):
        return f"on {len(env_ids)} of {len(result.summary_ids)} rungs"
    if len(ladders) > _MAX_NAMED_ITEMS:
        return f"on {len(ladders)} ladders"
    return f"on {_join_names([format_ladder_label(result, ladder) for ladder in ladders])}"


def _describe_rank(result: BenchmarkTables, agent: str, rung_count: int) -> str:
    table = result.improvement
    table = table[(table.agent == agent) & table.baseline.isin(result.stored_agents)]
    if table.empty:
        if result.protocol.name == "custom":
            return "; a custom protocol has no baselines"
        return "; no baseline is published for these rungs"
    ahead_count = int((table.difference_low > 0).sum())
    better_agents = list(table.baseline[table.difference_high < 0])
    clauses = [f"ahead of {ahead_count} of {len(table)} baseline" + "s" * (len(table) > 1)]
    if tied_count := len(table) - ahead_count - len(better_agents):
        clauses.append(f"tied with {tied_count}")
    if len(better_agents) > _MAX_NAMED_ITEMS:
        clauses.append(f"behind {len(better_agents)}")
    elif better_agents:
        names = [format_agent_label(result, name, with_suffix=False) for name in better_agents]
        clauses.append(f"behind {_join_names(names)}")
    scope = "on the rungs that it shares with each, " if (table.rungs < rung_count).any() else ""
    return f": {scope}it is {_join_names(clauses)}"


def _join_names(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def rank_memories(result: BenchmarkTables, ladder: Ladder) -> MemoryRanking | None:
    """Find the best memory on `ladder`, or return None if fewer than two have a score in `result`.

    The candidates are the stored `memory-ppo` agents, which differ only in their memory. Without
    stored agents, they are the measured ones.
    """
    cells = {
        agent: cell
        for agent in result.stored_agents or result.measured_agents
        if parse_memory_name(agent)
        and (cell := result.summarize_rungs(agent, ladder.ids)).has_score
    }
    if len(cells) < 2:
        return None
    best_agent, *other_agents = sorted(cells, key=lambda agent: -cells[agent].score)
    tied_agents = [
        agent
        for agent in other_agents
        if estimate_difference(cells[best_agent].estimate, cells[agent].estimate).low <= 0
    ]
    return MemoryRanking(best_agent, cells[best_agent], tied_agents, len(cells))


def make_summary_grid(result: BenchmarkTables) -> tuple[ScoreGrid, BestCells]:
    """Return the profile of `result`, and the cell of each ladder's best memory.

    The overall score and its interquartile mean follow the ladders, if every ladder was run.
    """
    headings, rows = make_profile_grid(result)
    if result.summary_ids == result.protocol.rung_ids:
        headings = [*headings, "IQM"]
        for cells in rows.values():
            cells.append(ScoreCell(cells[-1].iqm, missing_symbol=cells[-1].missing_symbol))
    else:
        headings, rows = headings[:-1], {agent: cells[:-1] for agent, cells in rows.items()}
    best_cells = {
        (ranking.agent, index): bool(ranking.tied_agents)
        for index, ladder in enumerate(result.ladders)
        if (ranking := rank_memories(result, ladder))
    }
    return ScoreGrid(headings, rows), best_cells
