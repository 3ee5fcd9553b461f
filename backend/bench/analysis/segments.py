"""The likeliest way to cut a history into segments with no step inside.

    a run's level = the segment's level + wander (a random walk) + the night's noise + its trials' noise

or else it is a bad night, which may lie anywhere. The sizes of the noise and the wander are unknown, so a Kalman
filter runs for each pair on a grid (the rows) and each recent start of the segment (the columns), and the Viterbi
algorithm picks among them. The work for each run is fixed.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from backend.bench.analysis.changes import Level

Floats = NDArray[np.float64]

STEP_CHANCE = 0.015
BAD_NIGHT_CHANCE = 0.03
# As when a link falls from line rate, where it had no noise at all.
NEW_NOISE_CHANCE = 0.1
JUMP_SCALE = 0.25
TAIL_FREEDOM = 10
NIGHT_SPREADS = np.geomspace(0.004, 0.5, 15)
WANDER_CHANCES = {0: 0.75, 0.003: 0.2, 0.006: 0.045, 0.012: 0.005}
"""By the wander's spread from one run to the next. Faster wander would explain small steps away."""
FEWEST_RUNS = 3
FEWEST_RUNS_AT_AN_END = 2
_STARTS = 32

_NIGHT = np.repeat(NIGHT_SPREADS**2, len(WANDER_CHANCES))
_WANDER = np.tile(list(WANDER_CHANCES), len(NIGHT_SPREADS)) ** 2
_PRIOR = np.log(np.tile(list(WANDER_CHANCES.values()), len(NIGHT_SPREADS)) / len(NIGHT_SPREADS))
_ROWS = np.arange(len(_PRIOR))
_STUDENT = (
    math.gamma((TAIL_FREEDOM + 1) / 2) / math.gamma(TAIL_FREEDOM / 2) / math.sqrt(TAIL_FREEDOM * math.pi)
)


class Segment(NamedTuple):
    start: int
    end: int
    night_variance: float
    wander_variance: float


def find_segments(levels: Sequence[Level]) -> list[Segment]:
    filters = _Filters()
    origins: list[tuple[NDArray[np.intp], NDArray[np.intp]]] = []
    for at, level in enumerate(levels):
        scores, rows, starts = filters.best_before_step(level.value)
        if at < FEWEST_RUNS_AT_AN_END:
            # No step can come this early. The first run may be a bad night.
            first = BAD_NIGHT_CHANCE * _jump_density(np.array(level.value - levels[0].value))
            scores = _PRIOR + at * np.log(first)
        origins.append((rows, starts))
        filters.observe(level)
        filters.begin(at, level, scores)
    scores = np.where(filters.support > FEWEST_RUNS_AT_AN_END - 0.5, filters.score, -np.inf)
    row, column = divmod(int(scores.argmax()), _STARTS + 1)
    start, end, segments = int(filters.start[row, column]), len(levels), []
    while start >= FEWEST_RUNS_AT_AN_END and np.isfinite(scores.max()):
        segments.append(Segment(start, end, float(_NIGHT[row]), float(_WANDER[row])))
        rows, starts = origins[start]
        row, start, end = int(rows[row]), int(starts[row]), start
    return [Segment(0, end, float(_NIGHT[row]), float(_WANDER[row])), *reversed(segments)]


class _Filters:
    """The columns are a ring of the latest starts, and then the best of all earlier ones."""

    def __init__(self) -> None:
        self._state = np.zeros((5, len(_ROWS), _STARTS + 1))
        # Support counts the runs that were no bad nights.
        self.score, self.mean, self.variance, self.support, self.start = self._state
        self.score[:] = -np.inf

    def best_before_step(self, value: float) -> tuple[Floats, NDArray[np.intp], NDArray[np.intp]]:
        """For a step to `value` in each row: its score, and the row and start of the segment that it ends."""
        fewest = np.where(self.start < FEWEST_RUNS_AT_AN_END, FEWEST_RUNS_AT_AN_END, FEWEST_RUNS)
        stepped = self.score + np.log(STEP_CHANCE * _jump_density(value - self.mean))
        stepped[self.support < fewest - 0.5] = -np.inf
        columns = stepped.argmax(axis=1)
        same = stepped[_ROWS, columns]
        other = same.max() + math.log(NEW_NOISE_CHANCE) + _PRIOR
        rows = np.where(same >= other, _ROWS, same.argmax())
        return np.maximum(same, other), rows, self.start[rows, columns[rows]].astype(np.intp)

    def observe(self, level: Level) -> None:
        self.variance += _WANDER[:, None]
        total = self.variance + (_NIGHT + level.variance())[:, None]
        miss = level.value - self.mean
        surprise = 1 + miss**2 / total / TAIL_FREEDOM
        ordinary = (1 - BAD_NIGHT_CHANCE) * _STUDENT / np.sqrt(total * surprise ** (TAIL_FREEDOM + 1))
        likelihood = ordinary + BAD_NIGHT_CHANCE * _jump_density(miss)
        belief = ordinary / likelihood
        gain = belief * np.minimum((1 + 1 / TAIL_FREEDOM) / surprise, 1) * self.variance / total
        self.score += np.log(likelihood)
        self.mean += gain * miss
        self.variance *= 1 - gain
        self.support += belief

    def begin(self, at: int, level: Level, scores: Floats) -> None:
        column = at % _STARTS
        better = self.score[:, column] > self.score[:, -1]
        self._state[:, better, -1] = self._state[:, better, column]
        self.score[:, column] = scores
        self.mean[:, column] = level.value
        self.variance[:, column] = _NIGHT + level.variance()
        self.support[:, column] = 1
        self.start[:, column] = at


def _jump_density(size: Floats) -> Floats:
    """Cauchy's, so that a step or a bad night may have any size."""
    return JUMP_SCALE / math.pi / (JUMP_SCALE**2 + size**2)
