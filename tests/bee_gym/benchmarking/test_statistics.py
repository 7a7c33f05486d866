import interval_coverage
import numpy as np
import pytest
from scipy import stats

from bee_gym.benchmarking.statistics import (
    clip_interval,
    compute_improvement_probability,
    compute_interquartile_mean,
    compute_performance_profile,
    compute_training_margins,
    count_solved_seeds,
    estimate_difference,
    estimate_mean_score,
)
from bee_gym.stats import Estimate, ReturnStatistics

MIN_COVERAGE = 0.88
NO_LIMITS = -np.inf, np.inf


def estimate_from_episodes(rungs, limits=NO_LIMITS):
    """Estimate the mean of `rungs`, each of which holds scores indexed [seed, episode]."""
    seed_scores = [scores.mean(axis=1).tolist() for scores in rungs]
    return estimate_mean_score(seed_scores, list(map(ReturnStatistics.from_returns, rungs)), limits)


def estimate_from_seeds(*rungs):
    return estimate_from_episodes([np.tile(np.c_[scores], 2).astype(float) for scores in rungs])


def sample_tied_scores(seed, seed_counts):
    rng = np.random.default_rng(seed)
    return [rng.normal(0.5, 0.4, count).round(1).tolist() for count in seed_counts]


def repeat_to_equal_counts(scores, count=60):
    """Return one sample in which every rung has the same weight."""
    return np.concatenate([np.repeat(rung, count // len(rung)) for rung in scores])


@pytest.mark.parametrize("distribution", interval_coverage.DISTRIBUTIONS)
@pytest.mark.parametrize("seed_count", [5, 10])
@pytest.mark.parametrize(("rung_count", "trial_count"), [(1, 3000), (4, 2000), (32, 800)])
def test_training_interval_has_minimum_coverage(distribution, seed_count, rung_count, trial_count):
    shape = trial_count, rung_count, seed_count
    assert min(interval_coverage.measure_coverage(distribution, shape, 9)) >= MIN_COVERAGE


@pytest.mark.parametrize("seed_count", [3, 5, 10])
@pytest.mark.parametrize("varying_count", [1, 2])
def test_training_interval_has_exact_minimum_coverage_for_binary_seeds(seed_count, varying_count):
    counts = np.indices([seed_count + 1] * varying_count).reshape(varying_count, -1).T
    scores = (np.arange(seed_count) < counts[..., None]).astype(float)
    lower_margins, upper_margins = compute_training_margins(scores)
    for probability in np.linspace(0.1, 0.9, 161):
        errors = probability - scores.mean(axis=(1, 2))
        is_covered = (-lower_margins <= errors) & (errors <= upper_margins)
        weights = stats.binom.pmf(counts, seed_count, probability).prod(axis=1)
        assert weights @ is_covered >= MIN_COVERAGE


@pytest.mark.parametrize(("seed_std", "episode_std"), [(0, 3), (0.3, 3), (0.3, 0.1)])
def test_estimate_mean_score_covers_seeds_and_shared_episodes(seed_std, episode_std):
    rng, covered_count = np.random.default_rng(0), 0
    for _ in range(400):
        scores = rng.normal(0.5, seed_std, (5, 1)) + rng.normal(0, episode_std, 30)
        _, low, high = estimate_from_episodes([scores + rng.normal(0, 0.3, scores.shape)])
        covered_count += low <= 0.5 <= high
    assert covered_count / 400 >= MIN_COVERAGE


@pytest.mark.parametrize("seed_count", [5, 10])
def test_binary_interval_is_narrower_than_clopper_pearson(seed_count):
    for solved_count in range(seed_count + 1):
        _, low, high = estimate_from_seeds(np.arange(seed_count) < solved_count)
        exact = stats.binomtest(solved_count, seed_count).proportion_ci()
        assert 0 <= low < high <= 1
        assert high - low < exact.high - exact.low


def test_overall_interval_is_close_to_t_interval_for_gaussian_seeds():
    scores = np.random.default_rng(0).normal(0.5, 0.15, (32, 5))
    _, low, high = estimate_from_seeds(*scores)
    expected = stats.ttest_1samp(scores.ravel(), 0).confidence_interval()
    assert high - low == pytest.approx(expected.high - expected.low, rel=0.15)


def test_estimate_mean_score_equals_t_interval_over_episodes_for_one_policy():
    scores = np.random.default_rng(0).normal(0.7, 0.2, 400)
    expected = stats.ttest_1samp(scores, 0).confidence_interval()
    assert estimate_from_episodes([scores[None]]) == pytest.approx((scores.mean(), *expected))


def test_estimate_mean_score_weights_rungs_with_one_seed_equally():
    trained = estimate_from_seeds([1, 0, 1])
    assert estimate_from_seeds([1, 0, 1], [0.5]) == pytest.approx((np.array(trained) + 0.5) / 2)


def test_estimate_mean_score_accepts_unequal_seed_counts():
    mean, low, high = estimate_from_seeds([1, 0, 1], [0] * 10)
    _, _, high_with_fewer_seeds = estimate_from_seeds([1, 0, 1], [0] * 3)
    assert mean == pytest.approx(1 / 3)
    assert 0 < low < mean < high < high_with_fewer_seeds


@pytest.mark.parametrize(
    ("estimate", "expected"),
    [
        ((0.9, 0.7, 1.1), (0.9, 0.7, 1)),
        ((-0.9, -1.2, -0.6), (-0.9, -1, -0.6)),
        ((1.01, 0.98, 1.04), (1.01, 0.98, 1.01)),
    ],
)
def test_clip_interval_keeps_mean_inside_interval(estimate, expected):
    assert clip_interval(Estimate(*estimate), (-1, 1)) == expected


def test_estimate_difference_pairs_opposite_margins():
    difference = estimate_difference(Estimate(1, 0.7, 1.05), Estimate(0.5, 0.38, 0.9))
    assert difference == pytest.approx((0.5, 0, 0.63))


@pytest.mark.parametrize("seed_counts", [[5] * 32, [10] * 4, [3, 5, 10, 1], [5], [1]])
def test_interquartile_mean_equals_scipy_trimmed_mean(seed_counts):
    scores = sample_tied_scores(0, seed_counts)
    expected = stats.trim_mean(repeat_to_equal_counts(scores), 0.25)
    assert compute_interquartile_mean(scores) == pytest.approx(expected)


@pytest.mark.parametrize("seed_counts", [[5] * 32, [3, 5, 10, 1]])
def test_performance_profile_equals_scipy_survival_function(seed_counts):
    scores, thresholds = sample_tied_scores(0, seed_counts), np.arange(-10, 30) / 20
    expected = stats.ecdf(repeat_to_equal_counts(scores)).sf.evaluate(thresholds)
    assert compute_performance_profile(scores, thresholds) == pytest.approx(expected)


@pytest.mark.parametrize("baseline_count", [1, 5, 10])
def test_improvement_probability_equals_mean_mann_whitney_statistic(baseline_count):
    scores, baseline = sample_tied_scores(0, [5] * 8), sample_tied_scores(1, [baseline_count] * 8)
    statistics = stats.mannwhitneyu(scores, baseline, axis=1).statistic
    expected = statistics.mean() / (5 * baseline_count)
    assert compute_improvement_probability(scores, baseline) == pytest.approx(expected)


def test_improvement_probability_treats_rounded_score_as_tie():
    assert compute_improvement_probability([[2 / 3]], [[0.666667]]) == 0.5


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([1, 0.01, 0.97, -0.02, 1], 3),
        ([1, 0, 0, 0, 0.5], 1),
        ([1, 0, 0.4, 0.6, 0.5], None),
        ([0.9] * 5, None),
        ([0] * 5, None),
    ],
)
def test_count_solved_seeds_requires_all_or_nothing_scores(scores, expected):
    assert count_solved_seeds(scores) == expected
