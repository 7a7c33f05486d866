"""Statistics of scores over rungs and training seeds.

Unless stated otherwise, `scores` has an item for each rung, which holds the score of each training
seed. All rungs have the same weight, whatever their number of seeds.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import betaincinv

from bee_gym.maths import Array
from bee_gym.stats import Estimate, ReturnStatistics, estimate_pooled_mean

type SeedScores = Sequence[Sequence[float]]
"""The score of each training seed, for each rung."""

SOLVED_THRESHOLD, UNSOLVED_THRESHOLD = 0.8, 0.2
_MIN_EXTREME_FRACTION = 0.8
_PSEUDO_COUNT = 0.5  # The weight of each outcome in Jeffreys' prior.
_TAIL_PROBABILITY = 0.025
_EPSILON = 1e-12


def estimate_mean_score(
    scores: SeedScores, statistics: Sequence[ReturnStatistics], limits: tuple[float, float]
) -> Estimate:
    """Estimate the mean score of several rungs, with a 95% interval over seeds and episodes.

    Args:
        scores: The seeds' scores. A rung with one score adds only the error of its episodes.
        statistics: The statistics of each rung, which give its mean and its episodes' variance.
        limits: The lowest and the highest possible expected value of the mean.
    """
    episode_estimate = estimate_pooled_mean(
        [sample._replace(training_variance=0.0) for sample in statistics]
    )
    mean, episode_margin = episode_estimate.mean, episode_estimate.high - episode_estimate.mean
    margins = [0.0, 0.0]
    if trained_scores := [seed_scores for seed_scores in scores if len(seed_scores) > 1]:
        padded_scores = np.full((len(trained_scores), max(map(len, trained_scores))), np.nan)
        for row, seed_scores in zip(padded_scores, trained_scores, strict=True):
            row[: len(seed_scores)] = seed_scores
        weight = len(trained_scores) / len(scores)
        margins = [weight * float(margin) for margin in compute_training_margins(padded_scores)]
    lower_margin, upper_margin = (math.hypot(margin, episode_margin) for margin in margins)
    return clip_interval(Estimate(mean, mean - lower_margin, mean + upper_margin), limits)


def clip_interval(estimate: Estimate, limits: tuple[float, float]) -> Estimate:
    """Clip the interval of `estimate` to `limits`, or to its mean if noise put that beyond them."""
    mean, low, high = estimate
    return Estimate(mean, min(mean, max(low, limits[0])), max(mean, min(high, limits[1])))


def compute_training_margins(scores: Array) -> tuple[Array, Array]:
    """Return the distances from the mean score to the bounds of its 95% interval over seeds.

    A few seeds that agree do not exclude a rare failure or a rare success. So the lower bound adds
    half a seed at chance, and the upper bound adds half a seed at the ceiling.

    Args:
        scores: Scores indexed [..., rung, seed], padded with NaN. Leading axes are batch axes.

    Returns:
        The lower and the upper margin.
    """
    return _compute_lower_margin(scores), _compute_lower_margin(1 - scores)


def _compute_lower_margin(scores: Array) -> Array:
    counts = np.isfinite(scores).sum(axis=-1)
    floors = np.minimum(np.nanmin(scores, axis=-1), 0)
    heights = scores - floors[..., None]
    means = np.nanmean(heights, axis=-1)
    # The pseudo-observation goes to the one rung whose mean it lowers most. One on every rung would
    # add a bias that does not decrease with the number of rungs.
    shifts = means * _PSEUDO_COUNT / (counts + _PSEUDO_COUNT)
    is_selected = np.arange(means.shape[-1]) == shifts.argmax(axis=-1)[..., None]
    weights = counts + _PSEUDO_COUNT * is_selected
    shifted_means = means - shifts * is_selected
    variances = np.nansum(heights**2, axis=-1) / weights - shifted_means**2
    # For one rung this is the variance of the Bayesian bootstrap. For a sum of rungs that is too
    # small to give the coverage, so the sample size is not incremented.
    mean_variances = variances / (weights + (means.shape[-1] == 1))
    # Match a beta distribution to the mean and variance of the sum over rungs. Its support ends at
    # the sum of the best seeds, so it is skewed as the scores are.
    span = np.maximum(np.nanmax(heights, axis=-1).sum(axis=-1), _EPSILON)
    mean = np.clip(shifted_means.sum(axis=-1) / span, _EPSILON, 1 - _EPSILON)
    variance = np.maximum(mean_variances.sum(axis=-1) / span**2, _EPSILON)
    concentration = np.maximum(mean * (1 - mean) / variance - 1, _EPSILON)
    quantile = betaincinv(mean * concentration, (1 - mean) * concentration, _TAIL_PROBABILITY)
    margin: Array = np.maximum(means.sum(axis=-1) - span * quantile, 0) / means.shape[-1]
    return margin


def estimate_difference(estimate: Estimate, baseline: Estimate) -> Estimate:
    """Estimate `estimate` minus `baseline`, adding their independent margins in quadrature."""
    difference = estimate.mean - baseline.mean
    lower_margin = math.hypot(estimate.mean - estimate.low, baseline.high - baseline.mean)
    upper_margin = math.hypot(estimate.high - estimate.mean, baseline.mean - baseline.low)
    return Estimate(difference, difference - lower_margin, difference + upper_margin)


def compute_interquartile_mean(scores: SeedScores) -> float:
    """Return the mean of the middle half of `scores`, pooled over rungs and seeds.

    A score that straddles a quartile counts in proportion to its weight within the middle half.
    """
    values, weights = _pool_scores(scores)
    order = np.argsort(values)
    edges = np.clip(np.cumsum([0, *weights[order]]), 0.25, 0.75)
    return float(np.average(values[order], weights=np.diff(edges)))


def compute_performance_profile(scores: SeedScores, thresholds: Array) -> Array:
    """Return the fraction of `scores` above each of `thresholds`, averaged over rungs."""
    values, weights = _pool_scores(scores)
    fractions: Array = (values > thresholds[:, None]) @ weights
    return fractions


def compute_improvement_probability(scores: SeedScores, baseline_scores: SeedScores) -> float:
    """Return the probability that a seed of `scores` beats one of `baseline_scores`.

    The rung and both seeds are drawn uniformly, and a tie counts as half. Scores are compared to
    five decimals, since published scores are rounded.
    """
    probabilities = []
    for seed_scores, baseline_seed_scores in zip(scores, baseline_scores, strict=True):
        differences = np.subtract.outer(seed_scores, baseline_seed_scores).round(5)
        probabilities.append((1 + np.sign(differences).mean()) / 2)
    return float(np.mean(probabilities))


def count_solved_seeds(seed_scores: Sequence[float]) -> int | None:
    """Return how many of one rung's `seed_scores` solve it, or None if they are not all-or-nothing.

    They are all-or-nothing if some solve the rung, some stay near chance, and few lie between.
    """
    solved_count = sum(score >= SOLVED_THRESHOLD for score in seed_scores)
    unsolved_count = sum(score <= UNSOLVED_THRESHOLD for score in seed_scores)
    is_bimodal = (solved_count + unsolved_count) / len(seed_scores) >= _MIN_EXTREME_FRACTION
    return solved_count if solved_count and unsolved_count and is_bimodal else None


def _pool_scores(scores: SeedScores) -> tuple[Array, Array]:
    """Return all scores, and weights that sum to 1 and have the same sum on each rung."""
    counts = np.array([len(seed_scores) for seed_scores in scores])
    return np.concatenate(scores), np.repeat(1 / (counts * len(scores)), counts)
