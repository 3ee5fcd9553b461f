"""Ethernet tunnels that either a kernel interface or Open vSwitch can carry."""

from abc import abstractmethod
from typing import ClassVar, Literal

from pydantic import Field

from backend.bench.devices.testbeds import Place
from backend.bench.errors import Unsupported
from backend.bench.needs import Module, Need, Program
from backend.bench.steps import Change, Command, Daemon, Step, Wait, command
from backend.bench.tunnels.common import (
    add_interface,
    addressing,
    chain,
    first_unseen,
    mtu_of,
    release,
    require_kernel,
    script,
)
from backend.bench.tunnels.contract import End, Evidence, Link, Traits, Transport, Tunnel
from backend.bench.tunnels.ip.base import Df, DfOptions, interface_evidence, plain_traits

OVS = Program(
    "openvswitch",
    ("ovs-vswitchd", "--version"),
    r"\(Open vSwitch\) ([\d.]+)",
    "openvswitch",
    "openvswitch-switch",
)
OVS_MODULE = Module("openvswitch", "kmod-openvswitch")
# Every ovs-vswitchd gives the kernel's datapath this name, and deletes the ports that it does not know.
DATAPATH = "ovs-system"
_IN_RUN_FOLDER = command("env OVS_RUNDIR=. OVS_LOGDIR=. OVS_DBDIR=. OVS_SYSCONFDIR=.")
_QUIET = command("-vsyslog:off -vconsole:warn")
_VSCTL = (*_IN_RUN_FOLDER, *command("ovs-vsctl -vsyslog:off --timeout=30 --db=unix:ovsdb.sock"))
_IN_USE = (
    "Open vSwitch is in use on the {}, and a second one would delete its ports. "
    "Delete its bridges for the test, or use `datapath: kernel`."
)
_REFUSE_IF_IN_USE = f'if ip link show dev {DATAPATH} >/dev/null 2>&1; then echo "$1"; exit 1; fi'
_PREPARE = (
    "{ [ -d /sys/module/openvswitch ] || modprobe openvswitch; } && "
    "rm -f ovs.db ovsdb.sock && ovsdb-tool create ovs.db"
)
# The datapath and the tunnel's device outlive the daemon.
_REMOVE = (
    f'ovs-dpctl del-dp {DATAPATH}; ip link del "$1"; ! ip link show dev {DATAPATH} && ! ip link show dev "$1"'
)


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


def ovs_steps(
    link: Link, end: End, port_settings: Command, device: str, default_mtu: int, module: Module
) -> list[Step]:
    """An Open vSwitch of the run's own: one bridge, whose internal port is the link's interface, and one tunnel port.

    `device` is the one that Open vSwitch makes in the kernel for this kind of tunnel port.
    """
    if any(each.name == DATAPATH for each in end.facts.interfaces):
        raise Unsupported(_IN_USE.format(end.place))
    bridge, port = link.interface, f"{link.interface}p"
    configure = (
        *_VSCTL,
        *command("--retry init -- add-br {}", bridge),
        *command("-- set interface {} mtu_request={}", bridge, mtu_of(link, default_mtu)),
        *command("-- add-port {} {} -- set interface {}", bridge, port, port),
        *port_settings,
    )
    # ovs-vsctl succeeds even if the kernel refused the port.
    port_exists = command("ip link show dev {}", device)
    return [
        # A step of its own, so that the undo below is never on file for someone else's datapath.
        Change(end.place, script(_REFUSE_IF_IN_USE, _IN_USE.format(end.place))),
        Change(
            end.place,
            script(_PREPARE),
            undo=script(f"exec >/dev/null 2>&1; {_REMOVE}", device),
            module=OVS_MODULE,
            must_undo=True,
        ),
        Daemon(
            end.place,
            "ovsdb-server",
            (*_IN_RUN_FOLDER, *command("ovsdb-server ovs.db --remote=punix:ovsdb.sock"), *_QUIET),
        ),
        Wait(end.place, command("test -S ovsdb.sock"), "Open vSwitch's database"),
        Daemon(
            end.place, "ovs-vswitchd", (*_IN_RUN_FOLDER, *command("ovs-vswitchd unix:ovsdb.sock"), *_QUIET)
        ),
        Change(
            end.place,
            chain(configure, port_exists, *addressing(link, end, default_mtu)),
            module=first_unseen(end, OVS_MODULE, module),
        ),
    ]


def ovs_evidence(link: Link, kind: str, device: str) -> list[Evidence]:
    """ovs-dpctl asks the kernel, so a bridge that fell back to userspace does not pass."""
    ask = command("ovs-dpctl show system@{}", DATAPATH)
    pattern = rf"(?s)(?=.*{link.interface} \(internal\))(?=.*{device} \({kind}\b)"
    return [
        Evidence(end.place, ask, pattern, f"Open vSwitch's kernel datapath carries it as {kind}")
        for end, _ in link.ends
    ]
