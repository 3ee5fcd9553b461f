"""IPIP in Foo-over-UDP: | outer IP 20 | UDP 8 | inner packet |"""

from backend.bench.needs import Module
from backend.bench.steps import Change, Step, command
from backend.bench.tunnels.common import IP_BYTES, IP_FULL, UDP_BYTES, add_interface, script
from backend.bench.tunnels.contract import Evidence, Link, Traits, Tunnel
from backend.bench.tunnels.ip.base import (
    DfOptions,
    interface_evidence,
    ipip_df_steps,
    ipip_df_words,
    plain_traits,
    pmtu_discovery,
)
from backend.bench.tunnels.ip.ipip import IPIP_MODULE, IPIP_PROTOCOL

MODULE = Module("fou", "kmod-fou")
OVERHEAD_BYTES = IP_BYTES + UDP_BYTES
# Nothing loads this module on demand.
_LISTEN = '[ -d /sys/module/fou ] || modprobe fou; ip fou add port "$1" ipproto "$2"'


class Fou(Tunnel[DfOptions]):
    """It crosses no NAT. Each end sends to a fixed port, not to the one that a NAT has opened."""

    name = "fou"
    title = "IPIP over FoU"
    other_names = ("foo over udp",)
    summary = "IPIP inside UDP, which network cards can spread over cores. Not encrypted."
    options = DfOptions
    needs = (IP_FULL, MODULE, IPIP_MODULE)

    def carries_ipv6(self, options: DfOptions) -> bool:
        return False

    def traits(self, options: DfOptions) -> Traits:
        return plain_traits("udp", OVERHEAD_BYTES)

    def up(self, link: Link, options: DfOptions) -> list[Step]:
        steps: list[Step] = []
        for end, peer in link.ends:
            add = (
                *command(
                    "ip link add {} type ipip local {} remote {}", link.interface, end.outer, peer.outer
                ),
                *ipip_df_words(link, end, options.df),
                *command("encap fou encap-sport auto encap-dport {}", link.port),
            )
            steps += [
                Change(
                    end.place,
                    script(_LISTEN, link.port, IPIP_PROTOCOL),
                    undo=command("ip fou del port {}", link.port),
                    module=MODULE,
                    must_undo=True,
                ),
                *ipip_df_steps(link, end, peer, options.df),
                add_interface(link, end, add, link.outer_mtu - OVERHEAD_BYTES, IPIP_MODULE),
            ]
        return steps

    def evidence(self, link: Link, options: DfOptions) -> list[Evidence]:
        return interface_evidence(link, "ipip", "encap fou", pmtu_discovery(options.df))


TUNNEL = Fou()
