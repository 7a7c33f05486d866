"""The results that are published with the package, and the format of their files.

Version 1 is one file of scores. A later version is a directory with a file for each protocol and
agent, which has a line for each finished rung. Those hold returns, which the scale turns to scores.
"""

import json
import re
from collections.abc import Container, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from bee_gym.ceilings.scale import LATEST_VERSION, load_scale
from bee_gym.comparison.jobs import Row
from bee_gym.evaluation.training import spawn_training_seeds
from bee_gym.registry import Ladder
from bee_gym.stats import ReturnStatistics

from .protocol import BenchmarkProtocol, format_rungs, load_protocols
from .results import STORED_SUFFIX, RungResult, RungResults

PUBLISHED_DIRECTORY = Path(__file__).with_name("published")
UNPUBLISHED_REASON = "not published yet"
MEMORIES = "gru", "lstm", "mingru", "lru", "attention", "none"
PUBLISHED_AGENTS = (
    *("random", "best bee", "heuristic"),
    *(f"memory-ppo(memory={memory})" for memory in MEMORIES),
    *("ppo", "ppo-stack", "recurrent-ppo"),
)
"""The labels of the baselines of the latest version."""


def load_published_results(
    protocol_name: str,
    version: int = LATEST_VERSION,
    env_ids: Container[str] | None = None,
    directory: Path | None = None,
) -> RungResults:
    """Return the published results of each agent that has any on the selected rungs.

    Args:
        protocol_name: "full" or "quick". Any other protocol has no results.
        version: The version of the benchmark.
        env_ids: The rungs to include, or None for all.
        directory: The directory to read in place of `PUBLISHED_DIRECTORY`.
    """
    directory = directory or PUBLISHED_DIRECTORY
    if version == 1:
        rows = json.loads((directory / "1.json").read_bytes())["results"].get(protocol_name, {})
    else:
        rows = {
            agent: read_published_rows(directory, protocol_name, agent)
            for agent in PUBLISHED_AGENTS
        }
    results: RungResults = {}
    for agent, rungs in rows.items():
        for env_id, fields in rungs.items():
            if env_ids is None or env_id in env_ids:
                results.setdefault(agent + STORED_SUFFIX, {})[env_id] = (
                    _parse_version_1_row(protocol_name, env_id, fields)
                    if version == 1
                    else _parse_row(env_id, fields)
                )
    return results


def describe_unpublished_rows(
    protocol: BenchmarkProtocol, ladders: Sequence[Ladder], published: RungResults
) -> Iterator[str]:
    """Yield a sentence that lists the baselines' missing rows, if there are any.

    Args:
        protocol: The protocol. A custom one has no baselines, so it lacks none.
        ladders: The ladders to check.
        published: The result of `load_published_results`.
    """
    env_ids = {env_id for ladder in ladders for env_id in ladder.ids} & set(protocol.rung_ids)
    if protocol.name == "custom" or protocol.version == 1:
        return
    descriptions = []
    for agent in PUBLISHED_AGENTS:
        if missing_ids := env_ids - published.get(agent + STORED_SUFFIX, {}).keys():
            scope = "" if missing_ids == env_ids else f" on {format_rungs(missing_ids, ladders)}"
            descriptions.append(agent + scope)
    if descriptions:
        yield f"These baselines are {UNPUBLISHED_REASON}: {'; '.join(descriptions)}."


def _get_published_path(directory: Path, protocol_name: str, agent: str) -> Path:
    stem = "-".join(re.findall("[a-z]+", agent.replace("memory=", "")))
    return directory / str(LATEST_VERSION) / protocol_name / f"{stem}.json"


def read_published_rows(directory: Path, protocol_name: str, agent: str) -> dict[str, Any]:
    """Return the fields of each finished rung of one agent, by environment id.

    Args:
        directory: `PUBLISHED_DIRECTORY`, or a directory with its layout.
        protocol_name: "full" or "quick".
        agent: One of `PUBLISHED_AGENTS`.
    """
    path = _get_published_path(directory, protocol_name, agent)
    return dict(json.loads(path.read_bytes())) if path.exists() else {}


