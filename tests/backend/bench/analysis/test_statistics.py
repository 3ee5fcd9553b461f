import random

import pytest

from backend.bench.analysis.statistics import FEWEST_TO_SETTLE, Repeats

RUNS = 10_000


def coverage_percent(repeats, noise_percent, seed):
    chance, covered = random.Random(seed), 0
    for _ in range(RUNS):
        values = [chance.gauss(100, noise_percent) for _ in range(FEWEST_TO_SETTLE)]
        while len(values) < repeats.most and not repeats.is_settled(values):
            values.append(chance.gauss(100, noise_percent))
        _, low, high = repeats.estimate(values)
        covered += low <= 100 <= high
    return 100 * covered / RUNS


@pytest.mark.parametrize("most", [10, pytest.param(100, marks=pytest.mark.slow)])
@pytest.mark.parametrize("noise_percent", [0.5, 1, 2, 3, 5])
def test_the_interval_covers_the_true_mean_though_trials_stop_early(noise_percent, most):
    coverage = coverage_percent(Repeats(most, precision_percent=2), noise_percent, seed=1)

    print(f"noise {noise_percent}%, at most {most} trials: {coverage:.1f}%")
    assert 93 <= coverage <= 98.5
