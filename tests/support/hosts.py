"""A testbed of real SSH hosts in namespaces. It is quick, but has only the tunnels of this machine's kernel.

    client 198.18.1.2 -- 198.18.1.1 router 198.18.2.1 -- 198.18.2.2 server

Each host has its own network, processes and /tmp. The router runs Dropbear and BusyBox's shell behind a
rejecting, masquerading fw4 ruleset. The server runs OpenSSH, is reached as a user with sudo, and has no route
to the LAN. SSH comes in over a separate management link.
"""

import itertools
import os
import re
import shlex
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import asyncssh
import pytest

from backend.bench.devices.testbeds import Testbed
from backend.common.installation.paths import FIXTURES
from tests.support.lab import STATE_SCRIPT, read_state

_management_subnets = itertools.cycle(range(100, 250))
TMP_SIZE = "8m"
# A host shares this machine's programs and kernel, so the real ones would act on the machine.
_DISARM_REBOOT = """
    for program in reboot halt poweroff shutdown; do
        rm -f /usr/sbin/$program
        printf '%s\\n' '#!/bin/sh' "echo $program >>/run/reboots" \\
            '[ ! -e /run/at-reboot ] || . /run/at-reboot' >/usr/sbin/$program
        chmod 755 /usr/sbin/$program
    done
    [ ! -e /proc/sysrq-trigger ] || mount --bind /dev/null /proc/sysrq-trigger
"""


