"""What `tunnelbench testbed` does: it probes the hosts, and writes a testbed file with comments for its editor."""

import asyncio
import json
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Network
from pathlib import Path
from typing import get_args

import asyncssh
import click
from rich.console import Console

from backend.bench import needs
from backend.bench.devices.facts import Facts
from backend.bench.devices.testbeds import Access, Jump, Login, Place, Testbed, fingerprint, key_type
from backend.bench.devices.wiring import End, Hop, Wiring, possible_wirings
from backend.bench.documents import read_document, validate
from backend.bench.errors import UserError
from backend.bench.messages import printable
from backend.bench.tunnels import tunnels
from backend.bench.units import format_rate
from workers.engine.errors import Unreachable
from workers.engine.observer import Observer
from workers.engine.probe import probe_access
from workers.engine.ssh.keys import with_all_host_keys
from workers.engine.ssh.login import scan_host_key
from workers.standalone.files import default_key_file, load_key, load_plan
from workers.standalone.logins import distinct, offer_key
from workers.standalone.packages import offer_packages
from workers.standalone.terminal import error_console, plain

_LOGIN = re.compile(
    r"(?:(?P<user>[^@/]+)@)?(?:\[(?P<ipv6>[^]]+)\]|(?P<address>[^:/@]+))(?::(?P<port>\d+))?(?:/(?P<namespace>.+))?"
)


