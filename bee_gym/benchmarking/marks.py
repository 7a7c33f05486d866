"""The marks that qualify a score, with the explanations that all outputs share."""

import itertools
import re
import string
from collections.abc import Iterable
from typing import NamedTuple

from bee_gym.registry import Ladder

from .results import STORED_SUFFIX, BenchmarkResults


class Mark(NamedTuple):
    """A caveat on a score.

    Attributes:
        symbol: The text beside a label, or in place of a score.
        explanation: Its meaning, as it appears in a key or in the column `note` of a CSV file.
    """

    symbol: str
    explanation: str


STORED = Mark(STORED_SUFFIX.strip(), "baseline: stored with bee-gym, and run under this protocol")
CUSTOM_LADDER = Mark("(custom)", "custom ladder: defined by the user, and not in the overall score")
READS_REWARDS = Mark("*", "reads rewards: scored against the best policy that also reads them")
SELF_REPORTED_STEPS = Mark(
    "[s]", "self-reported steps: stated by the user, so the step budget is unverified"
)
UNCOUNTED_STEPS = Mark(
    "[u]", "uncounted steps: no training steps were counted, so the step budget is unverified"
)
SINGLE_SEED = Mark("[1]", "one training seed: the interval omits the variance of training")
_RUN_MARKS = READS_REWARDS, SELF_REPORTED_STEPS, UNCOUNTED_STEPS, SINGLE_SEED
_NOT_RUN_REASON = "the overall score needs every ladder, and some were not run"


def find_run_marks(result: BenchmarkResults, agent: str, env_ids: Iterable[str]) -> list[Mark]:
    """Return the marks on how `agent` was trained and evaluated on any of `env_ids` in `result`."""
    rungs = [rung for env_id in env_ids if (rung := result.results[agent].get(env_id))]
    conditions = (
        any(rung.reads_rewards for rung in rungs),
        any(rung.step_source == "self-reported" for rung in rungs),
        any(rung.step_source == "uncounted" for rung in rungs),
        any(len(rung.by_seed) == 1 and rung.training_seeds[0] is not None for rung in rungs),
    )
    return list(itertools.compress(_RUN_MARKS, conditions))


def find_missing_reasons(result: BenchmarkResults, agent: str, env_ids: Iterable[str]) -> list[str]:
    """Return the distinct reasons why `agent` has no score on some of `env_ids` in `result`."""
    reasons = (
        result.missing.get(agent, {}).get(env_id, _NOT_RUN_REASON)
        for env_id in env_ids
        if env_id not in result.results[agent]
    )
    return list(dict.fromkeys(reasons))


def make_missing_marks(result: BenchmarkResults) -> dict[str, Mark]:
    """Return a mark, "(a)", "(b)" and so on, for each reason for a missing score in `result`."""
    env_ids = [env_id for ladder in result.ladders for env_id in ladder.ids]
    reasons = dict.fromkeys(
        reason
        for agent in result.results
        for reason in find_missing_reasons(result, agent, env_ids)
    )
    letters = (
        "".join(sequence)
        for length in itertools.count(1)
        for sequence in itertools.product(string.ascii_lowercase, repeat=length)
    )
    return {reason: Mark(f"({next(letters)})", _explain_missing(reason)) for reason in reasons}


def list_used_marks(result: BenchmarkResults) -> list[Mark]:
    """Return every mark that the reports of `result` show."""
    run_marks = {
        mark
        for agent, rungs in result.results.items()
        for mark in find_run_marks(result, agent, rungs)
    }
    return [
        *[STORED] * bool(result.stored_agents),
        *(mark for mark in _RUN_MARKS if mark in run_marks),
        *[CUSTOM_LADDER] * bool(result.custom_ladders),
        *make_missing_marks(result).values(),
    ]


def format_note(
    result: BenchmarkResults, agent: str, env_ids: list[str], is_custom: bool = False
) -> str:
    """Explain the marks of one row of a CSV file.

    Args:
        result: The results.
        agent: The row's agent.
        env_ids: The rungs that the row depends on.
        is_custom: Whether they belong to a custom ladder.
    """
    marks = [STORED] * (agent in result.stored_agents) + find_run_marks(result, agent, env_ids)
    explanations = [mark.explanation for mark in marks + [CUSTOM_LADDER] * is_custom]
    explanations += map(_explain_missing, find_missing_reasons(result, agent, env_ids))
    return "; ".join(explanations)


def format_agent_label(result: BenchmarkResults, agent: str, with_suffix: bool = True) -> str:
    """Return the label of `agent` in `result` with its marks, and "(stored)" if `with_suffix`."""
    symbols = [mark.symbol for mark in find_run_marks(result, agent, result.results[agent])]
    if agent not in result.stored_agents:
        return " ".join([agent, *symbols])
    memory = parse_memory_name(agent)
    name = f"memory-ppo: {memory}" if memory else agent.replace(STORED_SUFFIX, "")
    return " ".join([name + STORED_SUFFIX * with_suffix, *symbols])


def parse_memory_name(agent: str) -> str | None:
    """Return the memory in the label `agent`, such as "gru" for "memory-ppo(memory=gru)"."""
    match = re.fullmatch(r"memory-ppo\(memory='?(\w+)'?\)", agent.replace(STORED_SUFFIX, ""))
    return match[1] if match else None


def format_ladder_label(result: BenchmarkResults, ladder: Ladder) -> str:
    """Return the name of `ladder`, with its mark if it is a custom ladder of `result`."""
    is_custom = ladder.name in result.custom_ladders
    return f"{ladder.name} {CUSTOM_LADDER.symbol}" if is_custom else ladder.name


def format_protocol(result: BenchmarkResults) -> str:
    """Describe the protocol of `result`, and name the agents whose step budget is unverified."""
    agents = [
        agent
        for agent, rungs in result.results.items()
        if any(rung.step_source != "counted" for rung in rungs.values())
    ]
    caveat = f" (the step budget is unverified for {', '.join(agents)})" if agents else ""
    return f"{result.protocol}{caveat}"


def _explain_missing(reason: str) -> str:
    return f"no score: {' '.join(reason.split())}"
