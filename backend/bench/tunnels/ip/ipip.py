"""IPv4 in IPv4 (RFC 2003): | outer IP 20 | inner packet |"""

from backend.bench.needs import IPROUTE2, Module
from backend.bench.steps import Step
from backend.bench.tunnels.contract import Link, Opening
from backend.bench.tunnels.ip.base import DfOptions, IpTunnel, ipip_df_steps, ipip_df_words

IPIP_MODULE = Module("ipip", "kmod-ipip")
IPIP_PROTOCOL = 4


class Ipip(IpTunnel):
    name = "ipip"
    title = "IPIP"
    other_names = ("ip in ip",)
    summary = "One more IP header and nothing else. Not encrypted."
    module = IPIP_MODULE
    needs = (IPROUTE2, module)
    overhead_bytes = 20

    def carries_ipv6(self, options: DfOptions) -> bool:
        return False

    def openings(self, link: Link, options: DfOptions) -> list[Opening]:
        return [Opening(IPIP_PROTOCOL)]

    def up(self, link: Link, options: DfOptions) -> list[Step]:
        steps: list[Step] = []
        for end, peer in link.ends:
            steps += ipip_df_steps(link, end, peer, options.df)
            steps.append(self.add(link, end, peer, options.df, ipip_df_words(link, end, options.df)))
        return steps


TUNNEL = Ipip()
