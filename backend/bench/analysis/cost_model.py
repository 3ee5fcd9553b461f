"""Throughput at any packet size, from a sweep of sizes.

A router needs `per_packet + per_byte * payload` for a packet, and the link needs the time of the whole frame.
The slower of the two sets the rate.
"""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from backend.bench.measure.bottlenecks import LINK_NEARLY_FULL_PERCENT
from backend.bench.measure.wire import ETHERNET_HEADER_BYTES, UNCOUNTED_FRAMING_BYTES

FEWEST_SIZES = 4
# Rounding can put a full link a little over. Beyond this, its stated speed is not what limits the traffic.
_FULLEST_LINK = 1.02

Mix = Sequence[tuple[int, int]]
"""Sizes of IP packets in bytes, each with its share of the packets."""
IMIX: Mix = ((40, 7), (576, 4), (1500, 1))
# 20 ms of G.711 in RTP, UDP and IPv4.
VOIP: Mix = ((200, 1),)


class Sample(NamedTuple):
    payload_bytes: int
    throughput_bps: float

    @property
    def packet_s(self) -> float:
        return 8 * self.payload_bytes / self.throughput_bps


class Link(NamedTuple):
    speed_bps: float
    added_bytes: int
    """All that wraps one payload, up to and with the outer IP header."""

    def packet_s(self, payload_bytes: float) -> float:
        frame_bytes = payload_bytes + self.added_bytes + ETHERNET_HEADER_BYTES + UNCOUNTED_FRAMING_BYTES
        return 8 * frame_bytes / self.speed_bps

    def fill(self, sample: Sample) -> float:
        return self.packet_s(sample.payload_bytes) / sample.packet_s


class Prediction(NamedTuple):
    throughput_bps: float
    packet_rate_pps: float
    is_lower_bound: bool
    """The link sets it, so the router may do more on a faster one."""


@dataclass(frozen=True)
class CostModel:
    per_packet_s: float
    per_byte_s: float
    link: Link | None
    """At the speed that the sweep reached on it, if it filled it."""
    is_router_seen: bool
    """False if the link hid the router at all sizes but one. The costs are then only upper bounds."""

    def predict(self, payload_bytes: float) -> Prediction:
        """Both times are linear in the size, so a mix behaves as its mean payload."""
        router_s = self.per_packet_s + self.per_byte_s * payload_bytes
        link_s = self.link.packet_s(payload_bytes) if self.link else 0
        packet_s = max(router_s, link_s)
        return Prediction(
            8 * payload_bytes / packet_s, 1 / packet_s, link_s >= router_s or not self.is_router_seen
        )


def fit(samples: Sequence[Sample], link: Link | None = None) -> CostModel:
    """Least squares over the sizes that left the link room. It needs two sizes or more, each once."""
    if link is None or max(map(link.fill, samples)) > _FULLEST_LINK:
        return CostModel(*_line(samples), link=None, is_router_seen=True)
    emptiest_first = sorted(samples, key=link.fill)
    free = [each for each in emptiest_first if 100 * link.fill(each) < LINK_NEARLY_FULL_PERCENT]
    if full := emptiest_first[len(free) :]:
        link = link._replace(speed_bps=link.speed_bps * statistics.median(map(link.fill, full)))
    return CostModel(*_line(emptiest_first[: max(len(free), 2)]), link=link, is_router_seen=len(free) >= 2)


def leave_one_out_percent(samples: Sequence[Sample], link: Link | None = None) -> list[float]:
    """For each size, how far its throughput is missed by the model of the other sizes."""
    errors = []
    for sample in samples:
        model = fit([each for each in samples if each is not sample], link)
        errors.append(
            100 * abs(model.predict(sample.payload_bytes).throughput_bps / sample.throughput_bps - 1)
        )
    return errors


def mean_payload_bytes(mix: Mix, header_bytes: int, largest_payload_bytes: int) -> float:
    """A packet too small for the headers carries nothing, and one too large for the tunnel is cut to fit."""
    payloads = [min(max(size - header_bytes, 0), largest_payload_bytes) for size, _ in mix]
    return statistics.fmean(payloads, [share for _, share in mix])


def _line(samples: Sequence[Sample]) -> tuple[float, float]:
    """Noise can tilt the line so that a cost comes out negative, and then the other takes all."""
    sizes, times = [each.payload_bytes for each in samples], [each.packet_s for each in samples]
    per_byte_s, per_packet_s = statistics.linear_regression(sizes, times)
    if per_byte_s < 0:
        return statistics.fmean(times), 0.0
    if per_packet_s < 0:
        return 0.0, statistics.linear_regression(sizes, times, proportional=True).slope
    return per_packet_s, per_byte_s