def write_published_row(directory: Path, protocol_name: str, agent: str, row: Row) -> None:
    """Add a finished row to its agent's file, atomically.

    Args:
        directory: `PUBLISHED_DIRECTORY`, or a directory with its layout.
        protocol_name: "full" or "quick".
        agent: One of `PUBLISHED_AGENTS`.
        row: A row whose jobs, and their transfer evaluations, all succeeded.
    """
    outcomes = row.ordered_outcomes
    fields = {
        "agent": row.agent_spec,
        **_summarize_returns(row),
        "training_seeds": [job.training_seed for job in row.jobs],
        "steps": [outcome.steps for outcome in outcomes],
        "step_source": row.step_source,
        "reads_rewards": any(outcome.reads_rewards for outcome in outcomes),
        "seconds": round(sum(outcome.seconds for outcome in outcomes)),
        "transfer": next(map(_summarize_returns, row.make_transfer_rows()), None),
        "curves": [
            [(steps, _round_digits(mean, 4)) for steps, mean in outcome.learning_curve]
            for outcome in outcomes
            if outcome.learning_curve
        ],
    }
    rows = read_published_rows(directory, protocol_name, agent) | {row.env: fields}
    lines = (
        f'"{env_id}":{json.dumps(rows[env_id], separators=(",", ":"))}'
        for env_id in BenchmarkProtocol().rung_ids
        if env_id in rows
    )
    path = _get_published_path(directory, protocol_name, agent)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_suffix(".unfinished")
    temporary_path.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
    temporary_path.replace(path)


def _round_digits(value: float, digit_count: int = 7) -> float:
    return value if isinstance(value, int) else float(f"{value:.{digit_count}g}")


def _summarize_returns(row: Row) -> dict[str, list[float]]:
    returns = row.returns
    assert returns is not None
    return {
        "mean_returns": [_round_digits(mean) for mean in returns.mean(axis=1).tolist()],
        "statistics": [_round_digits(value) for value in ReturnStatistics.from_returns(returns)],
    }


def _parse_row(env_id: str, fields: dict[str, Any]) -> RungResult:
    scale = load_scale()

    def get_score_range(rung_id: str) -> tuple[float, float]:
        chance, ceiling = scale[rung_id].chance, scale[rung_id].observer
        return chance.value, ceiling.value - chance.value

    def convert_to_scores(
        rung_id: str, summary: dict[str, Any]
    ) -> tuple[ReturnStatistics, list[float]]:
        chance, score_range = get_score_range(rung_id)
        returns = ReturnStatistics(*summary["statistics"])
        statistics = returns._replace(
            mean=(returns.mean - chance) / score_range,
            training_variance=returns.training_variance / score_range**2,
            episode_variance=returns.episode_variance / score_range**2,
        )
        return statistics, [(mean - chance) / score_range for mean in summary["mean_returns"]]

    chance, score_range = get_score_range(env_id)
    result = RungResult(
        *convert_to_scores(env_id, fields),
        training_seeds=fields["training_seeds"],
        mean_returns=fields["mean_returns"],
        steps=fields["steps"],
        step_source=fields["step_source"],
        curves=[
            [(steps, (mean - chance) / score_range) for steps, mean in curve]
            for curve in fields["curves"]
        ],
        reads_rewards=fields["reads_rewards"],
    )
    if fields["transfer"]:
        next_id = dict(pairwise(BenchmarkProtocol().rung_ids))[env_id]
        result.transfer, result.transfer_by_seed = convert_to_scores(next_id, fields["transfer"])
    return result


def _parse_version_1_row(protocol_name: str, env_id: str, fields: dict[str, Any]) -> RungResult:
    """Parse a row, and derive the seeds, returns and steps, which version 1 did not store."""
    references, curves = load_scale(1)[env_id], fields["curves"]
    ceiling = references.reward_reader if fields["reads_rewards"] else references.observer
    chance = references.chance.value
    seeds = spawn_training_seeds(
        load_protocols(1)[protocol_name].get_rung_seed(env_id), len(curves)
    )
    return RungResult(
        score=ReturnStatistics(*fields["score"]),
        by_seed=fields["by_seed"],
        training_seeds=[*seeds] or [None],
        mean_returns=[chance + score * (ceiling.value - chance) for score in fields["by_seed"]],
        steps=[curve[-1][0] for curve in curves] or [0],
        step_source="counted",
        curves=curves,
        reads_rewards=fields["reads_rewards"],
        transfer=ReturnStatistics(*fields["transfer"]) if fields["transfer"] else None,
    )
