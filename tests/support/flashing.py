"""Makes the router of tests/support/hosts.py flashable, with the virtual router's own sysupgrade.

    with running_hosts(tmp_path, public_key) as hosts:
        router = FlashableRouter(hosts)

A flash takes about a second. The reboot is an act: SSH goes away, /tmp is emptied and the boot id changes.
This machine's kernel may have no WireGuard, so give make_image `tunnel="vxlan"` for a limit.
"""

import hashlib
import shlex
import shutil
from contextlib import contextmanager
from pathlib import Path

from backend.common.installation.paths import FIXTURES
from tests.support.hosts import Hosts, overlay
from workers.engine.flash.records import ImageFile
from workers.virtual_lab.firmware import BOARD, TARGET, make_image

FIRST_REVISION = "stand-in-1"

_PLATFORM = f"""
wait_while() {{
    while [ -e "/run/hold-$1" ]; do sleep 0.05; done
}}

stop_services() {{
    echo "$image" >>/run/flashes
    wait_while before-writing
    stop_processes
    wait_while writing
}}

# Only this host's processes are in sight.
stop_processes() {{
    kill -9 $(pgrep -x dropbear) $(cat /tmp/tunnelbench-[0-9]*/*.pid 2>/dev/null | cut -d ' ' -f 1) || true
    while pgrep -x -r R,S,D dropbear >/dev/null; do sleep 0.02; done
}}

restart() {{
    find /tmp -mindepth 1 -delete
    {{ tc qdisc del dev eth1 clsact; ip link del limit-ingress; ip link del limit-egress; }} 2>/dev/null || true
    umount /proc/sys/kernel/osrelease 2>/dev/null || true
    cat /proc/sys/kernel/random/uuid >/run/boot-id
    mkdir /tmp/sysinfo
    echo {BOARD} >/tmp/sysinfo/board_name
    echo 'Virtual router (OpenWrt stand-in)' >/tmp/sysinfo/model
    boot_image
    [ ! -e /run/at-boot ] || sh /run/at-boot
    dropbear $(printf -- '-r %s ' /etc/dropbear/*host_key) -s -P /run/ssh.pid </dev/null >/dev/null 2>&1
}}
"""


class FlashableRouter:
    def __init__(self, hosts: Hosts):
        self.host, self.access = hosts.router, hosts.testbed.router
        shutil.copytree(FIXTURES / "lab/router", self.host.folder / "flashable")
        (self.host.folder / "flashable/etc/lab/platform.sh").write_text(_PLATFORM)
        # Everything that a flash writes or deletes must lie on one of the host's own layers.
        overlay(self.host, "/usr", "8m")
        overlay(self.host, "/var", "4m")
        self.host.run(f"""
            mount --bind {shutil.which("busybox")} $(readlink -f /bin/sh)
            cd /run/host/flashable
            rm -rf /etc/os-release /etc/dropbear
            cp -r etc/lab etc/config etc/opkg* etc/openwrt_release etc/os-release etc/sysupgrade.conf /etc
            cp -r usr/lib /usr
            install bin/opkg bin/ubus sbin/uci sbin/sysupgrade /usr/bin
            mv /run/home/.ssh /etc/dropbear
            ln -s /etc/dropbear /run/home/.ssh
            cp /run/dropbear-key /etc/dropbear/host_key
            touch /run/flashes /run/boot-id
            mount --bind /run/boot-id /proc/sys/kernel/random/boot_id
            mount -t tmpfs tmpfs /sys/class/block
            # A router has no EFI, and has the settings of the first network namespace.
            mount -t tmpfs tmpfs /sys/firmware
            mount -t tmpfs tmpfs /proc/sys/net/core
            echo 1000 >/proc/sys/net/core/netdev_max_backlog
        """)
        self.reboot()

    @property
    def flashes(self) -> int:
        """How often sysupgrade went past its last check."""
        return int(self.host.run("wc -l </run/flashes"))

    @property
    def revision(self) -> str:
        return self.host.run(". /etc/openwrt_release; echo $DISTRIB_REVISION").strip()

    def reboot(self):
        """Also brings back a router that never returned, with its old image."""
        self.host.run("cd /; . /etc/lab/firmware.sh; stop_processes 2>/dev/null; restart")

    @contextmanager
    def held_up(self, stage: str = "before-writing"):
        """Keeps a flash at "before-writing", where the old boot still answers, or at "writing", without SSH."""
        self.host.run(f"touch /run/hold-{stage}")
        try:
            yield
        finally:
            self.host.run(f"rm /run/hold-{stage}")

    def at_boot(self, script: str):
        self.write("/run/at-boot", script)

    def set_available_ram(self, available_bytes: int):
        self.host.run(f"""
            sed 's/^MemAvailable:.*/MemAvailable: {available_bytes // 1024} kB/' /proc/meminfo >/run/meminfo.new
            cp /run/meminfo.new /run/meminfo
            mount --bind /run/meminfo /proc/meminfo
        """)

    def set_partitions(self, partitions: dict[int, tuple[int, int]]):
        """From each one's number to its start and size in sectors. The root is on the second."""
        lines = "".join(
            f"mkdir vda{number}; echo {number} >vda{number}/partition\n"
            f"echo {start} >vda{number}/start; echo {size} >vda{number}/size\n"
            for number, (start, size) in partitions.items()
        )
        self.host.run(f"""
            echo root=PARTUUID=1a2b3c4d-02 rootwait >/run/cmdline
            mount --bind /run/cmdline /proc/cmdline
            mount -t tmpfs tmpfs /sys/class/block
            mkdir /sys/class/block/vda; cd /sys/class/block/vda
            {lines}
        """)

    def write(self, path: str, text: str):
        self.host.run(f"printf %s {shlex.quote(text)} >{path}")


def image_file(folder: Path, revision: str, version: str = "24.10.1", **options) -> ImageFile:
    """`options` are make_image's. The description is that of an image for the virtual router, whatever they say."""
    content = make_image(version, revision, **options)
    sha256 = hashlib.sha256(content).hexdigest()
    path = folder / f"{sha256}.img.gz"
    path.write_bytes(content)
    return ImageFile(
        path=path,
        sha256=sha256,
        revision=revision,
        target=TARGET,
        board_names=[BOARD],
        packages=options.get("packages"),
    )