class Host:
    def __init__(self, name: str, folder: Path, cleanup: ExitStack):
        self.name = name
        self.folder = folder / name
        self.folder.mkdir(parents=True)
        self._subnet = next(_management_subnets)
        self.address = f"198.18.{self._subnet}.2"
        # The shell is the host's init: it reaps orphans, and its end takes every process of the host along.
        self._process = subprocess.Popen(
            [
                *["unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"],
                *["sh", "-c", "echo up; cat >/dev/null"],
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
            cwd=self.folder,
        )
        cleanup.callback(self._stop)
        self._process.stdout.readline()
        self.pid = self._process.pid
        link = f"manage{self._subnet}"
        _local(f"ip link add {link} type veth peer name eth2 netns {self.pid}")
        _local(f"ip address add 198.18.{self._subnet}.1/30 dev {link} && ip link set {link} up")
        self.run(f"""
            hostname secret-{name}
            mount -t sysfs sysfs /sys
            mount -t tmpfs -o mode=755 tmpfs /run
            mkdir -p /run/netns /run/sshd /run/host /run/home/.ssh /run/etc /run/etc-work
            mount --bind . /run/host
            mount -t tmpfs -o size={TMP_SIZE} tmpfs /tmp
            mount -t overlay -o lowerdir=/etc,upperdir=/run/etc,workdir=/run/etc-work overlay /etc
            echo '127.0.0.1 localhost secret-{name}' >/etc/hosts
            printf 'root:x:0:0::/run/home:/bin/sh\\nbench:x:4242:4242::/run/home:/bin/sh\\n' >/etc/passwd
            printf 'plain:x:4243:4243::/run/home:/bin/sh\\nsshd:x:4244:4244::/run/sshd:/bin/false\\n' >>/etc/passwd
            printf 'root:*:1::::::\\nbench:*:1::::::\\nplain:*:1::::::\\n' >/etc/shadow
            printf 'Defaults secure_path=/usr/sbin:/usr/bin:/sbin:/bin\\nbench ALL=(ALL) NOPASSWD: ALL\\n' >/etc/sudoers
            echo 1 >/proc/sys/net/ipv6/conf/all/disable_ipv6
            ip link set lo up
            ip address add {self.address}/30 dev eth2
            ip link set eth2 up
            until ip link show eth2 | grep -q 'state UP'; do sleep 0.02; done
        """)
        overlay(self, "/usr/sbin", "8m")

    @property
    def reboots(self) -> int:
        """How often it was told to reboot. That does nothing, except run /run/at-reboot if a test wrote it."""
        return len(self.run("cat /run/reboots 2>/dev/null || true").split())

    def run(self, script: str) -> str:
        """As root on the host, without SSH."""
        namespaces = f"/proc/{self.pid}/ns"
        enter = [
            f"--{each}={namespaces}/{name}"
            for each, name in (("net", "net"), ("mount", "mnt"), ("uts", "uts"))
        ]
        done = subprocess.run(
            [
                # Under nohup, every program of the host would otherwise be deaf to a hang-up.
                *["env", "--default-signal"],
                "nsenter",
                *enter,
                f"--pid={namespaces}/pid_for_children",
                f"--wd=/proc/{self.pid}/cwd",
                "sh",
                "-es",
            ],
            input=script,
            capture_output=True,
            text=True,
            timeout=60,
            env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
        )
        assert done.returncode == 0, f"{self.name}: {script}\n{done.stdout}{done.stderr}"
        return done.stdout

    def authorise(self, public_key: str):
        self.run(f"echo {shlex.quote(public_key.strip())} >>/run/home/.ssh/authorized_keys")

    def start_ssh(self, server: str):
        key = asyncssh.generate_private_key("ssh-ed25519")
        self.host_key = " ".join(key.export_public_key().decode().split()[:2])
        self.run(f"umask 077; echo {shlex.quote(key.export_private_key().decode())} >/run/host-key")
        if server == "dropbear":
            self.run("""
                dropbearconvert openssh dropbear /run/host-key /run/dropbear-key
                dropbear -r /run/dropbear-key -s -P /run/ssh.pid </dev/null >/dev/null 2>&1
            """)
        else:
            options = "-o StrictModes=no -o UsePAM=no -o PidFile=/run/ssh.pid -o PasswordAuthentication=no"
            self.run(f"/usr/sbin/sshd -f /dev/null -h /run/host-key {options}")
        deadline = time.monotonic() + 20
        while True:
            with socket.socket() as probe:
                if probe.connect_ex((self.address, 22)) == 0:
                    return
            assert time.monotonic() < deadline, f"no SSH server on {self.name}"
            time.sleep(0.02)

    def drop_ssh_connections(self):
        """As a crash of the server's per-connection processes would. What they started lives on."""
        self.run("""
            for pid in $(pgrep -x 'dropbear|sshd|sshd-session'); do
                [ "$pid" = "$(cat /run/ssh.pid)" ] || kill -9 "$pid" || true
            done
        """)

    def hide(self, program: str):
        """Make it look as if the program was not installed."""
        self.run(f"mount --bind /dev/null {shutil.which(program)}")

    def state(self) -> list[str]:
        files = [f"file {name}" for name in self.run("ls -A /tmp").split()]
        # A process that has ended stays listed until the host's init has had its turn.
        living = re.sub(r"(?m)^stat .*\) Z .*\n", "", self.run(f"set +e\n{STATE_SCRIPT}"))
        return read_state(living) + files

    def login(self, user: str = "root") -> dict:
        return {"name": self.name, "address": self.address, "user": user, "host_key": self.host_key}

    def _stop(self):
        subprocess.run(["ip", "link", "del", f"manage{self._subnet}"], check=False, capture_output=True)
        self._process.stdin.close()
        self._process.wait(timeout=30)
        self._process.stdout.close()


class Hosts:
    def __init__(self, folder: Path, cleanup: ExitStack, link_speed_bps: int | None):
        self.link_speed_bps = link_speed_bps
        self.target = None
        self._folder, self._cleanup = folder, cleanup
        self.client, self.router, self.server = (
            Host(name, folder, cleanup) for name in ("client", "router", "server")
        )
        self.all = [self.client, self.router, self.server]
        self.join(self.router, "br-lan", "198.18.1.1", self.client, "eth0", "198.18.1.2")
        self.join(self.router, "eth1", "198.18.2.1", self.server, "eth0", "198.18.2.2")
        self.router.run("echo 1 >/proc/sys/net/ipv4/ip_forward")
        self.load_firewall()
        self.router.run(f"mount --bind {shutil.which('busybox')} $(readlink -f /bin/sh)")
        if link_speed_bps:
            for host, port in ((self.router, "eth1"), (self.server, "eth0")):
                burst = max(16_000, link_speed_bps // 400)
                host.run(f"tc qdisc add dev {port} root tbf rate {link_speed_bps} burst {burst} latency 50ms")

    @staticmethod
    def join(one: Host, port: str, address: str, other: Host, other_port: str, other_address: str):
        _local(f"ip link add {port} netns {one.pid} type veth peer name {other_port} netns {other.pid}")
        one.run(f"ip address add {address}/24 dev {port}; ip link set {port} up")
        other.run(f"ip address add {other_address}/24 dev {other_port}; ip link set {other_port} up")
        # The kernel reports a new link as up a moment after it is.
        for host, name in ((one, port), (other, other_port)):
            host.run(f"until ip link show {name} | grep -q 'state UP'; do sleep 0.02; done")

    def add_target(self, public_key: str):
        self.target = Host("target", self._folder, self._cleanup)
        self.all.append(self.target)
        self.join(self.server, "lan", "198.18.3.1", self.target, "eth0", "198.18.3.2")
        self.server.run("echo 1 >/proc/sys/net/ipv4/ip_forward")
        self.target.authorise(public_key)
        self.target.start_ssh("dropbear")

    def enable_ipv6(self):
        """Without duplicate address detection, so that the hosts' state is final at once."""
        for host in self.all:
            host.run("""
                for each in /proc/sys/net/ipv6/conf/*; do echo 0 >$each/accept_dad; echo 1 >$each/forwarding; done
                echo 0 >/proc/sys/net/ipv6/conf/all/disable_ipv6
            """)

    def use_iptables(self):
        self.router.run("""
            nft flush ruleset
            for program in iptables ip6tables; do
                for chain in INPUT FORWARD; do
                    $program -A $chain -m conntrack --ctstate ESTABLISHED,RELATED -j ACCEPT
                    $program -A $chain ! -i eth2 -j REJECT
                done
                # Or the first use of these chains would read as a change.
                for chain in 'PREROUTING -t raw' 'OUTPUT -t raw' OUTPUT; do $program -A $chain -j RETURN; done
            done
            ip6tables -I INPUT -p icmpv6 -j ACCEPT
            iptables -t nat -A POSTROUTING -o eth1 -j MASQUERADE
        """)

    def load_firewall(self):
        rules = (FIXTURES / "lab/router-fw4/etc/lab/fw4.nft").read_text()
        self.router.run(f"nft -f - <<'RULES'\n{rules}\nRULES")

    @property
    def testbed(self) -> Testbed:
        return Testbed(
            name="namespaces",
            link_speed_bps=self.link_speed_bps,
            router=self.router.login() | {"wan_address": "198.18.2.1", "lan_address": "198.18.1.1"},
            server=self.server.login("bench") | {"test_address": "198.18.2.2", "lan_address": "198.18.3.1"},
            target=self.target and self.target.login() | {"test_address": "198.18.3.2"},
            client=self.client.login() | {"test_address": "198.18.1.2"},
        )

    def state(self) -> dict[str, list[str]]:
        """Links, addresses, routes, rules, firewall, processes and files in /tmp, for comparing."""
        return {host.name: host.state() for host in self.all}


def require_room_for_hosts():
    assert not _local("ip route show default"), "hosts may only run inside a network with no way out"
    if os.geteuid() != 0 or Path("/proc/self/uid_map").read_text().split()[2] == "1":
        pytest.skip("SSH servers in namespaces need real root")


@contextmanager
def running_hosts(tmp_path: Path, public_key: str, link_speed_bps: int | None = None):
    require_room_for_hosts()
    with ExitStack() as cleanup:
        hosts = Hosts(tmp_path / f"hosts-{time.monotonic_ns()}", cleanup, link_speed_bps)
        for host in hosts.all:
            host.authorise(public_key)
            host.start_ssh("openssh" if host is hosts.server else "dropbear")
        yield hosts


def overlay(host, folder: str, size: str):
    """From now on, what the host writes there goes to its own RAM."""
    host.run(f"""
        layers=/run/layers{folder}
        mkdir -p $layers && mount -t tmpfs -o size={size} tmpfs $layers && mkdir $layers/upper $layers/work
        mount -t overlay -o lowerdir={folder},upperdir=$layers/upper,workdir=$layers/work overlay {folder}
    """)
    # A layer on /usr hides the one on /usr/sbin.
    if folder in ("/usr", "/usr/sbin"):
        host.run(_DISARM_REBOOT)


def _local(script: str) -> str:
    return subprocess.run(["sh", "-ec", script], check=True, capture_output=True, text=True).stdout
