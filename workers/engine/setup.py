"""Sets a path up, and asks the running tunnel whether it is what the result will say."""

import asyncio
import json
import re
import sys
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from backend.bench.devices.offloads import change_offloads, explain_refusal, read_offloads
from backend.bench.devices.sections import Sections, number
from backend.bench.devices.testbeds import Place
from backend.bench.errors import Unsupported
from backend.bench.measure.conditions import Seen
from backend.bench.needs import ETHTOOL, is_met
from backend.bench.paths import Path
from backend.bench.plans.settings import Offload, Where
from backend.bench.steps import Daemon, Step, command
from workers.engine import shell
from workers.engine.device import WAIT_S
from workers.engine.errors import PathRefuted, StepFailed
from workers.engine.rig import Rig, together

Wanted = Mapping[Where, Mapping[Offload, bool]]
SEARCH_CPU_LIMIT_S = 2
# A process can be stopped in mid-search, and a thread cannot. Meanwhile the leases are renewed.
_SEARCH = """
import json, re, signal, sys
pattern, text, limit_s = json.load(sys.stdin)
signal.setitimer(signal.ITIMER_PROF, limit_s)
sys.exit(not re.search(pattern, text))
"""


@dataclass(frozen=True)
class OpenPath:
    """A path that a ping has crossed."""

    rig: Rig
    path: Path
    seen: Seen

    @property
    def mtu(self) -> int:
        """The largest packet that the traffic's ends may send."""
        return min(self.seen.tunnel_mtu or self.path.link.outer_mtu, self.path.widest_packet_bytes)


async def set_up(rig: Rig, path: Path) -> OpenPath:
    """Call it inside `rig.changes_undone()`."""
    steps = path.steps()
    await together(rig.devices[place].watch_for(path.markers) for place in path.places)
    await together(rig.devices[step.place].apply(step) for step in path.keep_sysctls())
    try:
        for step in steps:
            await rig.devices[step.place].apply(step)
        await wait_for_ping(rig, path)
    except StepFailed as error:
        raise StepFailed(" ".join([str(error), *_unopened(path), *await _last_words(rig, steps)])) from None
    await _question(rig, path)
    wanted: Wanted = {"link": path.settings.offloads("link"), "tunnel": path.settings.offloads("tunnel")}
    if any(wanted.values()):
        await set_offloads(rig, path, wanted)
    seen = await _look(rig, path)
    _check_settings(path, seen, wanted)
    return OpenPath(rig, path, seen)


async def set_offloads(rig: Rig, path: Path, wanted: Wanted) -> bool:
    """As far as each end can. Returns whether anything changed."""

    async def on_end(place: Place) -> bool:
        answers, changed = await _ask(rig, path, place), False
        for where, interfaces in _interfaces(path, place).items():
            for name in interfaces:
                change = change_offloads(place, where, name, answers[name], wanted[where])
                if change:
                    await rig.devices[place].apply(change)
                    changed = True
        return changed

    changed = any(await together(map(on_end, path.link_ports)))
    # Some drivers take the link down for a moment.
    await wait_for_ping(rig, path)
    return changed


async def wait_for_ping(rig: Rig, path: Path) -> None:
    ping = shell.line(command("ping -c 1 -W 1 -I {} {}", path.source, path.destination))
    output = await rig.devices[path.source_place].run(f"await {WAIT_S} {ping}", shown=ping)
    if output.status:
        through = f"through {path.tunnel.title}" if path.is_tunnelled else "without a tunnel"
        raise StepFailed(
            f"No ping got from the {path.source_place} to the {path.destination_place} {through} "
            f"in {WAIT_S} s. Check the testbed to find the hop that fails."
        )


async def _question(rig: Rig, path: Path) -> None:
    for evidence in path.tunnel.evidence(path.link, path.options):
        device = rig.devices[evidence.place]
        answer = await device.run(shell.line(evidence.ask))
        if not await is_found(evidence.pattern, answer.stdout):
            raise PathRefuted(f"On the {device.place}, the tunnel did not confirm that {evidence.claim}.")


def _interfaces(path: Path, place: Place) -> dict[Where, list[str]]:
    return {
        "link": [path.link_ports[place].interface.name],
        "tunnel": path.tunnel.interfaces(path.link, path.options) if path.is_tunnelled else [],
    }


async def _ask(rig: Rig, path: Path, place: Place) -> dict[str, str]:
    """Each interface's offloads, and under the empty name the tunnel's MTU."""
    names = [name for each in _interfaces(path, place).values() for name in each]
    names = names if is_met(ETHTOOL, rig.facts[place]) else []
    lines = [f"section {index}; {shell.line(('ethtool', '-k', name))}" for index, name in enumerate(names)]
    if path.is_tunnelled:
        lines.append(f"section mtu; cat /sys/class/net/{path.name}/mtu")
    if not lines:
        return defaultdict(str)
    output = await rig.devices[place].run(
        "\n".join([*lines, "true"]), shown="read the offloads and the MTU", log_output=False
    )
    sections = Sections.parse(output.stdout)
    return defaultdict(
        str, {"": sections["mtu"]} | {name: sections[str(at)] for at, name in enumerate(names)}
    )


async def _look(rig: Rig, path: Path) -> Seen:
    places = list(path.link_ports)
    answers = dict(zip(places, await together(_ask(rig, path, place) for place in places), strict=True))
    return Seen(
        tunnel_mtu=number(answers["router"][""], 2**31) or None,
        link_offloads={
            place: read_offloads(answers[place][port.interface.name])
            for place, port in path.link_ports.items()
        },
        tunnel_offloads={place: read_offloads(answers[place][path.name]) for place in places},
    )


def _check_settings(path: Path, seen: Seen, wanted: Wanted) -> None:
    """A result must not state a setting that the device quietly refused."""
    if path.settings.tunnel_mtu and seen.tunnel_mtu != path.settings.tunnel_mtu:
        raise Unsupported(
            f"{path.tunnel.title} does not take an MTU of {path.settings.tunnel_mtu} here: "
            f"it came up with {seen.tunnel_mtu}."
        )
    for where, offloads in wanted.items():
        for place, found in (seen.link_offloads if where == "link" else seen.tunnel_offloads).items():
            if any(found.get(name, False) != is_on for name, is_on in offloads.items()):
                raise Unsupported(explain_refusal(place, where, offloads))


def _unopened(path: Path) -> list[str]:
    return [
        f"The {place} may be filtering it: only fw4 and iptables are opened for a test."
        for place in path.places
        if path.facts[place].firewall == "other"
    ]


async def _last_words(rig: Rig, steps: list[Step]) -> list[str]:
    """Log what each daemon printed, and return the lines that sound like the cause."""
    causes = []
    for daemon in (step for step in steps if isinstance(step, Daemon)):
        with suppress(StepFailed):
            device = rig.devices[daemon.place]
            output = await device.run(shell.line(command("tail -n 30 {}.out", daemon.name)))
            errors = [each for each in output.text.splitlines() if re.search(r"(?i)error|cannot|fail", each)]
            causes += [f"On the {device.place}, {daemon.name} said: {each[:200]}" for each in errors[:1]]
    return causes


async def is_found(pattern: str, text: str) -> bool:
    """In a device's answer, where a pattern may backtrack for hours. False too if the search takes too long."""
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-I", "-S", "-c", _SEARCH, stdin=asyncio.subprocess.PIPE, start_new_session=True
    )
    try:
        await process.communicate(json.dumps([pattern, text, SEARCH_CPU_LIMIT_S]).encode())
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    return process.returncode == 0
