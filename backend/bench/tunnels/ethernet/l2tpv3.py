"""A static L2TPv3 Ethernet pseudowire (RFC 4719), without a cookie:

| outer IP 20 | UDP 8 and L2TP 4, over UDP only | session 4 | sublayer 4 | Ethernet 14 | inner packet |
"""

from typing import Literal

from pydantic import Field

from backend.bench.devices.testbeds import Place
from backend.bench.needs import Module, Need
from backend.bench.schema import Strict
from backend.bench.steps import Change, Step, command
from backend.bench.tunnels.common import IP_FULL, addressing, chain, number_of
from backend.bench.tunnels.contract import Evidence, Link, Opening, Traits, Tunnel
from backend.bench.tunnels.ip.base import plain_traits

L2TP_ETH = Module("l2tp_eth", "kmod-l2tp-eth")
L2TP_IP = Module("l2tp_ip", "kmod-l2tp-ip")
L2TP_PROTOCOL = 115
OVERHEAD_BYTES = {"udp": 54, "ip": 42}


class Options(Strict):
    transport: Literal["udp", "ip"] = Field(default="udp", description="UDP, or IP protocol 115")


class L2tpv3(Tunnel[Options]):
    """It crosses no NAT. With no control connection, nothing learns the address and port that a NAT chose."""

    name = "l2tpv3"
    title = "L2TPv3"
    other_names = ("l2tp v3",)
    summary = "An Ethernet pseudowire in the kernel, with no control connection. Not encrypted."
    options = Options
    needs = (IP_FULL, L2TP_ETH)
    other_needs = (L2TP_IP,)

    def needs_on(self, place: Place, options: Options) -> tuple[Need, ...]:
        return (*self.needs, L2TP_IP) if options.transport == "ip" else self.needs

    def is_layer_2(self, options: Options) -> bool:
        return True

    def traits(self, options: Options) -> Traits:
        return plain_traits(options.transport, OVERHEAD_BYTES[options.transport])

    def openings(self, link: Link, options: Options) -> list[Opening]:
        return [Opening("udp", link.port) if options.transport == "udp" else Opening(L2TP_PROTOCOL)]

    def up(self, link: Link, options: Options) -> list[Step]:
        steps: list[Step] = []
        for end, peer in link.ends:
            own, other = _identifier(link, end.place), _identifier(link, peer.place)
            tunnel = command("ip l2tp add tunnel tunnel_id {} peer_tunnel_id {}", own, other)
            tunnel += command("encap {} local {} remote {}", options.transport, end.outer, peer.outer)
            if options.transport == "udp":
                tunnel += command("udp_sport {} udp_dport {}", link.port, link.port)
            session = command("tunnel_id {} session_id {}", own, own)
            add_session = command("ip l2tp add session name {} peer_session_id {}", link.interface, other)
            mtu = link.outer_mtu - OVERHEAD_BYTES[options.transport]
            steps += [
                Change(
                    end.place,
                    tunnel,
                    undo=command("ip l2tp del tunnel tunnel_id {}", own),
                    module=L2TP_ETH if options.transport == "udp" else L2TP_IP,
                    must_undo=True,
                ),
                # Deleting the tunnel would take the session along, but only some time later.
                Change(
                    end.place,
                    chain(add_session + session, *addressing(link, end, mtu)),
                    undo=command("ip l2tp del session") + session,
                    module=L2TP_ETH,
                ),
            ]
        return steps

    def evidence(self, link: Link, options: Options) -> list[Evidence]:
        transport = options.transport.upper()
        return [
            Evidence(
                end.place,
                command("ip l2tp show tunnel tunnel_id {}", _identifier(link, end.place)),
                rf"encap {transport}\b",
                f"it runs over {transport}",
            )
            for end, _ in link.ends
        ]


def _identifier(link: Link, place: Place) -> int:
    """Each end has its own, as some kernels keep one list for all their namespaces."""
    return number_of(link) + (place == "server")


TUNNEL = L2tpv3()
