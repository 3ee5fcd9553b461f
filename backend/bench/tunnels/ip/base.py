"""What the kernel's tunnels over IPv4 share: the outer DF bit, and how to ask an interface what it is."""

import re
from typing import ClassVar, Literal

from pydantic import Field

from backend.bench.devices.testbeds import Place
from backend.bench.needs import Module, Need
from backend.bench.schema import Strict
from backend.bench.steps import Change, Command, Step, command
from backend.bench.tunnels.common import IP_FULL, add_interface, number_of, require_kernel, script
from backend.bench.tunnels.contract import End, Evidence, Link, Traits, Transport, Tunnel

Df = Literal["default", "set", "clear"]


class DfOptions(Strict):
    df: Df = Field(
        default="default",
        description="The outer header's Don't Fragment bit; `default` leaves it to the tunnel",
    )


def plain_traits(transport: Transport, overhead_bytes: int) -> Traits:
    return Traits(
        datapath="kernel",
        outer_transport=transport,
        security="none",
        cipher="none",
        compression="none",
        overhead_bytes=overhead_bytes,
    )


def interface_evidence(link: Link, kind: str, *details: str) -> list[Evidence]:
    ask = command("ip -d link show dev {}", link.interface)
    pattern = rf"(?m)^\s+{kind} " + "".join(rf"(?=.*\b{re.escape(each)}\b)" for each in details)
    claim = f"it is the kernel's {kind}" + (f" with {' and '.join(details)}" if details else "")
    return [Evidence(end.place, ask, pattern, claim) for end, _ in link.ends]


def gre_df_words(end: End, df: Df) -> Command:
    if df != "clear":
        return command("ttl 64 pmtudisc")
    require_kernel(end, 4, 8, "GRE with the DF bit clear")
    # Without ignore-df the inner packet's bit is copied, and TCP sets it. A fixed TTL would force it on.
    return command("nopmtudisc ignore-df")


def ipip_df_words(link: Link, end: End, df: Df) -> Command:
    if df != "clear":
        return command("ttl 64 pmtudisc")
    require_kernel(end, 4, 17, "IPIP with the DF bit clear")
    return command("nopmtudisc fwmark {}", number_of(link))


def ipip_df_steps(link: Link, end: End, peer: End, df: Df) -> list[Step]:
    """IPIP copies the inner DF bit, except on a route whose MTU is locked.

    That route is a copy in a table of its own, which only the tunnel's mark leads to.
    """
    if df != "clear":
        return []
    number = number_of(link)
    copy = (
        r"""hop=$(ip route get "$1" from "$2" | sed -n '1s/.* from [^ ]* \(.*dev [^ ]*\).*/\1/p') && """
        'ip route add "$1" $hop table "$3" mtu lock "$4"'
    )
    rule = command("fwmark {} lookup {}", number, number)
    return [
        Change(
            end.place,
            script(copy, peer.outer, end.outer, number, link.outer_mtu),
            undo=command("ip route del {} table {}", peer.outer, number),
            must_undo=True,
        ),
        Change(end.place, ("ip", "rule", "add", *rule), undo=("ip", "rule", "del", *rule), must_undo=True),
    ]


def pmtu_discovery(df: Df) -> str:
    return "nopmtudisc" if df == "clear" else "pmtudisc"


class IpTunnel(Tunnel[DfOptions]):
    """Made by `ip tunnel` where that will do, because OpenWrt's ip-tiny has it."""

    options = DfOptions
    other_needs = (IP_FULL,)
    module: ClassVar[Module]
    overhead_bytes: ClassVar[int]

    def needs_on(self, place: Place, options: DfOptions) -> tuple[Need, ...]:
        return (IP_FULL, self.module) if options.df == "clear" else self.needs

    def traits(self, options: DfOptions) -> Traits:
        return plain_traits("ip", self.overhead_bytes)

    def add(self, link: Link, end: End, peer: End, df: Df, df_words: Command) -> Change:
        verb = "ip link add {} type {}" if df == "clear" else "ip tunnel add {} mode {}"
        add = command(verb + " local {} remote {}", link.interface, self.name, end.outer, peer.outer)
        return add_interface(link, end, add + df_words, link.outer_mtu - self.overhead_bytes, self.module)

    def evidence(self, link: Link, options: DfOptions) -> list[Evidence]:
        if options.df == "clear":
            return interface_evidence(link, self.name, "nopmtudisc")
        ask = command("ip tunnel show {}", link.interface)
        pattern = rf": {'gre' if self.name == 'gre' else '(ip|any)'}/ip (?!.*nopmtudisc)"
        return [Evidence(end.place, ask, pattern, f"it is {self.title} with DF set") for end, _ in link.ends]
