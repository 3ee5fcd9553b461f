"""GENEVE (RFC 8926), without options: | outer IP 20 | UDP 8 | GENEVE 8 | Ethernet 14 | inner packet |"""

from backend.bench.needs import Module
from backend.bench.tunnels.common import IP_FULL
from backend.bench.tunnels.contract import Link
from backend.bench.tunnels.ethernet.base import OVS, OVS_MODULE, UdpOverlay


class Geneve(UdpOverlay):
    name = "geneve"
    title = "GENEVE"
    summary = (
        "Ethernet over UDP with an extensible header, in the kernel or through Open vSwitch. Not encrypted."
    )
    module = Module("geneve", "kmod-geneve")
    ovs_module = Module("vport-geneve", "kmod-openvswitch-geneve", sign="/sys/module/vport_geneve")
    ovs_type = "geneve"
    needs = (IP_FULL, module)
    other_needs = (OVS, OVS_MODULE, ovs_module)

    def ovs_device(self, link: Link) -> str:
        return f"genev_sys_{link.port}"


TUNNEL = Geneve()
