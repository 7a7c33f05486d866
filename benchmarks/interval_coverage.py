"""Measure how often the benchmark's 95% intervals over training seeds contain the true mean.

    python benchmarks/interval_coverage.py [--trials N]

It prints the table of docs/benchmark-statistics.md.
"""

import argparse
from collections.abc import Iterator, Sequence

import numpy as np

from bee_gym.benchmarking.statistics import compute_training_margins
from bee_gym.maths import Array

RUNG_COUNTS = {"rung": 1, "ladder": 4, "overall": 32}
DISTRIBUTIONS = "Gaussian", "skewed", "all-or-nothing"
_GAUSSIAN_PARAMETERS = (0.5, 0.02), (0.5, 0.15), (0.5, 0.3), (0.9, 0.03), (0, 0.05), (1.1, 0.1)


def sample_scenarios(
    distribution: str, shape: tuple[int, int, int], probability_count: int
) -> Iterator[tuple[Array, float]]:
    """Yield the scores and their true mean, for each scenario of one family.

    Args:
        distribution: One of `DISTRIBUTIONS`.
        shape: The numbers of trials, rungs and seeds.
        probability_count: The number of success probabilities, evenly spaced from 0.1 to 0.9.
    """
    rng, rung_count = np.random.default_rng(0), shape[1]
    rung_index = np.arange(rung_count)[:, None]
    if distribution == "Gaussian":
        noise = rng.normal(size=shape)
        yield from ((mean + std * noise, mean) for mean, std in _GAUSSIAN_PARAMETERS)
        yield 0.5 + 0.2 * 0.5**rung_index * noise, 0.5
    elif distribution == "skewed":
        yield 1 - rng.exponential(0.15, shape), 0.85
        yield 0.05 * rng.lognormal(0, 1, shape), 0.05 * np.exp(0.5)
        yield rng.beta(0.3, 1.2, shape), 0.2
    else:
        uniform, noise = rng.random(shape), rng.normal(0, 0.02, shape)
        for probability in np.linspace(0.1, 0.9, probability_count):
            successes = (uniform < probability).astype(float)
            yield successes, probability
            yield 0.6 * successes + noise, 0.6 * probability  # Success is short of the ceiling.
            # Only the first one or two rungs vary, and every seed fails the others.
            for count in (1, 2) if rung_count > 1 else ():
                yield successes * (rung_index < count), probability * count / rung_count


def measure_coverage(
    distribution: str, shape: tuple[int, int, int], probability_count: int
) -> list[float]:
    """Return the coverage of each scenario. The arguments are those of `sample_scenarios`."""
    coverages = []
    for scores, true_mean in sample_scenarios(distribution, shape, probability_count):
        lower_margins, upper_margins = compute_training_margins(scores)
        errors = true_mean - scores.mean(axis=(1, 2))
        coverages.append(float(np.mean((-lower_margins <= errors) & (errors <= upper_margins))))
    return coverages


def main(argv: Sequence[str] | None = None) -> None:
    """Print the lowest and the mean coverage, with the command-line arguments `argv`."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=4000)
    trial_count = parser.parse_args(argv).trials
    print("| interval | seeds |", " | ".join(DISTRIBUTIONS), "|\n|---|--:|--:|--:|--:|")
    for name, rung_count in RUNG_COUNTS.items():
        for seed_count in (3, 5, 10):
            shape = trial_count, rung_count, seed_count
            columns = [measure_coverage(family, shape, 33) for family in DISTRIBUTIONS]
            cells = [f"{min(column):.1%} ({np.mean(column):.0%})" for column in columns]
            print(f"| {name} | {seed_count} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
