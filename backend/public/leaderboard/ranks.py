"""Puts figures in order, with the ties that their intervals leave. No database here."""

from bisect import bisect_left, bisect_right
from collections.abc import Container, Iterable
from typing import NamedTuple

from backend.public.leaderboard.figures import Metric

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
    def __init__(self, marks: Iterable[Mark], metric: Metric, unranked: Container[int] = ()) -> None:
        """`unranked` are models that take no place from another."""
        self._least_is_best, self._unranked = metric == "latency", unranked
        sign = 1 if self._least_is_best else -1
        self.marks = sorted(
            marks, key=lambda each: (each.model_id in unranked, sign * each.median, each.model_id)
        )
        """Best first, and the unranked last."""
        ranked = [each for each in self.marks if each.model_id not in unranked]
        self.longest = max((each.high for each in ranked or self.marks), default=0)
        self._lows = sorted([each.low for each in ranked])
        self._highs = sorted(map(_reach, ranked))

    def places(self, mark: Mark) -> tuple[int | None, int | None]:
        """The best and the worst place that the intervals allow."""
        if mark.model_id in self._unranked:
            return None, None
        above = len(self._lows) - bisect_right(self._lows, _reach(mark))
        below = bisect_left(self._highs, mark.low)
        better, worse = (below, above) if self._least_is_best else (above, below)
        return better + 1, len(self._lows) - worse


def _reach(mark: Mark) -> float:
    return max(mark.high, mark.median * LOWER_BOUND_MARGIN) if mark.is_lower_bound else mark.high
