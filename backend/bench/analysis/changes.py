"""Tells lasting changes in a measured figure from noise. A run is the list of its trials.

Figures are finite and not negative. A run with no trials is passed over. docs/method/detection.md has the method.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import NormalDist, fmean, median, median_low
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeVar

from backend.bench.analysis.statistics import student_quantile

if TYPE_CHECKING:
    from backend.bench.analysis.segments import Segment

Runs = Sequence[Sequence[float]]
T = TypeVar("T")

FLOOR_PERCENT = 3.0
STRAY_DEVIATIONS = 3.5
_NEIGHBOURS = 4
_LEAST_SPREAD = 0.005
_MEDIAN_DEVIATION = 0.6745  # of a standard normal
_ZERO_SHARE = 0.001
_WIDEST_MARGIN = 100  # keeps exp() from overflowing

SUSPECT_DEVIATIONS = 3.2
# To miss a large change costs more than to measure again.
SUSPECT_DEVIATIONS_IF_LARGE = 2
_LARGE_STEP = -math.log(0.7)
_RECENT_RUNS = 15
_MOST_RUNS_IN_A_LEVEL = 40
# What stands in for a history, and how many runs it is worth.
_USUAL_NIGHT_VARIANCE = 0.016**2
_USUAL_TRIAL_VARIANCE = 0.012**2
_USUAL_SHARE = 0.4
_USUAL_WEIGHT = 3

# Two runs of each build say little about the noise between runs, so a log-normal prior helps. Its median is this
# spread, or this share of the trials' spread if that is more.
USUAL_NIGHT_SPREAD = 0.015
USUAL_SHARE_OF_TRIAL_SPREAD = 0.7
PRIOR_WIDTH = 1.0
SURE_OF_DIRECTION = 0.99
LARGE_CHANGE = 0.1
SURE_OF_LARGE_CHANGE = 0.95
SIDE_ODDS = 20
_LEAST_NIGHT_VARIANCE = 0.01**2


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
    """Logarithmic, so that noise and changes are the same size for every unit.

    Zero has no logarithm, so it stands well below the least other figure.
    """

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


class _Edge(NamedTuple):
    level: float
    variance: float
    runs: int


def find_changes(runs: Runs) -> list[Change]:
    """The lasting steps, oldest first."""
    scale = Scale(runs)
    return _changes(scale, scale.levels(runs))


def suspect_latest(runs: Runs) -> Change | None:
    """How the newest run differs from those since the last change, if it does. It may be just a bad night."""
    scale = Scale(runs)
    levels = scale.levels(runs)
    if len(levels) < 2 or levels[-1].run != len(runs) - 1:
        return None
    since = max((change.run for change in _changes(scale, levels)), default=0)
    *earlier, latest = [level for level in levels if level.run >= since][-_RECENT_RUNS - 1 :]
    values = [level.value for level in earlier]
    # Where they form two equal camps, as two releases may, the later camp counts.
    middle = sorted(values)[(len(values) - 1) // 2 : len(values) // 2 + 1]
    centre = min(middle, key=lambda value: abs(value - values[-1]))
    # Where trials differ much, as on a virtual machine, so do nights.
    night = max(
        _USUAL_NIGHT_VARIANCE, _USUAL_SHARE**2 * median(level.trial_variance or 0 for level in earlier)
    )
    usual = night + median(level.variance(_USUAL_TRIAL_VARIANCE) for level in earlier)
    spread = robust_spread(values) if len(values) > 2 else 0
    kept = without_strays(values, centre, max(spread, math.sqrt(2 * usual)))
    freedom = _USUAL_WEIGHT + len(kept) - 1
    variance = (_USUAL_WEIGHT * usual + sum_of_squares(kept)) / freedom
    error = math.sqrt(max(variance, latest.variance()) + variance / len(kept))
    size = abs(latest.value - fmean(kept))
    if size < error * (SUSPECT_DEVIATIONS_IF_LARGE if size > _LARGE_STEP else SUSPECT_DEVIATIONS):
        return None
    return scale.change(latest.run, fmean(kept), latest.value, student_quantile(freedom) * error)


def _changes(scale: Scale, levels: list[Level]) -> list[Change]:
    if len(levels) < 4:
        return []
    # Imported here to keep numpy out of the start-up of pages.
    from backend.bench.analysis.segments import find_segments

    changes = []
    for old, new in pairwise(find_segments(levels)):
        before = _edge(levels[old.start : old.end][::-1], old)
        after = _edge(levels[new.start : new.end], new)
        margin = student_quantile(before.runs + after.runs - 1) * math.sqrt(before.variance + after.variance)
        # An odd run beside the step, and close to the new level, is its start and no bad night.
        is_early = abs(levels[new.start - 1].value - after.level) < abs(after.level - before.level) / 4
        change = scale.change(levels[new.start - is_early].run, before.level, after.level, margin)
        # A segment may differ from the last in its noise alone.
        if change and abs(after.level - before.level) > margin:
            changes.append(change)
    return changes


def _edge(levels: Sequence[Level], segment: "Segment") -> _Edge:
    """The level at the end of a segment that `levels` start from. With wander, only the nearest runs tell."""
    noise = segment.night_variance + median(level.variance() for level in levels)
    wander = segment.wander_variance
    count = max(round(math.sqrt(3 * noise / wander)), 3) if wander else _MOST_RUNS_IN_A_LEVEL
    values = [level.value for level in levels[: min(count, _MOST_RUNS_IN_A_LEVEL)]]
    kept = without_strays(values, median(values), math.sqrt(noise + wander))
    noise = max(noise, sum_of_squares(kept) / max(len(kept) - 1, 1))
    return _Edge(fmean(kept), noise / len(kept) + wander * len(kept) / 3, len(kept))


class _Guess(NamedTuple):
    """What follows from one size of the noise between runs."""

    log_weight: float
    before: float
    after: float
    error: float


def confirm(before_runs: Runs, after_runs: Runs) -> Change | None:
    """The change between two builds measured in turn, if it is beyond doubt. Its `run` is `len(before_runs)`."""
    scale = Scale([*before_runs, *after_runs])
    old, new = scale.levels(before_runs), scale.levels(after_runs)
    if not old or not new:
        return None
    trial_spread = math.sqrt(median(level.trial_variance or 0 for level in old + new))
    usual = max(USUAL_NIGHT_SPREAD, USUAL_SHARE_OF_TRIAL_SPREAD * trial_spread)
    guesses = [_guess(old, new, usual, step / 4) for step in range(-12, 25)]
    best = max(guess.log_weight for guess in guesses)
    weights = [math.exp(guess.log_weight - best) for guess in guesses]
    before = fmean([guess.before for guess in guesses], weights)
    after = fmean([guess.after for guess in guesses], weights)

    def chance_of_error_below(size: float) -> float:
        return fmean([NormalDist(0, guess.error).cdf(size) for guess in guesses], weights)

    # Imported here to keep scipy out of the start-up of pages.
    from scipy.optimize import brentq

    widest = 2 * max(guess.error for guess in guesses)
    margin = brentq(lambda size: chance_of_error_below(size) - 0.975, 0, widest)
    size = abs(after - before)
    is_sure = chance_of_error_below(size) >= SURE_OF_DIRECTION
    is_large = size > margin and chance_of_error_below(size - LARGE_CHANGE) >= SURE_OF_LARGE_CHANGE
    return scale.change(len(before_runs), before, after, margin) if is_sure or is_large else None


def side_of(trials: Sequence[float], before: float, after: float) -> Literal["before", "after"] | None:
    """Which of a change's two levels a run belongs to. Beyond a level is on its side.

    None if the run lies in the middle third between them, or is too noisy to tell.
    """
    if not len(trials) or before == after:
        return None
    scale = Scale([trials, [before, after]])
    [level] = scale.levels([trials])
    gap = scale.log(after) - scale.log(before)
    past_middle = (level.value - scale.log(before)) / gap - 0.5
    log_odds = abs(past_middle) * gap**2 / (level.variance() + _LEAST_NIGHT_VARIANCE)
    if abs(past_middle) < 1 / 6 or log_odds < math.log(SIDE_ODDS):
        return None
    return "after" if past_middle > 0 else "before"


def _guess(old: list[Level], new: list[Level], usual: float, deviations: float) -> _Guess:
    night_variance = (usual * math.exp(PRIOR_WIDTH * deviations)) ** 2
    log_weight, means, variance = -(deviations**2) / 2, [], 0.0
    for levels in (old, new):
        precisions = [1 / (night_variance + level.variance()) for level in levels]
        mean = fmean([level.value for level in levels], precisions)
        for level, precision in zip(levels, precisions, strict=True):
            log_weight += (math.log(precision) - precision * (level.value - mean) ** 2) / 2
        log_weight -= math.log(sum(precisions)) / 2
        means.append(mean)
        variance += 1 / sum(precisions)
    return _Guess(log_weight, means[0], means[1], math.sqrt(variance))
