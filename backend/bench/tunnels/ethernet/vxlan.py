"""VXLAN (RFC 7348): | outer IP 20 | UDP 8 | VXLAN 8 | Ethernet 14 | inner packet |"""

from backend.bench.needs import Module
from backend.bench.steps import Command, command
from backend.bench.tunnels.common import IP_FULL
from backend.bench.tunnels.contract import End, Link
from backend.bench.tunnels.ethernet.base import OVS, OVS_MODULE, UdpOverlay
from backend.bench.tunnels.ip.base import Df


class Vxlan(UdpOverlay):
    name = "vxlan"
    title = "VXLAN"
    summary = "Ethernet over UDP, in the kernel or through Open vSwitch. Not encrypted."
    module = Module("vxlan", "kmod-vxlan")
    ovs_module = Module("vport-vxlan", "kmod-openvswitch-vxlan", sign="/sys/module/vport_vxlan")
    ovs_type = "vxlan"
    needs = (IP_FULL, module)
    other_needs = (OVS, OVS_MODULE, ovs_module)

    def kernel_words(self, link: Link, end: End, peer: End, df: Df) -> Command:
        return super().kernel_words(link, end, peer, df) + command("local {}", end.outer)

    def ovs_device(self, link: Link) -> str:
        return f"vxlan_sys_{link.port}"


TUNNEL = Vxlan()
