"""Measure the scale of the benchmark's version 2: the returns that score 0 and 1 on each rung.

    python benchmarks/measure_scale.py [--write] [RUNG_ID ...]

Exact values come from `bee_gym.references`. That function simulates the other ceilings within a
fixed budget of steps, which leaves standard errors of up to 0.011 in score. This script simulates
the same policies until the error is below 0.002. A ceiling of version 1 is kept if it meets that
bound and agrees with the new estimate, so that scores on its rung are the same in both versions.
"""

import argparse
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

import bee_gym
from bee_gym import ceilings
from bee_gym.ceilings import Reference, References
from bee_gym.ceilings.scale import load_scale
from bee_gym.ceilings.simulation import RolloutPolicy, simulate_total_scores
from bee_gym.factory import EnvFactory
from bee_gym.maths import Array
from bee_gym.noise import spawn_seeds
from bee_gym.tasks import ContextSwitch, ForestField, ManyFlowers, PeaksForage
from bee_gym.tasks.context_switch.references import run_bayes_filter
from bee_gym.tasks.forest_field.references import BayesFilter
from bee_gym.tasks.many_flowers.references import run_index_policy
from bee_gym.tasks.peaks_forage.references import OraclePolicy, ParticleFilter

VERSION = 2
VERSION_PATH = Path(ceilings.__file__).parent / "versions" / f"{VERSION}.json"
MAX_SCORE_STDERR = 0.002
MAX_Z_SCORE = 3
# By task: the episodes in a batch, and the standard error in score at which simulation stops.
_SAMPLING_PLANS = {
    ContextSwitch: (1000, 0.0018),
    ManyFlowers: (1000, 0.001),
    PeaksForage: (100, 0.0018),
    ForestField: (1000, 0.0018),
}
_ORACLE_EPISODES_PER_EPISODE = 10

type ReturnSampler = Callable[[int, str], Array]
"""A function from an episode count and the name of a seed stream to independent estimates."""


def make_return_sampler(env_id: str, references: References) -> ReturnSampler:
    """Return a sampler of unbiased estimates of the ceiling policy's expected return.

    Args:
        env_id: A rung whose ceiling is not exact.
        references: That rung's references, of which only the exact values are used.
    """
    factory = EnvFactory(env_id)
    task, steps = factory.task, factory.require_episode_length()

    def simulate(policy: RolloutPolicy, episode_count: int, stream: str) -> Array:
        seeds = spawn_seeds(0, episode_count, f"scale of {env_id}, {stream}")
        return simulate_total_scores(policy, task, steps, seeds)

    match task:
        case ContextSwitch():  # The posterior probability of a correct answer replaces the reward.
            return partial(simulate, partial(run_bayes_filter, task))
        case ManyFlowers():  # Regret excludes the variance of the rewards and of the best arm.
            sample_regrets = partial(simulate, partial(run_index_policy, task, steps))
            return lambda *arguments: references.all_knowing.value - sample_regrets(*arguments)
        case ForestField():
            return partial(simulate, BayesFilter(task).train_policy(steps))
        case PeaksForage():
            oracle = OraclePolicy(task, steps)
            return partial(
                _sample_with_control_variate,
                partial(simulate, ParticleFilter(task, oracle).run_rollout),
                partial(simulate, oracle.run_rollout),
            )
    raise ValueError(f"no policy defines the ceiling of {env_id}, whose task is {task!r}")


def _sample_with_control_variate(
    sample_returns: ReturnSampler, sample_controls: ReturnSampler, episode_count: int, stream: str
) -> Array:
    """Subtract a cheap policy's return on the same seed, and add its mean on other seeds.

    The coefficient of the control variate is fixed at 1, so that the estimates are independent.
    """
    control_count = _ORACLE_EPISODES_PER_EPISODE * episode_count
    controls = sample_controls(control_count, f"{stream}, control")
    control_means = controls.reshape(episode_count, -1).mean(axis=1)
    differences = sample_returns(episode_count, stream) - sample_controls(episode_count, stream)
    return differences + control_means


def estimate_ceiling(env_id: str, references: References) -> Reference:
    """Simulate batches of `env_id` until its ceiling in `references` has the planned precision."""
    batch_size, target_stderr = _SAMPLING_PLANS[type(EnvFactory(env_id).task)]
    sample_returns, returns = make_return_sampler(env_id, references), np.empty(0)
    for batch_index in count():
        returns = np.append(returns, sample_returns(batch_size, f"batch {batch_index}"))
        mean, stderr = returns.mean(), returns.std(ddof=1) / math.sqrt(len(returns))
        if stderr <= target_stderr * (mean - references.chance.value):
            break
    return replace(references.observer, value=float(mean), stderr=float(stderr))


def compute_score_stderr(references: References) -> float:
    """Return the standard error of the ceiling in `references`, in units of score."""
    return references.observer.stderr / (references.observer.value - references.chance.value)


def select_references(previous: References, ceiling: Reference) -> References:
    """Return `previous` if its ceiling is precise and agrees with `ceiling`, or else replace it."""
    tolerance = MAX_Z_SCORE * math.hypot(previous.observer.stderr, ceiling.stderr)
    is_consistent = abs(previous.observer.value - ceiling.value) <= tolerance
    if is_consistent and compute_score_stderr(previous) <= MAX_SCORE_STDERR:
        return previous
    rewards_are_observed = previous.reward_reader == previous.observer
    reward_reader = ceiling if rewards_are_observed else previous.reward_reader
    return replace(previous, observer=ceiling, reward_reader=reward_reader)


def measure_references(env_id: str) -> References:
    """Measure the references of the rung `env_id`, and print any new estimate of its ceiling."""
    references = load_scale(1).get(env_id) or bee_gym.references(env_id)
    if references.observer.kind == "exact":
        return references
    ceiling = estimate_ceiling(env_id, references)
    print(f"{env_id}: simulated {ceiling}", flush=True)
    return select_references(references, ceiling)


def main(argv: Sequence[str] | None = None) -> None:
    """Measure the rungs in the command-line arguments `argv`, and print their scale."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    rung_ids = list(load_scale(VERSION))
    parser.add_argument(
        "rung_ids", nargs="*", choices=rung_ids, metavar="RUNG_ID", help="default: all rungs"
    )
    parser.add_argument("--write", action="store_true", help=f"update {VERSION_PATH.name}")
    args = parser.parse_args(argv)

    for env_id in args.rung_ids or rung_ids:
        references = measure_references(env_id)
        print(f"{env_id}: chance {references.chance}, ceiling {references.observer}", flush=True)
        if args.write:
            version = json.loads(VERSION_PATH.read_text(encoding="utf-8"))
            version["scale"][env_id] = asdict(references)
            VERSION_PATH.write_text(json.dumps(version, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
