"""Means with their intervals, and when to stop repeating."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

FEWEST_TO_SETTLE = 3
# Stopping as soon as an interval is narrow favours runs whose spread came out too small by chance. Intervals
# at 95% then cover the true mean in as few as 90% of runs; at this level, in 94% or more.
EARLY_STOPPING_LEVEL = 0.975


class Estimate(NamedTuple):
    mean: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Repeats:
    """How often a case is tried: `most` times, or with a precision only until its interval is that narrow."""

    most: int
    precision_percent: float | None = None

    @property
    def fewest(self) -> int:
        return FEWEST_TO_SETTLE if self.precision_percent else self.most

    def estimate(self, values: Sequence[float]) -> Estimate:
        return estimate(values, EARLY_STOPPING_LEVEL if self.precision_percent else 0.95)

    def is_settled(self, values: Sequence[float], close_enough: float = 0) -> bool:
        """`close_enough` is a margin that will do however small the mean is."""
        if not self.precision_percent or len(values) < FEWEST_TO_SETTLE:
            return False
        mean, _, high = self.estimate(values)
        return (high or 0) - (mean or 0) <= max((mean or 0) * self.precision_percent / 100, close_enough)


def estimate(values: Sequence[float], level: float = 0.95) -> Estimate:
    """The mean with Student's interval, for a quantity that cannot be negative. One value has no interval."""
    if not values:
        return Estimate()
    mean = statistics.fmean(values)
    if len(values) == 1:
        return Estimate(mean)
    variance = math.fsum((value - mean) ** 2 for value in values) / (len(values) - 1)
    margin = student_quantile(len(values) - 1, level) * math.sqrt(variance / len(values))
    return Estimate(mean, max(mean - margin, 0.0), mean + margin)


def student_quantile(freedom: int, level: float = 0.95) -> float:
    """How many standard errors an interval reaches to each side."""
    # Imported here to keep scipy out of the start-up of pages.
    from scipy.special import stdtrit

    return float(stdtrit(freedom, (1 + level) / 2))


def percentile(values: Sequence[float], percent: int) -> float | None:
    """By nearest rank. None if there are too few values for any to lie above it."""
    if len(values) * (100 - percent) < 100:
        return None
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]
