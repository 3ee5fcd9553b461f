"""Ethernet tunnels that either a kernel interface or Open vSwitch can carry."""

from abc import abstractmethod
from typing import ClassVar, Literal

from pydantic import Field

from backend.bench.devices.testbeds import Place
from backend.bench.needs import Module, Need
from backend.bench.steps import Command, Step, command
from backend.bench.tunnels.common import add_interface, release, require_kernel
from backend.bench.tunnels.contract import End, Evidence, Link, Opening, Traits, Transport, Tunnel
from backend.bench.tunnels.ethernet.ovs import OVS, OVS_MODULE, ovs_evidence, ovs_steps
from backend.bench.tunnels.ip.base import Df, DfOptions, interface_evidence, plain_traits


class OverlayOptions(DfOptions):
    datapath: Literal["kernel", "ovs"] = Field(
        default="kernel", description="A plain kernel interface, or a port of an Open vSwitch bridge"
    )


class Overlay(Tunnel[OverlayOptions]):
    options = OverlayOptions
    module: ClassVar[Module]
    ovs_module: ClassVar[Module]
    ovs_type: ClassVar[str]
    transport: ClassVar[Transport]
    overhead_bytes: ClassVar[int]

    @abstractmethod
    def kernel_words(self, link: Link, end: End, peer: End, df: Df) -> Command:
        """What follows `ip link add NAME type TYPE`."""

    @abstractmethod
    def kernel_details(self, df: Df) -> list[str]:
        """What `ip -d link` must then show."""

    @abstractmethod
    def ovs_device(self, link: Link) -> str: ...

    def ovs_words(self, link: Link) -> Command:
        return ()

    def needs_on(self, place: Place, options: OverlayOptions) -> tuple[Need, ...]:
        return (OVS, OVS_MODULE, self.ovs_module) if options.datapath == "ovs" else self.needs

    def is_layer_2(self, options: OverlayOptions) -> bool:
        return True

    def traits(self, options: OverlayOptions) -> Traits:
        return plain_traits(self.transport, self.overhead_bytes).model_copy(
            update={"datapath": options.datapath}
        )

    def implementation(self, end: End, options: OverlayOptions) -> str:
        kernel = super().implementation(end, options)
        return f"{release(end, OVS, 'Open vSwitch')} on {kernel}" if options.datapath == "ovs" else kernel

    def interfaces(self, link: Link, options: OverlayOptions) -> list[str]:
        return [link.interface, self.ovs_device(link)] if options.datapath == "ovs" else [link.interface]

    def up(self, link: Link, options: OverlayOptions) -> list[Step]:
        mtu = link.outer_mtu - self.overhead_bytes
        steps: list[Step] = []
        for end, peer in link.ends:
            if options.datapath == "ovs":
                settings = self._ovs_settings(link, end, peer, options.df)
                steps += ovs_steps(link, end, settings, self.ovs_device(link), mtu, self.ovs_module)
            else:
                add = command("ip link add {} type {}", link.interface, self.name)
                add += self.kernel_words(link, end, peer, options.df)
                steps.append(add_interface(link, end, add, mtu, self.module))
        return steps

    def evidence(self, link: Link, options: OverlayOptions) -> list[Evidence]:
        if options.datapath == "ovs":
            return ovs_evidence(link, self.ovs_type, self.ovs_device(link))
        return interface_evidence(link, self.name, *self.kernel_details(options.df))

    def _ovs_settings(self, link: Link, end: End, peer: End, df: Df) -> Command:
        words = "type={} options:local_ip={} options:remote_ip={}"
        settings = command(words, self.ovs_type, end.outer, peer.outer) + self.ovs_words(link)
        return settings if df == "default" else (*settings, f"options:df_default={str(df == 'set').lower()}")


class UdpOverlay(Overlay):
    """| outer IP 20 | UDP 8 | header 8 | Ethernet 14 | inner packet |

    The port is the run's own and not the registered one, which an overlay of the device's might hold.
    """

    transport = "udp"
    overhead_bytes = 50

    def openings(self, link: Link, options: OverlayOptions) -> list[Opening]:
        return [Opening("udp", link.port)]

    def kernel_words(self, link: Link, end: End, peer: End, df: Df) -> Command:
        words = command("id {} remote {} dstport {}", link.port, peer.outer, link.port)
        # Clear is the kernel's default, and the only way before it had this setting.
        if df != "set":
            return words
        require_kernel(end, 5, 0, f"{self.title} with the DF bit set")
        return (*words, "df", "set")

    def kernel_details(self, df: Df) -> list[str]:
        return ["df set"] if df == "set" else []

    def ovs_words(self, link: Link) -> Command:
        return command("options:key={} options:dst_port={}", link.port, link.port)
