"""Writes a testbed file, with comments for whoever edits it."""

import json
from collections.abc import Mapping
from pathlib import Path

from backend.bench.devices.facts import Facts
from backend.bench.devices.testbeds import Access, Login, Place, Testbed, fingerprint
from backend.bench.devices.wiring import End, Hop, Wiring
from backend.bench.documents import read_document
from backend.bench.units import format_rate


def testbed_text(
    accesses: Mapping[Place, Access], facts: Mapping[Place, Facts], wiring: Wiring, key_file: Path
) -> str:
    lines = [
        "# Written by `tunnelbench testbed`. The fields are explained in docs/testbeds.md.",
        "format: 1",
        _line("key_file", str(key_file)),
        "",
        f"# {describe_speed(wiring)}",
    ]
    if speed_bps := _speed_bps(wiring):
        lines += [
            "# Lower it if a switch or a shaper between them is slower.",
            _line("link_speed_bps", speed_bps),
        ]
    for place, access in accesses.items():
        lines += ["", f"{place}:{_comment(f'{facts[place].model}, {facts[place].firmware}')}"]
        own = _login_lines(access)
        if access.jump:
            own += ["jump:", *(f"  {each}" for each in _login_lines(access.jump))]
        for hop in wiring:
            own += _address_lines(hop.near, hop.far) if hop.near.place == place else []
            own += _address_lines(hop.far, hop.near) if hop.far.place == place else []
        lines += [f"  {each}" for each in own]
    text = "\n".join(lines) + "\n"
    read_document(Testbed, text, "The testbed that these hosts make")
    return text


def describe_speed(wiring: Wiring) -> str:
    if not wiring:
        return "A router alone is measured in the loopback topology, which uses no link."
    if speed_bps := _speed_bps(wiring):
        return f"The slower of the ports between router and server runs at {format_rate(speed_bps)}."
    return "A port between router and server does not report its speed. If you know it, add link_speed_bps."


def _login_lines(login: Login) -> list[str]:
    fields = login.model_dump(include={"address", "port", "user", "namespace"}, exclude_none=True)
    lines = [_line(name, value) for name, value in fields.items()]
    lines.append(_line("host_key", login.host_key, fingerprint(login.host_key or "")))
    if others := login.other_host_keys:
        lines += [
            f"other_host_keys:{_comment('for a firmware that lacks that type. Ignored once host_key changes.')}",
            f"  {_line('learned_with', others.learned_with)}",
            "  keys:",
            *(f"    - {json.dumps(each)}" for each in others.keys),
        ]
    return lines


def _speed_bps(wiring: Wiring) -> int | None:
    link: Hop | None = next((hop for hop in wiring if hop.near.place == "router"), None)
    return (min(end.port.speed_bps or 0 for end in link) or None) if link else None


def _address_lines(own: End, other: End) -> list[str]:
    fields = {
        ("router", "server"): "wan_address",
        ("router", "client"): "lan_address",
        ("server", "target"): "lan_address",
    }
    field = fields.get((own.place, other.place), "test_address")
    lines = [_line(field, str(own.address.ip), f"on {own.port.name}, facing the {other.place}")]
    if own.place == "client" and own.port.name.startswith("wl"):
        lines.append(_line("wifi", True, "going by the port's name"))
    return lines


def _line(name: str, value: object, comment: str = "") -> str:
    return f"{name}: {json.dumps(value, ensure_ascii=False)}{_comment(comment)}"


def _comment(text: str) -> str:
    """A device's own words must not start a line."""
    return "  # " + "".join(each if each.isprintable() else " " for each in text) if text else ""
