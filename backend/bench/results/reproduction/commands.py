"""The engine's own steps for a result's case, as shell text with no key in it."""

import itertools
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from backend.bench.devices.testbeds import Place
from backend.bench.measure import generators
from backend.bench.needs import Program
from backend.bench.paths import Path
from backend.bench.plans import Plan
from backend.bench.results.reports import Result
from backend.bench.results.reproduction.stage import ASSUMED_TOOLS, PORTS, stage
from backend.bench.steps import Change, Command, Daemon, File, Step

# A PEM block, or any long run of hex or base64: a new tunnel's keys are caught without its doing anything.
_SECRET = re.compile(
    r"-----BEGIN ([\w ]+)-----.*?-----END \1-----|(?<=0x)[0-9a-f]{32,}|(?!0x)[A-Za-z0-9+/]{32,}={0,2}",
    re.DOTALL,
)
_OF_THE_FIREWALL = ("firewall", "nat", "flow_offloading")


@dataclass(frozen=True)
class Block:
    """Commands for one device. Blocks run in order."""

    place: Place
    purpose: str
    text: str


def commands_for(result: Result, plan: Plan, gaps: list[str], *, with_traffic: bool) -> list[Block]:
    case = plan.cases[0]
    lost = [name for name in _OF_THE_FIREWALL if name in case.settings.given]
    if lost and result.conditions.firewall not in ("fw4", "iptables"):
        gaps.append(f"It does not record the kind of firewall, so the commands leave out: {', '.join(lost)}.")
        case = case.model_copy(update={"settings": case.settings.without(*lost)})
    path = stage(result, case)
    setup = path.steps()
    gaps += _gaps(result, path)
    names: dict[str, str] = {}
    blocks = _blocks("Set up", ((step.place, _spelt(step, names)) for step in setup))
    return blocks + (_blocks("Measure", _traffic(result, plan, path, gaps)) if with_traffic else [])


def _gaps(result: Result, path: Path) -> Iterator[str]:
    devices = result.conditions.devices
    for need in path.tunnel.needs:
        is_recorded = "router" in devices and need.name in devices["router"].tools
        if isinstance(need, Program) and need.name in ("openvpn", "fastd") and not is_recorded:
            yield f"It does not record the version of {need.name}, so this is for {ASSUMED_TOOLS[need.name]}."
    if path.is_loopback:
        yield (
            "Router and server are two network namespaces of one device. First make them, joined by a veth pair "
            f"with the addresses {PORTS['router']['WAN']} and {PORTS['server']['WAN']}. The plan does so itself."
        )
    elif openings := path.tunnel.openings(path.link, path.options):
        words = [
            f"{str(each.protocol).upper()} port {each.port}" if each.port else f"IP protocol {each.protocol}"
            for each in openings
        ]
        yield f"Any firewall that the commands leave alone must let in {' and '.join(words)}, and the test traffic."


def _blocks(purpose: str, lines: Iterable[tuple[Place, str]]) -> list[Block]:
    return [
        Block(place, purpose, "\n".join(text for _, text in run))
        for place, run in itertools.groupby(lines, key=lambda line: line[0])
    ]


def _spelt(step: Step, names: dict[str, str]) -> str:
    match step:
        case File():
            text = _SECRET.sub(lambda found: _placeholder(found, names), step.text).rstrip("\n")
            return f"cat > {shlex.quote(step.name)} <<'END'\n{text}\nEND"
        case Daemon():
            return f"{shlex.join(step.run)} > {step.name}.out 2>&1 &"
        case Change():
            return unwrapped(step.do)
    return f"# Wait for {step.what}."


def _placeholder(found: re.Match[str], names: dict[str, str]) -> str:
    """The same secret gets the same number, which shows what two ends must share."""
    is_hex = re.fullmatch("[0-9a-f]+", found[0])
    kind = found[1] or (f"key of {len(found[0])} hex digits" if is_hex else "key")
    return names.setdefault(found[0], f"<{kind.lower()} #{len(names) + 1}>")


def unwrapped(words: Command) -> str:
    """A chain of plain `ip` commands reads better one to a line."""
    if len(words) == 3 and words[:2] == ("sh", "-c"):
        parts = words[2].split(" && ")
        if all(re.fullmatch(r"ip [\w ./:-]+", part) for part in parts):
            return "\n".join(parts)
    return shlex.join(words)


def _traffic(result: Result, plan: Plan, path: Path, gaps: list[str]) -> Iterator[tuple[Place, str]]:
    for where, ends in (("link", "WAN"), ("tunnel", path.name)):
        wanted = path.settings.offloads("link" if where == "link" else "tunnel")
        words = " ".join(f"{name} {'on' if is_on else 'off'}" for name, is_on in wanted.items())
        yield from ((place, f"ethtool -K {ends} {words}") for place in path.link_ports if wanted)
    cases = plan.trial_groups[0]
    traffic = cases[0].traffic
    ping_bytes = (traffic.kind == "ping" and traffic.payload_bytes) or generators.PING_PAYLOAD_BYTES
    ping = shlex.join(generators.ping(path, plan.duration_s, ping_bytes))
    if traffic.kind == "ping":
        yield path.source_place, ping
        return
    datagram_bytes, rate_bps = traffic.payload_bytes or result.payload_bytes, traffic.rate_bps
    if traffic.protocol == "udp" and not datagram_bytes:
        gaps.append("It does not record the size of its datagrams, so there is no command for the traffic.")
        return
    if traffic.kind == "udp-search":
        rate_bps = round(result.throughput_bps or 0)
        gaps.append(
            "The plan searches for the highest rate. The command sends once, at the rate that was found."
        )
    size = datagram_bytes if traffic.protocol == "udp" else None
    flows = [
        generators.Flow(path, each.traffic, plan.duration_s, plan.warmup_s, size, rate_bps) for each in cases
    ]
    yield from ((flow.listener, f"{shlex.join(flow.listen())} &") for flow in flows)
    if traffic.with_ping:
        yield path.source_place, f"{ping} &"
    yield from ((flow.caller, shlex.join(flow.call()) + " &" * (flow is not flows[-1])) for flow in flows)
