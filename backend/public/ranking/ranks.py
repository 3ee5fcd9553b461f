"""Puts figures in order, with the ties that their intervals leave. No database here."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from backend.public.ranking.figures import Metric

# Two routers that fill the same link differ by a few percent, which says nothing about either.
LOWER_BOUND_MARGIN = 1.05


class Mark(NamedTuple):
    """As much of a figure as decides its place. Without an interval, both ends are the median."""

    model_id: int
    median: float
    low: float
    high: float
    is_lower_bound: bool
    basis_id: int


class Ranking:
    def __init__(self, marks: Iterable[Mark], metric: Metric) -> None:
        self._least_is_best = metric == "latency"
        sign = 1 if self._least_is_best else -1
        self.marks = sorted(marks, key=lambda each: (sign * each.median, each.model_id))
        """Best first."""
        self._lows = sorted([each.low for each in self.marks])
        self._highs = sorted(map(_reach, self.marks))

    def places(self, mark: Mark) -> tuple[int, int]:
        """The best and the worst place that the intervals allow."""
        above = len(self.marks) - bisect_right(self._lows, _reach(mark))
        below = bisect_left(self._highs, mark.low)
        better, worse = (below, above) if self._least_is_best else (above, below)
        return better + 1, len(self.marks) - worse


def _reach(mark: Mark) -> float:
    return max(mark.high, mark.median * LOWER_BOUND_MARGIN) if mark.is_lower_bound else mark.high
