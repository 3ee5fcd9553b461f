"""Judges a few runs that were made to settle a question."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean, median
from typing import Literal, NamedTuple

from backend.bench.analysis.changes.levels import Change, Level, Runs, Scale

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
