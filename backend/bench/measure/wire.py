"""What the measured link's counters say about a trial: how full it was, and what each packet cost."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from backend.bench.devices.testbeds import Place
from backend.bench.paths import Path
from backend.bench.readers.kernel import Segments, Window, read_segments

ETHERNET_HEADER_BYTES = 14
# Preamble, checksum and gap, which take time on the wire and show in no counter.
UNCOUNTED_FRAMING_BYTES = 24
# With a VLAN tag and the checksum, which some drivers count.
LARGEST_FRAMING_BYTES = ETHERNET_HEADER_BYTES + 8
FEWEST_FRAMES = 50
LARGEST_DOUBT_BYTES = 3


class Frames(NamedTuple):
    """In one direction, during one device's window."""

    total_bytes: int
    packets: int
    seconds: float


def frames_at(
    path: Path, windows: Mapping[Place, Window], place: Place, *, is_download: bool
) -> Frames | None:
    if place not in windows:
        return None
    counters = windows[place].counters(path.link_ports[place].interface.name)
    if is_download == (place == "router"):
        return Frames(counters.received_bytes, counters.received_packets, windows[place].seconds)
    return Frames(counters.sent_bytes, counters.sent_packets, windows[place].seconds)


def utilisation_percent(
    speed_bps: int, arrived: Frames | None, throughput_bps: float, payload_bytes: int | None, added_bytes: int
) -> float:
    """The greater of what was counted and what the payload implies.

    Counters miss traffic that hardware forwards, and the headers of packets that an offload has merged.
    `added_bytes` is all that wraps one payload, up to the outer IP header. With no payload size, only counters tell.
    """
    counted_bps = implied_bps = 0.0
    if arrived:
        counted_bps = 8 * (arrived.total_bytes + UNCOUNTED_FRAMING_BYTES * arrived.packets) / arrived.seconds
    if payload_bytes:
        frame_bytes = payload_bytes + added_bytes + ETHERNET_HEADER_BYTES + UNCOUNTED_FRAMING_BYTES
        implied_bps = throughput_bps * frame_bytes / payload_bytes
    return round(100 * max(counted_bps, implied_bps) / speed_bps, 1)


def sockets_in(snapshot: str, port: int) -> str:
    return snapshot.partition(f"@@sockets {port}\n")[2].partition("@@")[0]


def segments_in(window: Window | None, port: int, *, sending: bool) -> list[Segments]:
    """At the window's start and end, where the sockets could be seen."""
    found = [
        read_segments(sockets_in(each, port), sending=sending)
        for each in ([window.first, window.last] if window else [])
    ]
    return [each for each in found if each]


def mean_payload_bytes(first: Segments, last: Segments) -> float:
    """Of a TCP segment, by the better of two snapshots.

    A receiver counts a segment at once, but its bytes only when all before it have come. So a snapshot that was
    taken just after a loss reads low.
    """
    early, late = (each.payload_bytes / max(each.packets, 1) for each in (first, last))
    return max(min(early, last.full_bytes), late)


def is_blurred_by_loss(first: Segments, last: Segments) -> bool:
    """Whether segments that seem short may only have been waiting, at both snapshots."""
    return last.out_of_order > 0 and last.full_bytes - mean_payload_bytes(first, last) > LARGEST_DOUBT_BYTES


def overhead_of_packets(arrived: Frames, link_mtu: int, inner_packet_bytes: float) -> float | None:
    """For a tunnel that wraps each packet by itself. None where offloads merged the frames before the count."""
    if arrived.packets < FEWEST_FRAMES:
        return None
    outer_bytes = arrived.total_bytes / arrived.packets - ETHERNET_HEADER_BYTES
    # Some drivers count the checksum too.
    if not 0 < outer_bytes <= link_mtu + 4:
        return None
    # A stray small frame lowers the mean a little, which must not read as one more fragment.
    fragments = math.ceil(inner_packet_bytes / outer_bytes - 0.05)
    return round(fragments * outer_bytes - inner_packet_bytes, 1) if fragments <= 2 else None


def overhead_of_stream(
    frames: Frames, first: Segments, last: Segments, inner_header_bytes: int, link_mtu: int
) -> float | None:
    """For a tunnel such as one over TCP, whose frames do not line up with the packets inside."""
    packets = last.packets - first.packets
    # The two counts are taken a moment apart, which must be small beside the window.
    if packets < 1000 or not 0 < frames.total_bytes <= frames.packets * (
        link_mtu + ETHERNET_HEADER_BYTES + 4
    ):
        return None
    outer_bytes = frames.total_bytes - ETHERNET_HEADER_BYTES * frames.packets
    counted_bytes = (last.payload_bytes - first.payload_bytes) / packets
    # A loss just before the first snapshot makes that too high, and one before the last too low.
    payload_bytes = max(min(counted_bytes, last.full_bytes), mean_payload_bytes(first, last))
    return round(outer_bytes / packets - payload_bytes - inner_header_bytes, 1)
