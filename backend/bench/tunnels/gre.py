"""Generic Routing Encapsulation (RFC 2784): | outer IP 20 | GRE 4 | inner packet |"""

from backend.bench.needs import IPROUTE2, Module
from backend.bench.tunnels._ip_tunnel import IpTunnel


class Gre(IpTunnel):
    name = "gre"
    title = "GRE"
    summary = "Layer 3 GRE without key or checksum. Not encrypted."
    module = Module("ip_gre", "kmod-gre")
    needs = (IPROUTE2, module)
    protocol = 47
    overhead_bytes = 24


TUNNEL = Gre()
