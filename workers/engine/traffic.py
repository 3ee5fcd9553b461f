"""Runs iperf3 or ping across a path that is up.

The connection always starts on the router's side, and a download reverses the data on it, so NAT is no
obstacle. The tools run detached: a trial outlives a dropped SSH connection.
"""

import asyncio
from dataclasses import dataclass

from backend.bench.paths import Path
from backend.bench.plans import Traffic
from backend.bench.readers.iperf3 import read_client_address, read_iperf3
from backend.bench.readers.kernel import read_segment_bytes
from backend.bench.readers.ping import read_ping
from backend.bench.readers.reading import Reading
from backend.bench.steps import Command, command
from workers.engine import shell
from workers.engine.device import Device
from workers.engine.rig import Rig, together

PING_PAYLOAD_BYTES = 56
# iperf3's own time limit does not hold once the path goes silent.
OVERRUN_S = 30


@dataclass(frozen=True)
class Run:
    reading: Reading
    raw_output: str
    payload_bytes: int | None = None
    masqueraded: bool | None = None


async def run_tcp(rig: Rig, path: Path, traffic: Traffic, duration_s: int, warmup_s: int) -> Run:
    server, source = rig.devices["server"], rig.devices[path.source_place]
    port, download = path.traffic_port, traffic.direction == "download"
    # A fresh server for each trial: one whose client vanished can stay busy for ever.
    listen = command("iperf3 -s -1 -J -i 0 -B {} -p {}", path.destination, port)
    await server.require(
        f"{server.spawning('listener', listen)} && {{ await 10 is_listening {port} || ! cat listener.out; }}",
        shown=f"{shell.line(listen)} &",
    )
    connect = command("iperf3 -c {} -p {} -B {} -J", path.destination, port, path.source)
    connect += command("-t {} -O {} -P {}", duration_s, warmup_s, traffic.streams) + (
        ("-R",) if download else ()
    )
    # At most 60 intervals, to bound what is written to a router's RAM.
    connect += command("-i {}", -(-duration_s // 60))
    raw_output, sockets = await together(
        [
            _run_detached(source, connect, duration_s + warmup_s),
            _look_at_sockets(server, port, after_s=(duration_s + warmup_s) / 2),
        ]
    )
    heard = await server.require(
        "has_ended_within listener 2 || stop listener; cat listener.out",
        shown="collect the iperf3 server's output",
        log_output=False,
    )
    seen_from = read_client_address(heard)
    return Run(
        read_iperf3(raw_output),
        raw_output,
        payload_bytes=read_segment_bytes(sockets, sending=download),
        masqueraded=seen_from != str(path.source) if seen_from else None,
    )


async def run_ping(rig: Rig, path: Path, duration_s: int) -> Run:
    source = rig.devices[path.source_place]
    # One a second, which is all that OpenWrt's ping can do, so that every device is measured alike.
    ping = command(
        "ping -c {} -s {} -W 2 -I {} {}", duration_s, PING_PAYLOAD_BYTES, path.source, path.destination
    )
    raw_output = await _run_detached(source, ping, duration_s)
    return Run(read_ping(raw_output), raw_output, PING_PAYLOAD_BYTES)


async def _run_detached(device: Device, run: Command, expected_s: int) -> str:
    """The step just waits for the process, so nothing polls the device while it is being measured."""
    script = f"{device.spawning('traffic', run)} && {{ wait $!; cat traffic.out; }}"
    output = await device.run(
        script, shown=shell.line(run), timeout_s=expected_s + OVERRUN_S, log_output=False
    )
    return output.stdout


async def _look_at_sockets(server: Device, port: int, after_s: float) -> str:
    """iperf3 does not report the segment size in use, so the server's kernel is asked, where it has ss."""
    await asyncio.sleep(after_s)
    ss = shell.line(command("ss -tin sport = :{}", port))
    return (await server.run(f"{ss} || true", shown=ss, log_output=False)).stdout
