"""The optimal agents of FlowerRecall and DelayedNectar, which are lookup tables."""

from dataclasses import dataclass
from functools import cached_property
from typing import override

from bee_gym.agent import Agent, AgentState
from bee_gym.maths import Array, Parameter, Value, floor, pick, total
from bee_gym.options import (
    make_optional_validator,
    non_negative_integer,
    option,
    per_bee,
    probability,
    raise_invalid_value,
)
from bee_gym.tasks.delayed_nectar.dynamics import (
    DelayedNectar,
    compute_cue_mapping,
    validate_cue_count,
)
from bee_gym.tasks.flower_recall.dynamics import FlowerRecall, validate_flower_count


def check_flower_count(agent_name: str, flower_count: int | None, task: FlowerRecall) -> None:
    """Raise ValueError if `flower_count` of `agent_name` is set and differs from `task`'s."""
    if flower_count not in (None, task.flower_count):
        allowed = f"None or that of the environment, {task.flower_count}"
        raise_invalid_value(f"{agent_name}'s flower_count", allowed, flower_count)


@dataclass
class RecallTable(Agent):
    r"""A table that stores each flower's nectar, and is read in the test phase.

    The table $m$ starts at 0, and is a sufficient statistic of the observations. With the one-hot
    flower $x$ and the observed nectar $y$, which is 0 in the test phase:

    $$m ← (1 − λ) m + y x$$

    $$π(\text{visit}) = (1 + m · x) / 2$$

    In the trace, `table` is $m$ and `recalled` is $m · x$.

    Attributes:
        forgetting: $λ$. At 0 the agent is optimal. Above 0, its accuracy falls toward chance with
            the number of steps since it studied a flower.
        flower_count: The size of the table. By default, from the environment.
    """

    forgetting: Parameter = option(0.0, per_bee(probability), search=(0, 1))
    flower_count: int | None = option(None, make_optional_validator(validate_flower_count))

    plays = (FlowerRecall,)

    @override
    def settings_from(self, task: FlowerRecall, action_count: int) -> dict[str, object]:
        check_flower_count("RecallTable", self.flower_count, task)
        return self.filter_unset_parameters(flower_count=task.flower_count)

    @override
    def initial_state(self) -> AgentState:
        (flower_count,) = self.known("flower_count")
        return {"table": (0.0,) * flower_count, "recalled": 0.0}

    @override
    def learn(self, state: AgentState, observation: tuple[Value, ...]) -> AgentState:
        *indicators, nectar, _ = observation
        retention = 1 - self.forgetting
        table = [
            retention * entry + nectar * indicator
            for entry, indicator in zip(state["table"], indicators, strict=True)
        ]
        products = [entry * indicator for entry, indicator in zip(table, indicators, strict=True)]
        return {"table": tuple(table), "recalled": total(products)}

    @override
    def probabilities(self, state: AgentState) -> tuple[Value, ...]:
        visit_probability = (1 + state["recalled"]) / 2
        return 1 - visit_probability, visit_probability


@dataclass
class CueTable(Agent):
    """A table of the correct action for each cue, which is given and not learnt.

    Its return is the ceiling for the agents that must learn the mapping. In the trace,
    `best_action` is the table's entry for the current cue, which is a sufficient statistic.

    Attributes:
        epsilon: $ε$, the probability of a uniformly random action. At 0 the agent is optimal.
        cue_count: The size of the table. By default, from the environment.
        mapping_seed: The seed of the table. By default, from the environment.
    """

    epsilon: Parameter = option(0.0, per_bee(probability), search=(0, 1))
    cue_count: int | None = option(None, make_optional_validator(validate_cue_count))
    mapping_seed: int | None = option(None, make_optional_validator(non_negative_integer))

    plays = (DelayedNectar,)

    @override
    def settings_from(self, task: DelayedNectar, action_count: int) -> dict[str, object]:
        if self.cue_count not in (None, task.cue_count):
            allowed = f"None or that of the environment, {task.cue_count}"
            raise_invalid_value("CueTable's cue_count", allowed, self.cue_count)
        return self.filter_unset_parameters(
            cue_count=task.cue_count, mapping_seed=task.mapping_seed
        )

    @cached_property
    def _mapping(self) -> Array:
        return compute_cue_mapping(*self.known("cue_count", "mapping_seed"))

    @override
    def initial_state(self) -> AgentState:
        return {"best_action": 0}

    @override
    def learn(self, state: AgentState, observation: tuple[Value, ...]) -> AgentState:
        (cue,) = observation
        return {"best_action": pick(self._mapping, floor(cue))}

    @override
    def probabilities(self, state: AgentState) -> tuple[Value, ...]:
        lift_probability = self.epsilon / 2 + (1 - self.epsilon) * state["best_action"]
        return 1 - lift_probability, lift_probability
