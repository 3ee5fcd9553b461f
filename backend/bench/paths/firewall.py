"""Changes a device's firewall for one test, in RAM only.

Rules go into the firewall's own chains, first: an accept in another table would not stop it from rejecting.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from backend.bench.devices.facts import Firewall
from backend.bench.devices.testbeds import Place
from backend.bench.errors import UserError
from backend.bench.needs import Module
from backend.bench.paths.addresses import Address, Network
from backend.bench.steps import Change, Command, Step, command

# By fw4's names, each with its place in iptables.
Chain = Literal["input", "forward", "output", "raw_prerouting", "raw_output", "srcnat"]
_IPTABLES_CHAINS: dict[Chain, tuple[str, str]] = {
    "input": ("filter", "INPUT"),
    "forward": ("filter", "FORWARD"),
    "output": ("filter", "OUTPUT"),
    "raw_prerouting": ("raw", "PREROUTING"),
    "raw_output": ("raw", "OUTPUT"),
    "srcnat": ("nat", "POSTROUTING"),
}
Action = Literal["accept", "notrack", "masquerade", "offload"]
_IPTABLES_TARGETS: dict[Action, str] = {
    "accept": "ACCEPT",
    "notrack": "CT --notrack",
    "masquerade": "MASQUERADE",
    "offload": "FLOWOFFLOAD",
}
_RAW_TABLES = {
    "iptables": Module("iptable_raw", "kmod-ipt-raw"),
    "ip6tables": Module("ip6table_raw", "kmod-ipt-raw6"),
}
IPTABLES_OFFLOAD = Module("xt_FLOWOFFLOAD", "kmod-ipt-offload")
NFT_OFFLOAD = Module("nft_flow_offload", "kmod-nft-offload")


@dataclass(frozen=True)
class Match:
    interface: str | None = None
    source: Address | Network | None = None
    destination: Address | Network | None = None
    protocol: int | str | None = None
    port: int | None = None
    source_port: int | None = None
    state: Literal["new", "established"] | None = None

    @property
    def ip_version(self) -> int | None:
        address = self.source or self.destination
        return address.version if address else None


@dataclass(frozen=True)
class Rule:
    chain: Chain
    match: Match
    action: Action = "accept"


def add_steps(
    place: Place, firewall: Firewall, tag: str, rules: Sequence[Rule], ip_version: int
) -> list[Step]:
    """The rules end up in their order, before all others."""
    if firewall == "fw4" and rules:
        inserts = "; ".join(_nft_rule(rule, tag) for rule in reversed(rules))
        return [Change(place, ("nft", inserts), undo=("remove_fw4_rules", tag))]
    if firewall != "iptables":
        return []
    steps = _iptables_steps(place, "iptables", tag, [rule for rule in rules if rule.match.ip_version != 6])
    if ip_version == 6:
        steps += _iptables_steps(
            place, "ip6tables", tag, [rule for rule in rules if rule.match.ip_version != 4]
        )
    return steps


def offload_steps(
    firewall: Firewall, tag: str, matches: Sequence[Match], interfaces: Sequence[str]
) -> list[Step]:
    """Software flow offloading on the router, for these connections alone."""
    rules, name = [Rule("forward", match, "offload") for match in matches], f"{tag}f"
    if firewall != "fw4":
        return add_steps("router", firewall, name, rules, matches[0].ip_version or 4)
    devices = ", ".join(map(_nft_name, interfaces))
    add = f"add flowtable inet fw4 {name} {{ hook ingress priority 0; devices = {{ {devices} }}; }}"
    undo = command("nft delete flowtable inet fw4 {}", name)
    return [Change("router", ("nft", add), undo, NFT_OFFLOAD), *add_steps("router", firewall, name, rules, 4)]


def listing(firewall: Firewall, rules: Sequence[Rule]) -> Command | None:
    """A command that prints the tag for as long as the rules are there.

    fw4 flushes them in a reload, and fw3 in a restart.
    """
    if firewall == "fw4" and rules:
        return command("nft list chain inet fw4 {}", rules[0].chain)
    if firewall == "iptables" and rules:
        table, chain = _IPTABLES_CHAINS[rules[0].chain]
        program = "ip6tables" if rules[0].match.ip_version == 6 else "iptables"
        return command("{} -t {} -n -L {}", program, table, chain)
    return None


def last_reload(firewall: Firewall) -> Command | None:
    """A command whose output changes with each reload of fw3, which keeps our rules but drops packets meanwhile."""
    return command("date -r /var/run/fw3.state +%s") if firewall == "iptables" else None


def _nft_name(interface: str) -> str:
    # nft parses its arguments as a language of its own, and the device chose this name.
    if not re.fullmatch(r"[\w.@-]+", interface, re.ASCII):
        raise UserError(f"The interface name {interface!r} cannot be used in a firewall rule. Rename it.")
    return f'"{interface}"'


def _nft_rule(rule: Rule, tag: str) -> str:
    match = rule.match
    family = "ip6" if match.ip_version == 6 else "ip"
    words = [
        match.interface and f"iifname {_nft_name(match.interface)}",
        match.source and f"{family} saddr {match.source}",
        match.destination and f"{family} daddr {match.destination}",
        match.protocol and f"meta l4proto {match.protocol}",
        match.port and f"{match.protocol} dport {match.port}",
        match.source_port and f"{match.protocol} sport {match.source_port}",
        match.state and f"ct state {match.state}",
        f"flow add @{tag}" if rule.action == "offload" else rule.action,
    ]
    return (
        f'insert rule inet fw4 {rule.chain} {" ".join(str(each) for each in words if each)} comment "{tag}"'
    )


def _iptables_steps(place: Place, program: str, tag: str, rules: Sequence[Rule]) -> list[Step]:
    """In chains named after the tag, as small builds have no comment match to mark a rule with."""
    steps: list[Step] = []
    for chain in dict.fromkeys(rule.chain for rule in rules):
        table, hook = _IPTABLES_CHAINS[chain]
        own, tool = f"{tag}-{hook.lower()}", (program, "-t", table)
        table_module = _RAW_TABLES[program] if table == "raw" else None
        steps += [
            # Only now, because listing a table loads it on a device that does not use it.
            Change(place, ("list_at_the_end", *tool, "-n", "-L")),
            Change(place, (*tool, "-N", own), (*tool, "-X", own), table_module),
        ]
        for rule in (each for each in rules if each.chain == chain):
            words = (own, *_iptables_matches(rule.match), "-j", *_IPTABLES_TARGETS[rule.action].split())
            module = IPTABLES_OFFLOAD if rule.action == "offload" else None
            steps.append(Change(place, (*tool, "-A", *words), (*tool, "-D", *words), module))
        steps.append(Change(place, (*tool, "-I", hook, "-j", own), (*tool, "-D", hook, "-j", own)))
    return steps


def _iptables_matches(match: Match) -> list[str]:
    flags = {
        "-i": match.interface,
        "-s": match.source,
        "-d": match.destination,
        "-p": match.protocol,
        "--dport": match.port,
        "--sport": match.source_port,
    }
    words = [word for flag, value in flags.items() if value for word in (flag, str(value))]
    return [*words, "-m", "state", "--state", match.state.upper()] if match.state else words
