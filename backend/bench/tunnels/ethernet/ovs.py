"""An Open vSwitch of the run's own: one bridge, whose internal port is the link's interface, and one tunnel port."""

from backend.bench.errors import Unsupported
from backend.bench.needs import Module, Program
from backend.bench.steps import Change, Command, Daemon, Step, Wait, command
from backend.bench.tunnels.common import addressing, chain, first_unseen, mtu_of, script
from backend.bench.tunnels.contract import End, Evidence, Link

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


def ovs_steps(
    link: Link, end: End, port_settings: Command, device: str, default_mtu: int, module: Module
) -> list[Step]:
    """`device` is the one that Open vSwitch makes in the kernel for this kind of tunnel port."""
    if any(each.name == DATAPATH for each in end.facts.interfaces):
        raise Unsupported(_IN_USE.format(end.place))
    bridge, port = link.interface, _port_of(link)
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


def _port_of(link: Link) -> str:
    return f"{link.interface}p"
