"""Generic Routing Encapsulation (RFC 2784): | outer IP 20 | GRE 4 | inner packet |"""

from backend.bench.needs import IPROUTE2, Module
from backend.bench.steps import Step
from backend.bench.tunnels.contract import Link, Opening
from backend.bench.tunnels.ip.base import DfOptions, IpTunnel, gre_df_words

GRE_MODULE = Module("ip_gre", "kmod-gre")
GRE_PROTOCOL = 47


class Gre(IpTunnel):
    name = "gre"
    title = "GRE"
    summary = "Layer 3 GRE without key or checksum. Not encrypted."
    module = GRE_MODULE
    needs = (IPROUTE2, module)
    overhead_bytes = 24

    def openings(self, link: Link, options: DfOptions) -> list[Opening]:
        return [Opening(GRE_PROTOCOL)]

    def up(self, link: Link, options: DfOptions) -> list[Step]:
        return [
            self.add(link, end, peer, options.df, gre_df_words(end, options.df)) for end, peer in link.ends
        ]


TUNNEL = Gre()
