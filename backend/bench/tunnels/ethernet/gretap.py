"""Ethernet over GRE: | outer IP 20 | GRE 4 | Ethernet 14 | inner packet |"""

from backend.bench.needs import Module
from backend.bench.steps import Command, command
from backend.bench.tunnels.common import IP_FULL
from backend.bench.tunnels.contract import End, Link, Opening
from backend.bench.tunnels.ethernet.base import OVS, OVS_MODULE, Overlay, OverlayOptions
from backend.bench.tunnels.ip.base import Df, gre_df_words
from backend.bench.tunnels.ip.gre import GRE_MODULE, GRE_PROTOCOL


class Gretap(Overlay):
    name = "gretap"
    title = "GRETAP"
    other_names = ("gre tap",)
    summary = "Ethernet over GRE, in the kernel or through Open vSwitch. Not encrypted."
    module = GRE_MODULE
    ovs_module = Module("vport-gre", "kmod-openvswitch-gre", sign="/sys/module/vport_gre")
    ovs_type = "gre"
    needs = (IP_FULL, module)
    other_needs = (OVS, OVS_MODULE, ovs_module)
    transport = "ip"
    overhead_bytes = 38

    def openings(self, link: Link, options: OverlayOptions) -> list[Opening]:
        return [Opening(GRE_PROTOCOL)]

    def kernel_words(self, link: Link, end: End, peer: End, df: Df) -> Command:
        return command("local {} remote {}", end.outer, peer.outer) + gre_df_words(end, df)

    def kernel_details(self, df: Df) -> list[str]:
        return ["nopmtudisc", "ignore-df"] if df == "clear" else []

    def ovs_device(self, link: Link) -> str:
        return "gre_sys"


TUNNEL = Gretap()
