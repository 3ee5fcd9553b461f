"""Changes in a history of runs."""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean, median
from typing import TYPE_CHECKING, NamedTuple

from backend.bench.analysis.changes.levels import (
    Change,
    Level,
    Runs,
    Scale,
    robust_spread,
    sum_of_squares,
    without_strays,
)

if TYPE_CHECKING:
    from backend.bench.analysis.changes.segments import Segment

SUSPECT_DEVIATIONS = 3.2
# To miss a large change costs more than to measure again.
SUSPECT_DEVIATIONS_IF_LARGE = 2
_LARGE_CHANGE = -math.log(0.7)
_RECENT_RUNS = 15
_MOST_RUNS_IN_A_LEVEL = 40
# What stands in for a history, and how many runs it is worth.
_USUAL_NIGHT_VARIANCE = 0.016**2
_USUAL_TRIAL_VARIANCE = 0.012**2
_USUAL_SHARE = 0.4
_USUAL_WEIGHT = 3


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
    if size < error * (SUSPECT_DEVIATIONS_IF_LARGE if size > _LARGE_CHANGE else SUSPECT_DEVIATIONS):
        return None
    return scale.change(latest.run, fmean(kept), latest.value, _student(freedom) * error)


def _changes(scale: Scale, levels: list[Level]) -> list[Change]:
    if len(levels) < 4:
        return []
    # Imported here to keep numpy out of the start-up of pages.
    from backend.bench.analysis.changes.segments import find_segments

    changes = []
    for old, new in pairwise(find_segments(levels)):
        before = _edge(levels[old.start : old.end][::-1], old)
        after = _edge(levels[new.start : new.end], new)
        margin = _student(before.runs + after.runs - 1) * math.sqrt(before.variance + after.variance)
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


def _student(freedom: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 0.975))
