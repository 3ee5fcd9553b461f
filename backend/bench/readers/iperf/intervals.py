"""Sums a receiver's intervals, which is how a warm-up is left out where the tool cannot do that."""

import statistics
from collections.abc import Iterable
from typing import NamedTuple

from backend.bench.readers.contract import Measurement


class Interval(NamedTuple):
    start_s: float
    end_s: float
    received_bytes: int
    expected_packets: int | None = None
    lost_packets: int | None = None
    jitter_ms: float | None = None


def sum_intervals(intervals: Iterable[Interval], warmup_s: float, end_s: float) -> Measurement | None:
    """Several streams may each have their own. None if the traffic stopped arriving before the end."""
    # Timers slip a little, and a last scrap of an interval holds only what was still queued.
    kept = [each for each in intervals if warmup_s - 0.5 < each.start_s < end_s - 0.5]
    if not kept:
        return None
    latest_s = max(each.start_s for each in kept)
    duration_s = max(each.end_s for each in kept) - min(each.start_s for each in kept)
    if duration_s <= 0 or not any(each.received_bytes for each in kept if each.start_s >= latest_s - 2):
        return None
    # iperf 2 prints no intervals once nothing arrives, and its last one may be missing anyway.
    longest_s = max(each.end_s - each.start_s for each in kept)
    if max(each.end_s for each in kept) < end_s - longest_s - 1.5:
        return None
    received_bytes = sum(each.received_bytes for each in kept)
    expected = sum(each.expected_packets or 0 for each in kept)
    lost = sum(each.lost_packets or 0 for each in kept)
    jitters = [each.jitter_ms for each in kept if each.jitter_ms is not None and each.received_bytes]
    return Measurement(
        receiver_bps=8 * received_bytes / duration_s,
        received_bytes=received_bytes,
        duration_s=duration_s,
        # A datagram that arrives late takes back a loss from the interval before.
        loss_percent=min(max(100 * lost / expected, 0), 100) if expected > 0 else None,
        jitter_ms=statistics.fmean(jitters) if jitters else None,
    )
