"""Simple heuristics with a few numbers of state, which are baselines for the benchmark's ladders.

A learnt policy that scores no higher than one of these has not shown that it uses more memory.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import override

from bee_gym.agent import ActionNoise, Agent, AgentState
from bee_gym.maths import Parameter, Value, clip, cos, maximum, minimum, one_hot, sin, total, where
from bee_gym.options import (
    finite_number,
    make_integer_validator,
    make_optional_validator,
    make_pair_validator,
    non_negative,
    non_negative_integer,
    option,
    per_bee,
    positive,
    probability,
    raise_invalid_value,
    validate_bool,
)
from bee_gym.tasks import ContextSwitch, FlowerRecall, ForestField, Homing, ManyFlowers, PeaksForage
from bee_gym.tasks.flower_recall.dynamics import validate_flower_count
from bee_gym.tasks.homing.kalman import rotate_vector

from .lookup_tables import check_flower_count

_RATE_PER_SWITCH_RATE = 6.0  # Fitted on the `integration` ladder.
_MIN_DEFAULT_RATE = 1e-6  # With no switches, a rate near 0 weights all colours equally.


@dataclass
class MovingAverage(Agent):
    r"""An exponential moving average of the colour, whose sign is the reported context.

    $$m ← m + α (f − b − m)$$

    It reports forest if $m ≥ 0$, so it assumes that the forest has the higher mean colour. It
    ignores any feedback. In the trace, `average` is $m$ and `baseline` is $b$.

    Attributes:
        rate: $α$. By default, 6 times the environment's switch probability, and at most 1.
        subtract_mean: If True, $b$ is the mean of the episode's colours so far, which cancels an
            unknown `colour_shift`. Otherwise $b$ is 0.
    """

    rate: Parameter | None = option(
        None, make_optional_validator(per_bee(probability)), search=(0, 1)
    )
    subtract_mean: bool = option(False, validate_bool)

    plays = (ContextSwitch,)

    @override
    def settings_from(self, task: ContextSwitch, action_count: int) -> dict[str, object]:
        if task.detector and not self.subtract_mean:
            allowed = "True if the environment has a detector, since spike counts are non-negative"
            raise_invalid_value("MovingAverage's subtract_mean", allowed, self.subtract_mean)
        rate = clip(_RATE_PER_SWITCH_RATE * task.switch_rate, _MIN_DEFAULT_RATE, 1.0)
        return self.filter_unset_parameters(rate=rate)

    @override
    def initial_state(self) -> AgentState:
        self.known("rate")
        return {"average": 0.0, "baseline": 0.0, "_step_count": 0}

    @override
    def learn(self, state: AgentState, observation: tuple[Value, ...]) -> AgentState:
        colour, average = observation[0], state["average"]
        if self.subtract_mean:
            step_count = state["_step_count"] + 1
            baseline = state["baseline"] + (colour - state["baseline"]) / step_count
            state = {"baseline": baseline, "_step_count": step_count}
        error = colour - state["baseline"] - average
        return state | {"average": average + self.rate * error}

    @override
    def probabilities(self, state: AgentState) -> tuple[Value, ...]:
        forest_prob = 1.0 * (state["average"] >= 0)
        return forest_prob, 1 - forest_prob


@dataclass
class RewardCounter(Agent):
    """One counter for a Bernoulli bandit, which decides when to move on to the next arm.

    The counter gains 1 for a success and loses `penalty` for a failure. When it is negative, the
    agent selects the next arm, cyclically, and resets the counter to 0. It therefore stays on an
    arm whose success rate exceeds `penalty / (1 + penalty)`.

    Attributes:
        penalty: The decrement for a failure.
        arm_count: The number of arms. By default, from the environment.
        success_threshold: A reward above this is a success. By default, the midpoint of the
            environment's reward range.
    """

    penalty: Parameter = option(4.0, per_bee(non_negative), search=(0, 20))
    arm_count: int | None = option(None, make_optional_validator(make_integer_validator(2)))
    success_threshold: float | None = option(None, make_optional_validator(finite_number))

    plays = (ManyFlowers,)

    @override
    def settings_from(self, task: ManyFlowers, action_count: int) -> dict[str, object]:
        if self.arm_count not in (None, action_count):
            allowed = f"None or that of the environment, {action_count}"
            raise_invalid_value("RewardCounter's arm_count", allowed, self.arm_count)
        return self.filter_unset_parameters(
            arm_count=action_count, success_threshold=sum(task.nectar_range) / 2
        )

    @override
    def initial_state(self) -> AgentState:
        self.known("arm_count", "success_threshold")
        return {"counter": 0.0, "arm": 0, "_started": False}

    @override
    def learn(self, state: AgentState, observation: tuple[Value, ...]) -> AgentState:
        increment = where(observation[-1] > self.success_threshold, 1.0, -self.penalty)
        counter = where(state["_started"], state["counter"] + increment, 0.0)
        is_switch = counter < 0
        arm = (state["arm"] + is_switch) % self.arm_count
        return {"counter": where(is_switch, 0.0, counter), "arm": arm, "_started": True}

    @override
    def probabilities(self, state: AgentState) -> tuple[Value, ...]:
        (arm_count,) = self.known("arm_count")
        return tuple(1.0 * indicator for indicator in one_hot(state["arm"], arm_count))


def _validate_signal_range(name: str, value: object) -> tuple[float, float]:
    low, high = make_pair_validator(finite_number, "(low, high)")(name, value)
    if low >= high:
        raise_invalid_value(name, "a (low, high) pair with low < high", value)
    return low, high


@dataclass
class HillClimber(Agent):
    r"""Hill climbing on the colour, with restarts and an estimate of which colours pay.

    $x$ is the colour or spike count, rescaled to [−1, 1]. The weight $w$ is a moving average of its
    product with the centred reward, and its sign says which direction is uphill:

    $$w ← w + α ((2 r − 1) x − w)$$

    While it climbs, it turns if

    $$\text{sign}(w) (x_{t−1} − x_t) − c (r − 1/2) > θ$$

    If the value $\text{sign}(w) x$ stays below `target_value` for `climb_steps` steps, it restarts:
    it flies straight for `restart_steps` steps, or until it reaches that value. On ForestField it
    keeps the detector tuned to the mixture. In the trace, `weight` is $w$, and `timer` counts the
    steps of the current climb and restart.

    Attributes:
        learning_rate: $α$.
        threshold: $θ$. If it is negative, the agent also turns on a plateau.
        reward_weight: $c$.
        target_value: The value at or above which `timer` is reset.
        climb_steps: The number of steps below `target_value` before a restart.
        restart_steps: The maximum length of a restart.
        signal_range: The (low, high) range of the colour or spike count. By default, from the
            environment.
        selects_tuning: Whether an action includes a tuning, as on ForestField. By default, from the
            environment.
    """

    learning_rate: Parameter = option(0.05, per_bee(probability), search=(0, 0.3))
    threshold: Parameter = option(0.0, per_bee(finite_number), search=(-0.03, 0.03))
    reward_weight: Parameter = option(0.0, per_bee(non_negative), search=(0, 1))
    target_value: Parameter = option(0.5, per_bee(finite_number), search=(0, 1))
    climb_steps: Parameter = option(20.0, per_bee(non_negative), search=(0, 40))
    restart_steps: Parameter = option(15.0, per_bee(non_negative), search=(0, 40))
    signal_range: tuple[float, float] | None = option(
        None, make_optional_validator(_validate_signal_range)
    )
    selects_tuning: bool | None = option(None, make_optional_validator(validate_bool))

    plays = (PeaksForage, ForestField)

    @override
    def settings_from(
        self, task: PeaksForage | ForestField, action_count: int
    ) -> dict[str, object]:
        is_forest_field = isinstance(task, ForestField)
        if self.selects_tuning not in (None, is_forest_field):
            allowed = f"None or {is_forest_field} on {type(task).__name__}"
            raise_invalid_value("HillClimber's selects_tuning", allowed, self.selects_tuning)
        return self.filter_unset_parameters(
            signal_range=next(iter(task.bounds.values())), selects_tuning=is_forest_field
        )

    @override
    def initial_state(self) -> AgentState:
        self.known("signal_range", "selects_tuning")
        return {"weight": 0.0, "timer": 0, "_signal": 0.0, "_is_turn": False, "_started": False}

    @override
    def learn(self, state: AgentState, observation: tuple[Value, ...]) -> AgentState:
        ((low, high),) = self.known("signal_range")
        signal, reward = 2 * (observation[0] - low) / (high - low) - 1, observation[-1]
        error = (2 * reward - 1) * signal - state["weight"]
        weight = state["weight"] + state["_started"] * self.learning_rate * error
        sign, timer = where(weight >= 0, 1.0, -1.0), state["timer"] + 1
        is_expired = timer >= self.climb_steps + self.restart_steps
        timer = where(is_expired | (sign * signal >= self.target_value), 0, timer)
        decrease = sign * (state["_signal"] - signal) - self.reward_weight * (reward - 0.5)
        is_turn = (timer <= self.climb_steps) & (decrease > self.threshold)
        return {
            "weight": weight,
            "timer": timer,
            "_signal": signal,
            "_is_turn": is_turn,
            "_started": True,
        }

    @override
    def probabilities(self, state: AgentState) -> tuple[Value, ...]:
        turn_prob = 1.0 * state["_is_turn"]
        padding = (0.0, 0.0) if self.selects_tuning else ()  # For the two other tunings.
        return *padding, 1 - turn_prob, turn_prob, *padding


def compute_group_sizes(flower_count: int, group_count: int) -> list[int]:
    """Partition `flower_count` flowers into at most `group_count` groups of similar, odd sizes.

    A majority of 2n flowers predicts no more of them than a majority of 2n − 1, so at most one
    group, the last, has an even size.
    """
    group_count = min(group_count, flower_count)
    pair_count, remainder = divmod(flower_count - group_count, 2)
    pairs_per_group, extra_pair_count = divmod(pair_count, group_count)
    sizes = [1 + 2 * (pairs_per_group + (index < extra_pair_count)) for index in range(group_count)]
    sizes[-1] += remainder
    return sizes


@dataclass
class RecallSketch(Agent):
    """A lossy summary of the study phase: the indices of a few full flowers, and a few sums.

    The flowers are partitioned by index into `sum_count + 1` groups. The agent stores the lowest
    `index_count` indices of full flowers in the first group, which determine every flower up to the
    last of them. For each other group it stores the sum of the nectar. That gives the first group's
    sum too, because the nectar of all flowers sums to 0.

    It visits a flower that is known to be full, or an undetermined one if the undetermined flowers
    of its group have a positive sum. In the trace, `recalled` is positive if it will visit.

    Attributes:
        index_count: The number of stored indices. From `flower_count / 2` on, the agent is optimal.
        sum_count: The number of stored sums. From `flower_count - 1` on, the agent is optimal.
        flower_count: The number of flowers. By default, from the environment.
    """

    index_count: int = option(6, non_negative_integer)
    sum_count: int = option(2, non_negative_integer)
    flower_count: int | None = option(None, make_optional_validator(validate_flower_count))

    plays = (FlowerRecall,)

    @override
    def settings_from(self, task: FlowerRecall, action_count: int) -> dict[str, object]:
        check_flower_count("RecallSketch", self.flower_count, task)
        return self.filter_unset_parameters(flower_count=task.flower_count)

    @cached_property
    def _group_ends(self) -> list[int]:
        """The index after each group. The first has 2 more flowers for each stored index."""
        (flower_count,) = self.known("flower_count")
        prefix_size = 2 * self.index_count
        if prefix_size >= flower_count:
            return [flower_count]
        sizes = compute_group_sizes(flower_count - prefix_size, self.sum_count + 1)
        return [prefix_size + end for end in accumulate(reversed(sizes))]

    @override
    def initial_state(self) -> AgentState:
        first_end, *other_ends = self._group_ends
        # `first_end` marks an unused slot, since it exceeds every index of the first group.
        indices = (float(first_end),) * min(self.index_count, first_end)
        return {"_indices": indices, "_sums": (0.0,) * len(other_ends), "recalled": 0.0}

    @override
    def learn(self, state: AgentState, observation: tuple[Value, ...]) -> AgentState:
        *indicators, nectar, _ = observation
        flower = total([index * indicator for index, indicator in enumerate(indicators)])
        first_end = float(self._group_ends[0])
        indices, candidate = [], where(nectar > 0, minimum(flower, first_end), first_end)
        for index in state["_indices"]:  # Insertion into a sorted list, which drops the highest.
            indices.append(minimum(index, candidate))
            candidate = maximum(index, candidate)

        last_index = indices[-1] if indices else -1.0
        determined_sum = 2 * len(indices) - (last_index + 1)
        is_stored = total([0.0, *(1.0 * (index == flower) for index in indices)]) > 0
        sums, recalled = [], -total([determined_sum, *state["_sums"]])
        recalled = where(flower <= last_index, where(is_stored, 1.0, -1.0), recalled)
        for (start, end), group_sum in zip(pairwise(self._group_ends), state["_sums"], strict=True):
            is_member = (flower >= start) & (flower < end)
            sums.append(group_sum + is_member * nectar)
            recalled = where(is_member, group_sum, recalled)
        return {"_indices": tuple(indices), "_sums": tuple(sums), "recalled": recalled}

    @override
    def probabilities(self, state: AgentState) -> tuple[Value, ...]:
        visit_prob = 1.0 * (state["recalled"] > 0)
        return 1 - visit_prob, visit_prob


@dataclass
class DeadReckoning(Agent):
    r"""Unfiltered path integration: one vector to the hive, in the body frame.

    The vector $h$ is in units of one homeward step at full speed. With the observed turn $θ$, the
    rotation matrix $R$ and the observed velocity $u$, each outbound step gives

    $$h ← R(−θ) h − g u$$

    On the homeward leg the action is $h$, clipped, and is subtracted from $h$. In the trace,
    `to_hive` is $h$, as (forward, left).

    Attributes:
        gain: $g$. The best value decreases with `outbound_steps`, and `tuned` finds it.
    """

    gain: Parameter = option(0.6, per_bee(positive), search=(0.1, 2.5))

    plays = (Homing,)
    action_ranges = tuple(Homing.action_bounds.values())

    @override
    def initial_state(self) -> AgentState:
        return {"to_hive": (0.0, 0.0), "_is_homeward": False}

    @override
    def learn(self, state: AgentState, observation: tuple[Value, ...]) -> AgentState:
        forward, left, turn, homeward_flag = observation
        # The first observation with the flag set still has an outbound velocity.
        gain = where(state["_is_homeward"], 1.0, self.gain)
        hive_forward, hive_left = state["to_hive"]
        hive_forward, hive_left = rotate_vector(hive_forward, hive_left, cos(turn), -sin(turn))
        to_hive = hive_forward - gain * forward, hive_left - gain * left
        return {"to_hive": to_hive, "_is_homeward": homeward_flag > 0}

    @override
    def choose_continuous_action(self, state: AgentState, noise: ActionNoise) -> tuple[Value, ...]:
        return tuple(clip(distance, -1.0, 1.0) for distance in state["to_hive"])
