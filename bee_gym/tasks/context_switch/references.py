"""The reference scores of ContextSwitch.

Actions do not affect the state, so the optimal policy chooses the more probable context.
"""

from collections.abc import Iterator
from functools import lru_cache, partial

import numpy as np
from scipy.special import expit

from bee_gym.ceilings.gaussian import clamp_stds, compute_normal_bin_probabilities
from bee_gym.ceilings.reference import Reference, References, in_order
from bee_gym.ceilings.simulation import (
    Rollout,
    estimate_reference,
    simulate_total_scores,
    spawn_simulation_seeds,
)
from bee_gym.evaluation.loading import load_agent
from bee_gym.maths import Array, Value

from .dynamics import ContextSwitch

_STEP_BUDGET, _JOINT_STEP_BUDGET = 4e6, 4e5
_COLOUR_BIN_EDGES = np.linspace(-8, 8, 16_001)  # in standard deviations


@lru_cache
def compute_context_references(task: ContextSwitch, steps: int) -> References:
    """Compute the references of an episode of `task` with `steps` steps."""
    task = task.replace(stds=clamp_stds(task.stds, task.shifted_means))
    likelihoods = _compute_observation_likelihoods(task)

    def compute_accuracy(prior: float) -> float:
        return float(np.max(likelihoods * [[prior], [1 - prior]], axis=0).sum())

    # The first reward reveals the context, after which periodic switches are predictable.
    later_accuracy = (
        1
        if task.period
        else (compute_accuracy(task.switch_prob) + compute_accuracy(1 - task.switch_prob)) / 2
    )
    value = compute_accuracy(0.5) + (steps - 1) * later_accuracy
    observer = reward_reader = Reference(value, "exact", "Bayes' rule, given the last context")
    if not task.feedback:
        seeds = spawn_simulation_seeds(_STEP_BUDGET, steps)
        returns = simulate_total_scores(partial(run_bayes_filter, task), task, steps, seeds)
        method = "the Bayes filter" + (", counting flowers" if task.period else "")
        observer = estimate_reference(returns, steps, "simulated", method)
    return _add_chance_and_oracle(steps, observer, reward_reader)


@lru_cache
def compute_joint_references(task: ContextSwitch, steps: int) -> References | None:
    """Compute the references of a task with randomized options, by filtering over them too.

    Args:
        task: The task.
        steps: The episode length.

    Returns:
        The references, or None if the Bayes filter is suboptimal or intractable.
    """
    if task.period:
        return None
    seeds, method = (
        spawn_simulation_seeds(_JOINT_STEP_BUDGET, steps),
        "the Bayes filter over context and dials",
    )

    def estimate_filter_return(variant: ContextSwitch) -> Reference:
        returns = simulate_total_scores(partial(run_bayes_filter, variant), variant, steps, seeds)
        return estimate_reference(returns, steps, "simulated", method)

    try:
        observer = estimate_filter_return(task)
    except ValueError:  # The grid of option values exceeds the filter's size limit.
        return None
    reward_reader = (
        observer if task.feedback else estimate_filter_return(task.replace(feedback=True))
    )
    return _add_chance_and_oracle(steps, observer, reward_reader)


def _add_chance_and_oracle(steps: int, observer: Reference, reward_reader: Reference) -> References:
    chance = Reference(steps / 2, "exact", "right half of the time")
    oracle = Reference(float(steps), "exact", "always right")
    return in_order(chance, observer, reward_reader, oracle)


def _compute_observation_likelihoods(task: ContextSwitch) -> Array:
    """Return the probability of each spike count or bin of colour, indexed [context, bin]."""
    means, stds = np.array([task.shifted_means, task.stds])[:, :, None]
    edges = task.detector.edges if task.detector else np.unique(means + stds * _COLOUR_BIN_EDGES)
    return compute_normal_bin_probabilities(edges, means, stds)


def run_bayes_filter(task: ContextSwitch, rollout: Rollout) -> Iterator[Value]:
    """Step `rollout` of `task`, and yield P(correct): the reward's mean, with a lower variance."""
    agent = load_agent("bayes", {"switch_prob": 0} if task.period else {})
    agent = agent.replace(**agent.settings_from(task, len(task.actions)))
    state = agent.initial_state()
    while True:
        state = agent.learn(state, rollout.observation)
        yield expit(abs(state["log_odds"]))
        rollout.step(0)
        if task.period and rollout.steps % task.period == 0:  # The step count predicts this switch.
            state["log_odds"] = -state["log_odds"]
