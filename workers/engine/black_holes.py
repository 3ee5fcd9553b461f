"""Finds the size above which packets vanish."""

import math

from backend.bench.measure.generators import Flow, header_bytes
from backend.bench.measure.progress import LogEntry
from backend.bench.readers.kernel import counters_between
from backend.bench.steps import command
from workers.engine import shell
from workers.engine.device import STEP_TIMEOUT_S
from workers.engine.errors import BlackHole
from workers.engine.setup import OpenPath

STALL_AFTER_S = 3
# Handshakes and iperf3's own chatter stay below both. A link of 1 Mbit/s passes one or the other.
STALLED_BYTES = 50_000
STALLED_PACKETS = 100
SMALL_PACKET_BYTES = 100
# Starting a ping takes a slow router a good part of a second, so few go at once, the likeliest first.
SIZES_AT_ONCE = 7
LIKELY_SHORTFALLS_BYTES = (64, 128, 192)


async def rule_out_stall(open_path: OpenPath, flows: list[Flow], counters_before: str) -> None:
    """Raises BlackHole while TCP is still trying, which it would do for a quarter of an hour.

    One look at the server's counters; the router is not disturbed unless they stand still.
    """
    path = open_path.path
    now = await open_path.rig.devices["server"].send("cat /proc/net/dev", STEP_TIMEOUT_S)
    interface = path.name if path.is_tunnelled else path.server.interface.name
    moved = counters_between(counters_before, now.stdout).get(interface)
    packets = STALLED_PACKETS + 10 * sum(flow.traffic.streams or 1 for flow in flows)
    if moved and moved.received_bytes < STALLED_BYTES and moved.received_packets < packets:
        await rule_out_black_hole(open_path, flows[0])


async def rule_out_black_hole(open_path: OpenPath, flow: Flow) -> None:
    """Raises BlackHole if small pings pass and those of the flow's size do not. Each round takes a second."""
    payload_bytes = flow.datagram_bytes or flow.traffic.payload_bytes or open_path.mtu
    needed = min(payload_bytes + header_bytes(flow.traffic.protocol, flow.path.ip_version), open_path.mtu)
    likely = [needed - each for each in LIKELY_SHORTFALLS_BYTES if needed - each > SMALL_PACKET_BYTES]
    sizes = [needed, *likely, SMALL_PACKET_BYTES]
    working, vanishing = 0, needed
    while vanishing - working > 1:
        working = max(await _sizes_that_pass(open_path, sizes), default=working)
        if working == 0 or working >= needed:
            return
        vanishing = min([*(size for size in sizes if size > working), vanishing])
        step = math.ceil((vanishing - working) / (SIZES_AT_ONCE + 1))
        sizes = list(range(working + step, vanishing, step))
    # A full queue also favours small packets, but only a black hole tells one byte from the next every time.
    if await _sizes_that_pass(open_path, [vanishing, vanishing, working]) == {working}:
        raise BlackHole(working, needed, is_tunnelled=flow.path.is_tunnelled)


async def _sizes_that_pass(open_path: OpenPath, sizes: list[int]) -> set[int]:
    """A ping is sent as TCP's packets are: it may not be fragmented on the way, and a reported MTU is heeded."""
    path = open_path.path
    device, headers = open_path.rig.devices[path.source_place], header_bytes("icmp", path.ip_version)
    ends = shell.line(command("-I {} {}", path.source, path.destination))
    ping = f"ping -c 1 -W 1 -s $((size - {headers})) {ends} >/dev/null 2>&1"
    script = f'for size in {" ".join(map(str, sizes))}; do {ping} && echo "$size" & done; wait'
    # Sent beside the step that waits for the traffic, which a new step would end.
    output = await device.send(script, STEP_TIMEOUT_S)
    device.log(LogEntry(place=device.place, kind="command", text=script, output=output.text[-200:]))
    return {size for size in sizes if str(size) in output.stdout.split()}
