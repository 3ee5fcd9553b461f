"""Sends one burst of traffic across an open path, and gathers what every device saw of it.

The programs run detached, so a burst outlives a dropped SSH connection. Each device takes two snapshots of
itself while the traffic flows, and keeps them until it is over: nothing polls the router meanwhile.
If the traffic stalls, pings look for the size above which packets vanish.
"""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from backend.bench.devices.sections import Sections
from backend.bench.devices.testbeds import Place
from backend.bench.measure.generators import Flow, header_bytes
from backend.bench.measure.observation import Observation
from backend.bench.measure.progress import LogEntry
from backend.bench.paths import firewall
from backend.bench.readers.kernel import counters_between
from backend.bench.steps import Command, command
from workers.engine import shell
from workers.engine.device import STEP_TIMEOUT_S
from workers.engine.errors import BlackHole, StepFailed
from workers.engine.rig import together
from workers.engine.setup import OpenPath

# iperf3's own time limit does not hold once the path goes silent.
OVERRUN_S = 30
PING = "ping"
STALL_AFTER_S = 3
# Handshakes and iperf3's own chatter stay below both. A link of 1 Mbit/s passes one or the other.
STALLED_BYTES = 50_000
STALLED_PACKETS = 100
SMALL_PACKET_BYTES = 100
# Starting a ping takes a slow router a good part of a second, so few go at once, the likeliest first.
SIZES_AT_ONCE = 7
LIKELY_SHORTFALLS_BYTES = (64, 128, 192)


def listener_of(flow: Flow) -> str:
    """The name of its process, and of its section in the observation."""
    return f"listener-{flow.port}"


def caller_of(flow: Flow) -> str:
    return f"caller-{flow.port}"


