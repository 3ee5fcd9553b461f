"""Means with their intervals."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple


class Estimate(NamedTuple):
    mean: float | None = None
    low: float | None = None
    high: float | None = None


def estimate(values: Sequence[float]) -> Estimate:
    """The mean with Student's 95% interval, for a quantity that cannot be negative. One value has no interval."""
    if not values:
        return Estimate()
    mean = statistics.fmean(values)
    if len(values) == 1:
        return Estimate(mean)
    # Imported here to keep scipy out of the start-up of pages.
    from scipy.special import stdtrit

    margin = float(stdtrit(len(values) - 1, 0.975)) * statistics.stdev(values) / math.sqrt(len(values))
    return Estimate(mean, max(mean - margin, 0.0), mean + margin)
