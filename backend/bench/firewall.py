"""Opens a device's firewall for one test, in RAM only.

Rules go into the firewall's own chains, first: an accept in another table would not stop it from rejecting.
"""

import re
from dataclasses import dataclass
from ipaddress import IPv4Address
from typing import Literal

from backend.bench.errors import UserError
from backend.bench.facts import Firewall
from backend.bench.steps import Change, Command, Step, command
from backend.bench.testbeds import Place


@dataclass(frozen=True)
class Rule:
    """Packets to accept.

    In `forward` only a connection's first packet is accepted here. The rest take the firewall's usual way,
    flow offloading included, so that the opening does not change what is measured.
    """

    chain: Literal["input", "forward"]
    interface: str | None = None
    source: IPv4Address | None = None
    protocol: int | str | None = None
    port: int | None = None


def open_steps(place: Place, firewall: Firewall, tag: str, rules: list[Rule]) -> list[Step]:
    if firewall == "fw4" and rules:
        inserts = "; ".join(_nft_rule(rule, tag) for rule in rules)
        return [Change(place, ("nft", inserts), undo=("remove_fw4_rules", tag))]
    if firewall == "iptables" and rules:
        return _iptables_steps(place, tag, rules)
    return []


def listing(firewall: Firewall, rules: list[Rule]) -> Command | None:
    """A command that prints the tag for as long as the opening is there. A reload flushes it."""
    if firewall == "fw4" and rules:
        return command("nft list chain inet fw4 {}", rules[0].chain)
    if firewall == "iptables" and rules:
        return command("iptables -n -L {}", rules[0].chain.upper())
    return None


def _nft_rule(rule: Rule, tag: str) -> str:
    # nft parses its arguments as a language of its own, and the device chose this name.
    if rule.interface and not re.fullmatch(r"[\w.@-]+", rule.interface, re.ASCII):
        raise UserError(
            f"The interface name {rule.interface!r} cannot be used in a firewall rule. Rename it."
        )
    matches = [
        rule.interface and f'iifname "{rule.interface}"',
        rule.source and f"ip saddr {rule.source}",
        rule.protocol
        and (f"{rule.protocol} dport {rule.port}" if rule.port else f"meta l4proto {rule.protocol}"),
        rule.chain == "forward" and "ct state new",
    ]
    return f'insert rule inet fw4 {rule.chain} {" ".join(str(each) for each in matches if each)} accept comment "{tag}"'


def _iptables_steps(place: Place, tag: str, rules: list[Rule]) -> list[Step]:
    """In chains named after the tag, as small builds have no comment match to mark a rule with."""
    # Tells the final check to list iptables, which it must not load on other devices.
    steps: list[Step] = [Change(place, command("touch used-iptables"))]
    for chain in dict.fromkeys(rule.chain for rule in rules):
        own, hook = f"{tag}-{chain}", chain.upper()
        steps.append(Change(place, command("iptables -N {}", own), undo=command("iptables -X {}", own)))
        for rule in (each for each in rules if each.chain == chain):
            accept = (own, *_iptables_matches(rule), "-j", "ACCEPT")
            steps.append(Change(place, ("iptables", "-A", *accept), undo=("iptables", "-D", *accept)))
        jump = (hook, "-j", own)
        steps.append(Change(place, ("iptables", "-I", *jump), undo=("iptables", "-D", *jump)))
    return steps


def _iptables_matches(rule: Rule) -> list[str]:
    flags = {"-i": rule.interface, "-s": rule.source, "-p": rule.protocol, "--dport": rule.port}
    matches = [word for flag, value in flags.items() if value for word in (flag, str(value))]
    return [*matches, "-m", "state", "--state", "NEW"] if rule.chain == "forward" else matches