@dataclass(frozen=True)
class Burst:
    open_path: OpenPath
    duration_s: int
    warmup_s: int
    flows: list[Flow] = field(default_factory=list)
    ping: Command | None = None
    """Starts after the warm-up."""

    async def send(self) -> Observation:
        """A burst that fails may leave its programs running until the path is undone."""
        rig, path = self.open_path.rig, self.open_path.path
        hold_s = self._total_s + OVERRUN_S
        # Or an idle device's timer would have to be put off in mid-trial.
        idle = [each for each in rig.held if each not in [rig.devices[place] for place in path.places]]
        await together(each.send(":", STEP_TIMEOUT_S, hold_s=hold_s) for each in idle)
        before = await self._on_each(self._prepare, hold_s)
        rig.note(f"Sending for {self._total_s} s.")
        await self._run_watched(before["server"]["counters"])
        after = await self._on_each(self._collect)
        for place in path.places:
            if after[place]["firewall"] == "flushed" or after[place]["reload"] != before[place]["reload"]:
                raise StepFailed(
                    f"The {place}'s firewall was reloaded during the trial, which held up its traffic. OpenWrt "
                    "does that when an interface comes up or changes its address."
                )
        return Observation(path, before, after)

    @property
    def _total_s(self) -> int:
        return self.warmup_s + self.duration_s

    async def _on_each(
        self, write: Callable[[Place], tuple[str, str]], hold_s: int = 0
    ) -> dict[Place, Sections]:
        async def ask(place: Place) -> Sections:
            script, shown = write(place)
            device = self.open_path.rig.devices[place]
            return Sections.parse(await device.require(script, shown=shown, hold_s=hold_s, log_output=False))

        places = self.open_path.path.places
        return dict(zip(places, await together(map(ask, places)), strict=True))

    def _look(self, place: Place) -> list[str]:
        path = self.open_path.path
        lines = ["section counters; cat /proc/net/dev"]
        if any(flow.receiver == place and flow.traffic.protocol == "udp" for flow in self.flows):
            lines.append("section udp; grep -hs '^Udp:\\|^Udp6Rcvbuf' /proc/net/snmp /proc/net/snmp6")
        if place == "router" and (count := path.tunnel.count_sessions(path.link, path.options)):
            lines.append(f"section sessions; {shell.line(count)}")
        if last_reload := firewall.last_reload(path.facts[place].firewall):
            lines.append(f"section reload; {shell.line(last_reload)} 2>/dev/null")
        return lines

    def _prepare(self, place: Place) -> tuple[str, str]:
        device, lines, shown = self.open_path.rig.devices[place], [], []
        for flow in (each for each in self.flows if each.listener == place):
            name = listener_of(flow)
            lines.append(
                f"{device.spawning(name, flow.listen())} && await 10 is_listening {flow.port} {flow.listens_on}"
                f" || {{ cat {name}.out; exit 1; }}"
            )
            shown.append(f"{shell.line(flow.listen())} &")
        return "\n".join([*lines, *self._look(place), "true"]), "\n".join([*shown, "read the counters"])

    async def _run_watched(self, server_counters: str) -> None:
        ended = asyncio.Event()

        async def send() -> None:
            await together(map(self._run, self.open_path.path.places))
            ended.set()

        async def watch() -> None:
            with suppress(TimeoutError):
                await asyncio.wait_for(ended.wait(), STALL_AFTER_S)
            if not ended.is_set():
                await rule_out_stall(self.open_path, self.flows, server_counters)

        is_tcp = any(flow.traffic.protocol == "tcp" for flow in self.flows)
        await together([send(), *([watch()] if is_tcp else [])])

    async def _run(self, place: Place) -> None:
        """The step just waits for the programs, and a device that runs none is left alone at once."""
        device = self.open_path.rig.devices[place]
        programs = {caller_of(flow): flow.call() for flow in self.flows if flow.caller == place}
        shown = [shell.line(each) for each in programs.values()]
        if self.ping and place == self.open_path.path.source_place:
            programs[PING] = ("sh", "-c", f'sleep {self.warmup_s}; exec "$@"', "sh", *self.ping)
            shown.append(shell.line(self.ping))
        lines = [f"{device.spawning('snapshots', self._watch_load(place))} || exit", "started="]
        lines += [
            f'{device.spawning(name, run)} || exit; started="$started $!"' for name, run in programs.items()
        ]
        await device.run(
            "\n".join([*lines, "wait $started; true" if programs else "true"]),
            shown="\n".join(shown) or "take two snapshots of the load",
            timeout_s=self._total_s + OVERRUN_S,
        )

    def _watch_load(self, place: Place) -> Command:
        """Both snapshots fall inside the traffic, though it starts a moment late and a busy device wakes late."""
        lead_s = max(min(self.warmup_s, self._total_s - 2), 1)
        lead_and_span = {1: (0.4, 0.4), 2: (1, 0.7)}.get(self._total_s, (lead_s, self._total_s - lead_s - 1))
        is_far_end = place == self.open_path.path.destination_place
        ports = [str(flow.port) for flow in self.flows if is_far_end and flow.traffic.protocol == "tcp"]
        if ports and self.warmup_s and self.duration_s < 5 and not self.open_path.path.is_loopback:
            # Its sockets bound the figure, so they must speak of most of the trial, and not of the warm-up.
            lead_and_span = (self.warmup_s, round(self.duration_s - 0.3, 1))
        return (
            "sh",
            "-c",
            '. ./library.sh; watch_load "$@"',
            "sh",
            *map(str, lead_and_span),
            *ports,
        )

    def _collect(self, place: Place) -> tuple[str, str]:
        path = self.open_path.path
        names = [caller_of(flow) for flow in self.flows if flow.caller == place]
        names += [PING] if self.ping and place == path.source_place else []
        lines = ["has_ended_within snapshots 2 || stop snapshots"]
        for flow in (each for each in self.flows if each.listener == place):
            name = listener_of(flow)
            # iperf3's server ends with its one test.
            lines.append(f"has_ended_within {name} 2 || " * (flow.tool == "iperf3") + f"stop {name}")
            names.append(name)
        lines += [*self._look(place), "section temperatures; list_temperatures"]
        lines += [f"section {name}; cat {name}.out" for name in ["snapshots", *names]]
        if listing := firewall.listing(path.facts[place].firewall, path.rules(place)):
            lines.append(f"section firewall; {shell.line(listing)} | grep -q {path.name} || echo flushed")
        return "\n".join([*lines, "true"]), "collect the output and the counters"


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
