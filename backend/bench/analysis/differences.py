"""How far one figure lies from a baseline, in percent, and how sure that is."""

import math
from typing import Literal, NamedTuple

from backend.bench.results.standings import Standing

Bound = Literal["exact", "at-least", "at-most", "open"]
Verdict = Literal["higher", "lower", "unclear", "no-interval", "limited"]

# By whether the figure, and whether the baseline, is a lower bound.
BOUNDS: dict[tuple[bool, bool], Bound] = {
    (False, False): "exact",
    (True, False): "at-least",
    (False, True): "at-most",
    (True, True): "open",
}


class Difference(NamedTuple):
    percent: float
    low_percent: float | None
    high_percent: float | None
    """Both are None unless both figures have an interval, and the baseline's stays above zero."""
    bound: Bound
    """What lower bounds among the two figures make of the true difference. With two, it could be anything."""

    @property
    def verdict(self) -> Verdict:
        # A figure that is only a lower bound can show that it is ahead, never that it is behind.
        proves_nothing = {"exact": False, "at-least": self.percent <= 0, "at-most": self.percent >= 0}
        if proves_nothing.get(self.bound, True):
            return "limited"
        if self.low_percent is None or self.high_percent is None:
            return "no-interval"
        if self.low_percent <= 0 <= self.high_percent:
            return "unclear" if self.bound == "exact" else "limited"
        return "higher" if self.percent > 0 else "lower"


def difference(figure: Standing, baseline: Standing) -> Difference | None:
    """None if the baseline is zero, of which there is no percentage."""
    ratio = figure.median / baseline.median if baseline.median else math.inf
    if not math.isfinite(100 * ratio):
        return None
    bound = BOUNDS[figure.is_lower_bound, baseline.is_lower_bound]
    limits = _ratio_limits(figure, baseline)
    low, high = (100 * (each - 1) for each in limits) if limits else (None, None)
    return Difference(100 * (ratio - 1), low, high, bound)


def _ratio_limits(figure: Standing, baseline: Standing) -> tuple[float, float] | None:
    """Fieller's limits, with each variance recovered from the side of the interval that matters (MOVER-R).

    They are the ratios r for which (figure - r)^2 = margin^2 + (r * baseline's margin)^2, with the baseline as 1.
    """
    if figure.low is None or figure.high is None or not baseline.low or baseline.high is None:
        return None
    ratio, below, above = (each / baseline.median for each in (figure.median, *_margins(figure)))
    baseline_below, baseline_above = (each / baseline.median for each in _margins(baseline))
    if baseline_below >= 1:
        return None

    def root(margin: float, baseline_margin: float) -> float:
        room = (ratio - margin) * (ratio + margin)
        return math.sqrt(max(margin * margin + baseline_margin * baseline_margin * room, 0))

    low = (ratio - below) * (ratio + below) / (ratio + root(below, baseline_above)) if ratio else 0
    high = (ratio + root(above, baseline_below)) / (1 - baseline_below * baseline_below)
    return (min(low, ratio), max(high, ratio)) if math.isfinite(low + 100 * high) else None


def _margins(figure: Standing) -> tuple[float, float]:
    return max(figure.median - (figure.low or 0), 0), max((figure.high or 0) - figure.median, 0)
