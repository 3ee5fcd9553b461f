"""Small parts that most tunnels use."""

import re
import shlex
import zlib

from backend.bench.errors import Unsupported
from backend.bench.needs import Module, Program, is_met
from backend.bench.steps import Change, Command, Step, Wait, command
from backend.bench.tunnels.contract import End, Link, Security

IP_BYTES = 20
UDP_BYTES = 8
# With the timestamps that Linux sends by default.
TCP_BYTES = 32
ETHERNET_BYTES = 14
IPV6_MINIMUM_MTU = 1280

# OpenWrt's ip-tiny calls itself iproute2 too, but lacks xfrm, fou, l2tp and the options of most link types.
IP_FULL = Program("ip-full", ("ip", "xfrm", "help"), r"Usage: ip xfrm()", "ip-full", "iproute2")
TUN = Module("tun", "kmod-tun", sign="/sys/class/misc/tun")
UNSHARE = Program("unshare", ("unshare", "--version"), r"util-linux ([\d.]+)", "unshare", "util-linux")

# Stands in for the system's OpenSSL configuration, under which OpenSSL 3 has no Blowfish.
LEGACY_OPENSSL_CONFIG = """\
openssl_conf = start
[start]
providers = loaded
[loaded]
default = default_provider
legacy = legacy_provider
[default_provider]
activate = 1
[legacy_provider]
activate = 1
"""


def script(text: str, *values: object) -> Command:
    """A shell script, in which the values are $1, $2 and so on."""
    return ("sh", "-c", text, "sh", *map(str, values)) if values else ("sh", "-c", text)


def chain(*commands: Command) -> Command:
    """Several commands for the price of one round trip. Stops at the first that fails."""
    return script(" && ".join(map(shlex.join, commands)))


def addressing(link: Link, end: End, default_mtu: int) -> tuple[Command, Command]:
    return (
        command("ip address add {}/30 dev {}", end.inner, link.interface),
        command("ip link set dev {} mtu {} up", link.interface, mtu_of(link, default_mtu)),
    )


def mtu_of(link: Link, default_mtu: int) -> int:
    mtu = link.mtu or default_mtu
    if link.ip_version == 6 and mtu < IPV6_MINIMUM_MTU:
        raise Unsupported(
            f"IPv6 needs an MTU of {IPV6_MINIMUM_MTU}, and this tunnel's would be {mtu}. "
            "Raise the MTU of the link or of the tunnel."
        )
    return mtu


def add_interface(link: Link, end: End, add: Command, default_mtu: int, module: Module) -> Change:
    return Change(
        end.place,
        chain(add, *addressing(link, end, default_mtu)),
        undo=command("ip link del {}", link.interface),
        module=module,
    )


def adopt_interface(link: Link, end: End, default_mtu: int, maker: str) -> list[Step]:
    """For an interface that a daemon makes, and that goes when the daemon does."""
    return [
        Wait(end.place, command("ip link show dev {}", link.interface), f"{maker}'s interface"),
        Change(end.place, chain(*addressing(link, end, default_mtu))),
    ]


def require_tun(end: End) -> list[Step]:
    return [] if is_met(TUN, end.facts) else [Change(end.place, script(": </dev/net/tun"), module=TUN)]


def first_unseen(end: End, *modules: Module) -> Module:
    """The one to blame if a step that needs them all fails."""
    return next((each for each in modules if not is_met(each, end.facts)), modules[0])


def number_of(link: Link) -> int:
    """An identifier of 31 bits, the same on both ends, that nobody else's tunnel is likely to have."""
    return zlib.crc32(link.interface.encode()) >> 2 | 1 << 30


def kernel_is_before(end: End, major: int, minor: int) -> bool:
    """A kernel that does not tell its version is given the benefit of the doubt."""
    version = re.match(r"(\d+)\.(\d+)", end.facts.firmware.kernel or "")
    return bool(version and (int(version[1]), int(version[2])) < (major, minor))


def require_kernel(end: End, major: int, minor: int, what: str) -> None:
    if kernel_is_before(end, major, minor):
        raise Unsupported(
            f"The {end.place} runs Linux {end.facts.firmware.kernel}, and {what} needs {major}.{minor} or "
            "later. Upgrade it, or do without."
        )


def release(end: End, program: Program, title: str) -> str:
    return f"{title} {end.facts.tools.get(program.name, '')}".strip()


def security_of(cipher: str, digest: str) -> Security:
    """For a cipher with a separate digest. CBC is as good as broken without a sound one."""
    if cipher == "none":
        return "none" if digest == "none" else "integrity"
    return "obsolete" if cipher == "bf-cbc" or digest in ("none", "md5") else "modern"


def cbc_block_bytes(cipher: str) -> int:
    return 8 if cipher == "bf-cbc" else 16


def over_private_folders(mounts: dict[str, str], run: Command) -> Command:
    """Show a program folders of the run in place of those that it insists on. No other process sees that."""
    binds = [
        f"mkdir -p {shlex.quote(own)} && mount -n -o bind {shlex.quote(own)} {shlex.quote(fixed)}"
        for fixed, own in mounts.items()
    ]
    return (
        "unshare",
        "--mount",
        "--propagation",
        "private",
        *script(" && ".join([*binds, 'exec "$@"']), *run),
    )


def is_listening(port: int) -> Command:
    return ("grep", "-q", f":{port:04X} 0*:0000 0A", "/proc/net/tcp")


def lines(*settings: str) -> str:
    return "".join(f"{each}\n" for each in settings)
