"""Writes the script: template.sh, with the engine's own steps for each tunnel at its `#:` marks."""

import json
import re
import shlex
from collections.abc import Iterator
from importlib import resources

from backend.bench.devices.facts import Facts, Firmware, Model
from backend.bench.devices.identification import shell_functions
from backend.bench.errors import Unsupported
from backend.bench.measure.generators import Flow
from backend.bench.needs import IPERF3, IPROUTE2, PING, VETH, Need, Program
from backend.bench.paths import Path
from backend.bench.results.reproduction import ASSUMED_TOOLS, unwrapped
from backend.bench.steps import Change, Daemon, File, Step
from backend.bench.tunnels import BASELINE, tunnels
from backend.bench.tunnels.common import is_listening
from backend.bench.uploads.script.namespaces import ADDRESSES, PORT, loopback_path, loopback_plan
from backend.bench.uploads.script.transcript import FORMAT

_BASICS = (IPERF3, IPROUTE2, PING, VETH)
_ANY_DEVICE = Facts(model=Model(name="any"), firmware=Firmware(distribution="Linux"), tools=ASSUMED_TOOLS)
_MARK = re.compile(r"^( *).*#: (\w+)$", re.MULTILINE)


def one_line(site_url: str) -> str:
    return f"wget -qO- {shlex.quote(f'{site_url}/bench.sh')} | sh"


def write_script(site_url: str) -> str:
    """Its keys are new each time."""
    set_ups = dict(_set_ups())
    settings = {
        "site": site_url,
        "known": " ".join(path.tunnel.name for path in set_ups),
        "basics": " ".join(need.name for need in _BASICS),
        "format": str(FORMAT),
    }
    needs = dict.fromkeys([*_BASICS, *(need for path in set_ups for need in _needs(path))])
    parts = {
        "settings": [f"{name}={shlex.quote(value)}" for name, value in settings.items()],
        "device": shell_functions().splitlines(),
        "wiring": list(_wiring()),
        "traffic": _traffic(_path(BASELINE)),
        "tunnels": [
            *("need() {", "    case $1 in", *map(_need, needs), "    esac", "}", ""),
            *("# tunnel NAME about|up|describe", "tunnel() {", '    case "$1 $2" in'),
            *(line for path, steps in set_ups.items() for line in _tunnel(path, steps)),
            *("    esac", "}"),
        ],
    }
    template = resources.files(__package__).joinpath("template.sh").read_text()
    return _MARK.sub(lambda mark: "\n".join(mark[1] + line for line in parts[mark[2]]), template)


def _path(tunnel: str) -> Path:
    return loopback_path(loopback_plan(tunnel).cases[0], _ANY_DEVICE)


def _set_ups() -> Iterator[tuple[Path, list[Step]]]:
    for name in (name for name, tunnel in tunnels().items() if tunnel.in_router_script):
        try:
            path = _path(name)
            yield path, path.steps()
        except Unsupported:
            continue


def _needs(path: Path) -> list[Need]:
    return list(dict.fromkeys(need for end in ADDRESSES for need in path.tunnel.needs_on(end, path.options)))


def _need(need: Need) -> str:
    words = (
        ["program", need.openwrt or "", need.debian or "", _for_grep(need.pattern), *need.probe]
        if isinstance(need, Program)
        else ["module", need.openwrt, need.sign, *need.names]
    )
    return f"    {shlex.quote(need.name)}) {shlex.join(words)} ;;"


def _for_grep(pattern: str) -> str:
    """As a POSIX extended expression, which has no \\w, \\d or empty group."""

    def spell(found: re.Match[str]) -> str:
        inner = (found[1] or found[0]).replace(r"\w", "A-Za-z0-9_").replace(r"\d", "0-9")
        return f"[{inner}]"

    return re.sub(r"\[([^]]+)\]|\\[wd]", spell, pattern).replace("()", "").replace("(?:", "(")


def _wiring() -> Iterator[str]:
    for place, address in ADDRESSES.items():
        yield f"on {place} ip link set lo up"
        yield f"on {place} ip address add {address} dev {PORT}"
        yield f"on {place} ip link set {PORT} up"


def _traffic(path: Path) -> list[str]:
    flow = Flow(path, loopback_plan(BASELINE).cases[0].traffic, duration_s=10, warmup_s=2)
    variables = {f"-t {flow.duration_s}": '-t "$seconds"', f"-O {flow.warmup_s}": '-O "$warmup"'}
    variables |= {str(path.source): '"$near"', str(path.destination): '"$far"'}
    listen, call = shlex.join(flow.listen()), shlex.join(flow.call())
    for fixed, variable in variables.items():
        listen, call = listen.replace(fixed, variable), call.replace(fixed, variable)
    return [
        f"start {flow.listener} listener {listen}",
        f"await {flow.listener} {shlex.join(is_listening(flow.port))}",
        f"on {flow.caller} {call} >iperf.out",
    ]


def _tunnel(path: Path, steps: list[Step]) -> Iterator[str]:
    name = path.tunnel.name
    wants = shlex.quote(" ".join(need.name for need in _needs(path)))
    interface = path.name if path.is_tunnelled else PORT
    options = json.dumps(path.options.model_dump(mode="json"), separators=(",", ":"))
    yield ""
    yield f"    # {path.tunnel.title}. {' '.join(path.tunnel.summary.split())}"
    yield f"    '{name} about') wants={wants} near={path.source} far={path.destination} interface={interface} ;;"
    if steps:
        yield f"    '{name} up')"
        yield from (f"        {line}" for step in steps for line in _lines(step))
        yield "        ;;"
    yield f"    '{name} describe')"
    yield f"        section tunnel {name} && echo {shlex.quote(options)}"
    if path.is_tunnelled:
        yield f'        inside router cat "/sys/class/net/$interface/mtu" | tell mtu {name}'
    for number, evidence in enumerate(path.tunnel.evidence(path.link, path.options), start=1):
        yield f"        inside {evidence.place} {shlex.join(evidence.ask)} | tell evidence {name} {number}"
    yield "        ;;"


def _lines(step: Step) -> list[str]:
    """No step is undone, because all that it makes goes with its namespace."""
    match step:
        case File():
            return [f"put {step.place} {shlex.quote(step.name)} <<'END'\n{step.text.rstrip()}\nEND"]
        case Daemon():
            return [f"start {step.place} {shlex.join([step.name, *step.run])}"]
        case Change():
            text = unwrapped(step.do)
            commands = [text] if text == shlex.join(step.do) else text.splitlines()
            return [f"on {step.place} {each}" for each in commands]
    return [f"await {step.place} {shlex.join(step.until)}"]
