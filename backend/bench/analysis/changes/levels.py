"""A run's level on a logarithmic scale, where noise and changes are the same size for every unit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median, median_low
from typing import NamedTuple, TypeVar

Runs = Sequence[Sequence[float]]
T = TypeVar("T")

FLOOR_PERCENT = 3.0
STRAY_DEVIATIONS = 3.5
_NEIGHBOURS = 4
_LEAST_SPREAD = 0.005
_MEDIAN_DEVIATION = 0.6745  # of a standard normal
_ZERO_SHARE = 0.001
_WIDEST_MARGIN = 100  # keeps exp() from overflowing


@dataclass(frozen=True)
class Change:
    run: int
    """The index of the first run after it."""
    before: float
    after: float
    change_percent: float
    """For a rise from zero, this and both ends of the interval are infinite."""
    low_percent: float
    """With `high_percent`, the 95% interval."""
    high_percent: float


class Level(NamedTuple):
    run: int
    value: float
    trial_variance: float | None
    """Among the trials of this run and its neighbours. None if each has only one."""
    trials: int

    def variance(self, unknown_trial_variance: float = 0) -> float:
        """Of `value`, from the trials' noise alone."""
        return (unknown_trial_variance if self.trial_variance is None else self.trial_variance) / self.trials


class Scale:
    """Zero has no logarithm, so it stands well below the least other figure."""

    def __init__(self, runs: Runs) -> None:
        least = min((trial for run in runs for trial in run if trial > 0), default=1)
        self._zero = math.log(least) + math.log(_ZERO_SHARE)

    def log(self, figure: float) -> float:
        return math.log(figure) if figure > 0 else self._zero

    def levels(self, runs: Runs) -> list[Level]:
        """The mean of each run's trials, less the strays."""
        logs = {index: sorted(map(self.log, run)) for index, run in enumerate(runs) if len(run)}
        deviations = [_deviations(trials) for trials in logs.values()]
        kept = []
        for at, trials in enumerate(logs.values()):
            near = [each for run in _around(deviations, at) for each in run]
            # The neighbours may be from before a step, and much quieter.
            own = median_low(deviations[at]) if len(trials) > 2 else 0
            kept.append(_near(trials, median(trials), max(own, median_low(near or [0])) / _MEDIAN_DEVIATION))
        squares = [(sum_of_squares(trials), len(trials) - 1) if trials else (0, 0) for trials in kept]
        levels = []
        for at, (index, trials) in enumerate(logs.items()):
            # A run in two camps, such as one good trial and one stray, is uncertain. Its neighbours are not.
            pooled = _around(squares, at) if kept[at] else [(sum_of_squares(trials), len(trials) - 1)]
            total, freedom = map(sum, zip(*pooled, strict=True))
            used = kept[at] or trials
            levels.append(Level(index, fmean(used), total / freedom if freedom else None, len(used)))
        return levels

    def change(self, run: int, before: float, after: float, margin: float) -> Change | None:
        """None if it is under the floor."""
        old, new = self._figure(before), self._figure(after)
        if not old:
            return Change(run, 0, new, math.inf, math.inf, math.inf) if new else None
        ratio, factor = new / old, math.exp(min(margin, _WIDEST_MARGIN))
        percents = [100 * (each - 1) for each in (ratio, ratio / factor, ratio * factor)]
        return Change(run, old, new, *percents) if round(abs(percents[0]), 9) >= FLOOR_PERCENT else None

    def _figure(self, level: float) -> float:
        return 0.0 if level < self._zero + 1 else math.exp(level)


def without_strays(values: Sequence[float], centre: float, spread: float) -> list[float]:
    """Values in two camps, with none near the centre, are all kept."""
    return _near(values, centre, spread) or list(values)


def robust_spread(values: Sequence[float]) -> float:
    return median(_deviations(values) or [0]) / _MEDIAN_DEVIATION


def sum_of_squares(values: Sequence[float]) -> float:
    mean = fmean(values)
    return math.fsum((value - mean) ** 2 for value in values)


def _near(values: Sequence[float], centre: float, spread: float) -> list[float]:
    reach = STRAY_DEVIATIONS * max(spread, _LEAST_SPREAD)
    return [value for value in values if abs(value - centre) <= reach]


def _deviations(values: Sequence[float]) -> list[float]:
    """From the median, less the zero that the middle one of an odd number always gives."""
    centre = median(values)
    return sorted(abs(value - centre) for value in values)[len(values) % 2 :]


def _around(items: list[T], at: int) -> list[T]:
    return items[max(at - _NEIGHBOURS, 0) : at + _NEIGHBOURS + 1]
