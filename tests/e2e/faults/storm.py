"""Throws a seeded sequence of faults at a lab, and keeps the timeline."""

import random
import time
from collections import Counter
from collections.abc import Generator
from dataclasses import dataclass

from tests.e2e.faults.faults import KINDS
from tests.support.services import PATIENCE_S

TICK_S = 0.1
TENDING_INTERVAL_S = 0.5
MOST_AT_ONCE = 3
LONGEST_GAP_S = 5
# On a slow machine, faults would otherwise come faster than the lab can get any traffic flowing.
HOLD_BACK_AFTER_S = 8


@dataclass
class _UnderWay:
    kind: str
    steps: Generator
    begun_at: float
    has_hit: bool = False


def deal(seed: int, count: int) -> list[str]:
    """Shuffled rounds of every kind, so that even a short run has them all."""
    chance = random.Random(seed)
    rounds = (chance.sample(list(KINDS), len(KINDS)) for _ in range(count // len(KINDS) + 1))
    return [kind for each in rounds for kind in each][:count]


class Storm:
    def __init__(self, lab, seed: int, count: int):
        self.timeline: list[str] = []
        self.hits: Counter[str] = Counter()
        self.overlapping = 0
        """The faults that hit while an earlier one still lasted."""
        self._lab = lab
        self._to_come = deal(seed, count)
        self._moments, self._plans = (random.Random(f"{seed} {use}") for use in ("moments", "plans"))
        self._under_way: list[_UnderWay] = []
        self._started_at = self._next_at = self._tend_at = self._noted_at = time.monotonic()

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self._started_at

    def blow(self):
        try:
            while self._to_come or self._under_way:
                self._tend_lab()
                self._begin_next()
                for fault in list(self._under_way):
                    self._advance(fault)
                time.sleep(TICK_S)
        finally:
            # Wakes what is frozen, and starts the servers that later tests need.
            for fault in self._under_way:
                fault.steps.close()
        self.note("the last fault is over")

    def note(self, text: str):
        self._noted_at = time.monotonic()
        self.timeline.append(f"{time.strftime('%H:%M:%S')} {self.elapsed_s:6.1f} s  {text}")

    def _tend_lab(self):
        if self._lab.is_database_up and time.monotonic() >= self._tend_at:
            self._tend_at = time.monotonic() + TENDING_INTERVAL_S
            self._lab.watch_trials()
            self._lab.keep_busy(self._plans)

    def _begin_next(self):
        if time.monotonic() < self._next_at or len(self._under_way) >= MOST_AT_ONCE:
            return
        waits_s = [time.monotonic() - fault.begun_at for fault in self._under_way if not fault.has_hit]
        if max(waits_s, default=0) > HOLD_BACK_AFTER_S:
            return
        taken = {KINDS[fault.kind][1] for fault in self._under_way}
        if kind := next((each for each in self._to_come[:MOST_AT_ONCE] if KINDS[each][1] not in taken), None):
            self._to_come.remove(kind)
            steps = KINDS[kind][0](self._lab, random.Random(self._moments.random()))
            self._under_way.append(_UnderWay(kind, steps, time.monotonic()))
            self._next_at = time.monotonic() + self._moments.uniform(0, LONGEST_GAP_S)

    def _advance(self, fault: _UnderWay):
        if time.monotonic() > self._noted_at + PATIENCE_S:
            raise TimeoutError(f"`{fault.kind}` {'never ended' if fault.has_hit else 'found nothing to hit'}")
        try:
            description = next(fault.steps)
        except StopIteration:
            self._under_way.remove(fault)
            if fault.has_hit:
                self.note(f"  over: {fault.kind}")
            else:
                self._to_come.insert(0, fault.kind)
            return
        if description:
            self.overlapping += any(each.has_hit for each in self._under_way)
            self.hits[fault.kind] += 1
            fault.has_hit = True
            self.note(f"{fault.kind}: {description}")
