"""Score policies with a few numbers of state on the top rung of the `capacity` ladder.

    python benchmarks/capacity_policies.py [--episodes N]

A number holds a sum of nectar, a count or one flower's index. No policy packs several flowers' bits
into one number, by which two floats would solve the rung. Each policy maps a batch of episodes'
nectar, indexed [episode, flower], to its evidence that each flower is full. Its state after the
study phase does not depend on the study order, so episodes need not be stepped.
"""

import argparse
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from leaderboard import format_markdown_table

from bee_agents.heuristics import compute_group_sizes
from bee_gym.maths import Array

FLOWER_COUNT = 64
STATE_SIZES = 2, 4, 6, 7, 8

type Policy = Callable[[Array, int], Array]
"""A function from the nectar and the state size to the evidence. It visits where that is > 0."""


def sample_nectar(episode_count: int, seed: int) -> Array:
    """Return ±1 for each flower of `episode_count` episodes, half of each sign, from `seed`."""
    nectar = np.tile([1.0, -1.0], (episode_count, FLOWER_COUNT // 2))
    return np.random.default_rng(seed).permuted(nectar, axis=1)


def compute_score(nectar: Array, evidence: Array) -> float:
    """Return the score of visiting the flowers of `nectar` whose `evidence` is positive."""
    return float(np.where(evidence > 0, nectar, -nectar).mean())


def _recall_fixed_flowers(nectar: Array, state_size: int) -> Array:
    """Store the first flowers' nectar. The others' sum is minus the sum of those."""
    stored = nectar[:, :state_size]
    remainder = -stored.sum(axis=1, keepdims=True)
    return np.hstack([stored, remainder.repeat(FLOWER_COUNT - state_size, axis=1)])


def _recall_full_flowers(nectar: Array, state_size: int) -> Array:
    """Store the indices of `state_size` full flowers, and skip every other flower."""
    is_full = nectar > 0
    return is_full & (is_full.cumsum(axis=1) <= state_size)


def _decode_projections(weights: Array, nectar: Array) -> Array:
    """Return the least-squares estimate of `nectar` from its projections and its zero sum."""
    weights = np.vstack([weights, np.ones(FLOWER_COUNT)])
    return nectar @ weights.T @ np.linalg.pinv(weights.T)


def _project_randomly(nectar: Array, state_size: int) -> Array:
    weights = np.random.default_rng(0).choice([-1.0, 1.0], (state_size, FLOWER_COUNT))
    return _decode_projections(weights, nectar)


def _project_on_index_bits(nectar: Array, state_size: int) -> Array:
    """Sum over overlapping halves: the flowers with a 1 in each bit of the index, or in an XOR."""
    masks = np.array([1, 2, 4, 8, 16, 32, 7, 56])[:state_size, None]
    return _decode_projections(np.bitwise_count(masks & np.arange(FLOWER_COUNT)) % 2, nectar)


def _sum_groups(nectar: Array, group_count: int) -> Array:
    sizes = compute_group_sizes(nectar.shape[1], group_count)
    starts = np.cumsum([0, *sizes[:-1]])
    return np.add.reduceat(nectar, starts, axis=1).repeat(sizes, axis=1)


def _vote_in_groups(nectar: Array, state_size: int) -> Array:
    """Sum disjoint groups. The last needs no sum, since all of the nectar sums to 0."""
    return _sum_groups(nectar, state_size + 1)


def combine_indices_and_sums(
    index_count: int, pool_size: int, nectar: Array, state_size: int
) -> Array:
    """Return the evidence from indices of full flowers in a pool, and group sums outside it.

    Args:
        index_count: The number of stored indices, which are the pool's lowest.
        pool_size: The number of flowers in the pool. The other groups' sums give its sum.
        nectar: The nectar, indexed [episode, flower].
        state_size: The total number of indices and sums.
    """
    pool, remainder = np.hsplit(nectar, [pool_size])
    is_full = pool > 0
    is_undetermined = is_full.cumsum(axis=1) - is_full >= index_count
    undetermined_sum = (pool * is_undetermined).sum(axis=1, keepdims=True)
    pool_evidence = np.where(is_undetermined, undetermined_sum, pool)
    return np.hstack([pool_evidence, _sum_groups(remainder, state_size - index_count)])


def _select_best_combination(nectar: Array, state_size: int) -> Array:
    """Search over the index count and the pool size on other episodes, and apply the best."""
    search_nectar = sample_nectar(len(nectar) // 10, seed=1)
    policies = [
        partial(combine_indices_and_sums, index_count, pool_size)
        for index_count in range(1, state_size)
        for pool_size in range(2 * index_count, FLOWER_COUNT - state_size, 2)
    ]
    best_policy = max(
        policies, key=lambda policy: compute_score(search_nectar, policy(search_nectar, state_size))
    )
    return best_policy(nectar, state_size)


def _count_down_groups(nectar: Array, state_size: int) -> Array:
    """Subtract each tested flower, whose nectar its reward reveals, from its group's sum.

    Flowers are exchangeable, so the order of their indices stands for the test order.
    """
    ends = np.cumsum(compute_group_sizes(FLOWER_COUNT, state_size))
    groups = np.hsplit(nectar, ends[:-1])
    return np.hstack([group[:, ::-1].cumsum(axis=1)[:, ::-1] for group in groups])


POLICIES: dict[str, Policy] = {
    "the nectar of fixed flowers": _recall_fixed_flowers,
    "the indices of full flowers": _recall_full_flowers,
    "sums with random signs": _project_randomly,
    "sums over overlapping halves": _project_on_index_bits,
    "sums over disjoint groups": _vote_in_groups,
    "indices and group sums": _select_best_combination,
    "counts of the untested flowers, from rewards": _count_down_groups,
}


def main(argv: Sequence[str] | None = None) -> None:
    """Print each policy's score at each state size, with the command-line arguments `argv`."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--episodes", type=int, default=50_000)
    nectar = sample_nectar(parser.parse_args(argv).episodes, seed=0)
    rows = (
        [name, *(f"{compute_score(nectar, policy(nectar, size)):.3f}" for size in STATE_SIZES)]
        for name, policy in POLICIES.items()
    )
    print(format_markdown_table(["state", *map(str, STATE_SIZES)], rows))


if __name__ == "__main__":
    main()