def probe_and_write(
    hosts: Mapping[str, str | None],
    key_file: Path | None,
    *,
    jump: str | None,
    install_key: bool,
    install: bool,
    trusted: Sequence[str],
    subnets: Sequence[str],
    output: Path,
    force: bool,
) -> None:
    console = error_console()
    accesses = _read_hosts(hosts, has_jump=jump is not None)
    via = None if jump is None else _read_jump(jump, accesses)
    networks = [_read_subnet(each) for each in subnets]
    replace = _may_replace(output, force=force)
    key_file = (key_file or default_key_file("You gave no --key-file", may_make=True)).absolute()
    key = load_key(key_file)
    accesses = _LoginSetup(key, set(map(str.strip, trusted)), console, install_key).enter(accesses, via)
    facts = {place: _probe(place, access, key, console) for place, access in accesses.items()}
    wiring = _choose(possible_wirings(facts, networks), console)
    text = testbed_text(accesses, facts, wiring, key_file)
    for line in [*(f"Test link: {hop}" for hop in wiring), describe_speed(wiring)]:
        console.print(plain(line))
    for line in _what_is_missing(facts):
        console.print(plain(line, "yellow"))
    try:
        with output.open("w" if replace else "x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise UserError(f"Cannot write {output}: {error.strerror}.") from None
    plan = "first" if "client" in facts else "endpoint" if wiring else "loopback"
    click.echo(f"Wrote {output}.")
    offer_packages(load_plan(plan), accesses, facts, key, console, install=install)
    click.echo(f"Next: tunnelbench measure {plan} --testbed {shlex.quote(str(output))}")


def _read_login(text: str, option: str) -> Access:
    if not (match := _LOGIN.fullmatch(text.strip().removeprefix("ssh://"))):
        raise UserError(f"Write {option} as [USER@]HOST[:PORT], with an IPv6 address in [brackets].")
    fields = {name: value for name, value in match.groupdict().items() if value}
    fields["address"] = fields.pop("ipv6", None) or fields["address"]
    return validate(Access, fields, option)


def _read_jump(text: str, accesses: Mapping[Place, Access]) -> Access:
    if text not in get_args(Place):
        return _read_login(text, "--jump")
    for place, access in accesses.items():
        if place == text and place != "router":
            return access
    raise UserError(f"--jump {text} names no other host of this testbed. Add --client, and --jump client.")


def _read_hosts(hosts: Mapping[str, str | None], *, has_jump: bool) -> dict[Place, Access]:
    accesses: dict[Place, Access] = {}
    for place in (each for each in get_args(Place) if hosts[each] is not None):
        access = _read_login(hosts[place] or "", f"--{place}")
        for other, taken in accesses.items():
            is_one = all(
                getattr(taken, each) == getattr(access, each) for each in ("address", "port", "namespace")
            )
            # Behind a jump host, the same address is another machine's.
            if is_one and not (has_jump and "router" in (place, other)):
                raise UserError(
                    f"The {other} and the {place} are one host. Put one in a network namespace, "
                    "and name it as HOST/NAMESPACE."
                )
        accesses[place] = access
    if "server" not in accesses and len(accesses) > 1:
        raise UserError("A client or a target needs a --server too. Only a router alone needs none.")
    return accesses


def _read_subnet(text: str) -> IPv4Network:
    try:
        return IPv4Network(text.strip(), strict=False)
    except ValueError:
        raise UserError(f"--subnet {text!r} is not an IPv4 subnet, such as 198.18.2.0/24.") from None


def _may_replace(output: Path, *, force: bool) -> bool:
    if output.is_dir() or not output.parent.is_dir():
        raise UserError(f"Cannot write {output}: name a file in a folder that exists.")
    if force or not output.exists():
        return force
    if sys.stdin.isatty() and click.confirm(f"{output} exists. Replace it?", err=True):
        return True
    raise UserError(f"{output} exists already. Name another file with -o, or replace it with --force.")


@dataclass
class _LoginSetup:
    """From addresses to hosts that are pinned and take the key."""

    key: asyncssh.SSHKey
    accepted: set[str]
    console: Console
    install_key: bool

    def enter(self, accesses: Mapping[Place, Access], via: Access | None) -> dict[Place, Access]:
        direct: dict[str, Access] = {
            place: access for place, access in accesses.items() if not (via and place == "router")
        }
        entered = self._enter_all(direct | ({"jump host": via} if via else {}))
        if via:
            jump = Jump(**entered["jump host"].model_dump(include=set(Jump.model_fields)))
            entered |= self._enter_all({"router": accesses["router"].model_copy(update={"jump": jump})})
        with self.console.status("Reading the other host keys"):
            return {place: asyncio.run(with_all_host_keys(entered[place], self.key)) for place in accesses}

    def _enter_all(self, accesses: Mapping[str, Access]) -> dict[str, Access]:
        """Nothing logs in to any of them before a person has vouched for every key."""
        pinned, unknown = {}, dict[str, str]()
        for role, access in accesses.items():
            host_key = self._scan(role, access)
            offered = fingerprint(host_key)
            offer = f"The {role} at {access.address} offers the {key_type(host_key)} host key {offered}."
            if offered not in self.accepted and not sys.stdin.isatty():
                unknown.setdefault(offered, offer)
            elif offered not in self.accepted:
                if not click.confirm(
                    f"{offer}\nIs that the fingerprint that the {role} itself shows?", err=True
                ):
                    raise UserError(f"The {role}'s host key was not accepted, so nothing logged in to it.")
                self.accepted.add(offered)
            pinned[role] = access.model_copy(update={"host_key": host_key, "name": f"the {role}"})
        if unknown:
            options = " ".join(f"--trust {each}" for each in unknown)
            advice = f"There is no terminal to ask in. If the hosts themselves show the same, add: {options}"
            raise UserError("\n".join([*unknown.values(), advice]))
        for access in distinct(pinned.values()):
            offer_key(access, self.key, self.console, is_agreed=self.install_key)
        return pinned

    def _scan(self, role: str, access: Access) -> str:
        try:
            with self.console.status(f"Reaching the {role}"):
                return asyncio.run(
                    scan_host_key(access.model_copy(update={"name": f"the {role}"}), self.key)
                )[1]
        except Unreachable as error:
            if role != "router" or access.jump:
                raise
            raise UserError(f"{error} To go through the client, add --jump client.") from None


def _probe(place: Place, access: Access, key: asyncssh.SSHKey, console: Console) -> Facts:
    with console.status(f"Probing the {place}"):
        facts = asyncio.run(probe_access(access.model_copy(update={"name": f"the {place}"}), key, Observer()))
    console.print(plain(f"The {place} is {facts.model}, running {facts.firmware}."))
    return facts


def _choose(wirings: Sequence[Wiring], console: Console) -> Wiring:
    if len(wirings) == 1:
        return wirings[0]
    choices = [f"{number}. {'; '.join(map(str, each))}" for number, each in enumerate(wirings, start=1)]
    question = "\n".join(["The hosts can be wired in more than one way:", *choices])
    if not sys.stdin.isatty():
        raise UserError(f"{question}\nName each test link's subnet with --subnet, or run this in a terminal.")
    console.print(plain(question))
    number: int = click.prompt(
        "Which carries the test traffic", type=click.IntRange(1, len(wirings)), err=True
    )
    return wirings[number - 1]


def _what_is_missing(facts: Mapping[Place, Facts]) -> list[str]:
    lines = []
    for place, found in facts.items():
        wanted: list[needs.Need] = [needs.IP, needs.PING]
        wanted += [needs.IPROUTE2, needs.VETH] if len(facts) == 1 else []
        wanted += [] if needs.is_met(needs.IPERF2, found) else [needs.IPERF3]
        if missing := [need for need in wanted if not needs.is_met(need, found)]:
            lines.append(needs.explain_missing(missing, found, place))
        if found.forwarding is False and {"router": "client", "server": "target"}.get(place) in facts:
            lines.append(f"The {place} does not forward. Run there: `sysctl -w net.ipv4.ip_forward=1`.")
        if place in ("router", "server"):
            lines += _missing_for_tunnels(place, found)
    return lines


def _missing_for_tunnels(place: Place, facts: Facts) -> list[str]:
    lines = []
    for tunnel in tunnels().values():
        missing = [each for each in tunnel.needs_on(place, tunnel.options()) if not needs.is_met(each, facts)]
        if missing:
            names = needs.packages_for(missing, facts) or [each.name for each in missing]
            lines.append(f"  {tunnel.name}: {' '.join(names)}")
    install = (
        f" (`{needs.install_command(['NAME'], facts.package_manager)}`)" if facts.package_manager else ""
    )
    return (
        [f"For these tunnels, the {place} lacks packages{install} or kernel modules:", *lines]
        if lines
        else []
    )


def testbed_text(
    accesses: Mapping[Place, Access], facts: Mapping[Place, Facts], wiring: Wiring, key_file: Path
) -> str:
    lines = [
        "# Written by `tunnelbench testbed`. The fields are explained in docs/how-to/testbeds.md.",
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
    return f"  # {printable(text)}" if text else ""
