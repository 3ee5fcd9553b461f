"""The search for the highest UDP rate that a path carries with under 0.5% loss."""

from collections.abc import Sequence
from typing import NamedTuple

MAX_LOSS_PERCENT = 0.5
MAX_PROBES = 10
RESOLUTION = 0.02
SLOWEST_BPS = 10_000


class Probe(NamedTuple):
    sent_bps: float
    received_bps: float
    loss_percent: float
    asked_bps: float | None = None
    """None for as fast as the sender can."""

    @property
    def passed(self) -> bool:
        # A receiver counts only the gaps that it sees, so a queue that is still growing loses nothing yet.
        return self.loss_percent < MAX_LOSS_PERCENT and self.received_bps >= 0.97 * self.sent_bps

    @property
    def rate_bps(self) -> float:
        return self.asked_bps or self.sent_bps


def best_probe(probes: Sequence[Probe]) -> Probe | None:
    return max((each for each in probes if each.passed), key=lambda each: each.received_bps, default=None)


def next_rate_bps(probes: Sequence[Probe]) -> float | None:
    """What to try after `probes`, the first of which flooded the path. None ends the search.

    What got through the flood is usually close to the answer, so the search starts there and takes growing
    steps until one rate has passed and one has failed, and then halves the gap between them.
    """
    flood, *tried = probes
    if flood.passed or len(probes) >= MAX_PROBES:
        return None
    if not tried:
        return max(min(flood.received_bps, flood.rate_bps * (1 - RESOLUTION)), SLOWEST_BPS)
    low = max((each.rate_bps for each in tried if each.passed), default=None)
    high = min(
        (each.rate_bps for each in probes if not each.passed and each.rate_bps > (low or 0)), default=0
    )
    step = 1 + RESOLUTION * 3 ** (len(tried) - 1)
    if low is None:
        return high / step if high / step >= SLOWEST_BPS else None
    if high <= low * (1 + RESOLUTION) * 1.001:
        return None
    return min(low * step, float((low * high) ** 0.5))
