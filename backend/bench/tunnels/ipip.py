"""IPv4 in IPv4 (RFC 2003): | outer IP 20 | inner packet |"""

from backend.bench.needs import IPROUTE2, Module
from backend.bench.tunnels._ip_tunnel import IpTunnel


class Ipip(IpTunnel):
    name = "ipip"
    title = "IPIP"
    summary = "One more IP header and nothing else. Not encrypted."
    module = Module("ipip", "kmod-ipip")
    needs = (IPROUTE2, module)
    protocol = 4
    overhead_bytes = 20


TUNNEL = Ipip()
