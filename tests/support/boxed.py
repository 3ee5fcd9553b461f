"""Gives a host of tests/support/hosts.py the SSH server of a machine that nobody has set up for the lab."""

import shlex
import socket

from backend.bench.devices.testbeds import check_public_key
from tests.support.services import wait_for

PASSWORD = "s3cret 'pass' wörd $(id)"
KEYS_FILE = "/run/home/.ssh/authorized_keys"


def unbox(host, server="dropbear", *, password=PASSWORD, user="root"):
    """No key is authorised. Without a password it lets anyone in, as OpenWrt's Dropbear does for root."""
    hashed = f"$(openssl passwd -5 {shlex.quote(password)})" if password else ""
    host.run(f"""
        rm -rf /run/home/.ssh /etc/dropbear /etc/ssh
        mkdir /etc/dropbear /etc/ssh
        chown {user} /run/home
        sed -i "s|^{user}:[^:]*|{user}:{hashed}|" /etc/shadow
    """)
    if server == "dropbear":
        for kind in ("ed25519", "rsa"):
            new_host_key(host, kind)
        serve(host, "ed25519", "rsa")
        host.host_key = host_key(host, "ed25519")
    else:
        _restart(
            host,
            "for kind in ed25519 ecdsa; do ssh-keygen -q -N '' -t $kind -f /etc/ssh/ssh_host_${kind}_key; done\n"
            "/usr/sbin/sshd -f /dev/null -o UsePAM=no -o PidFile=/run/ssh.pid 2>/dev/null",
        )
        host.host_key = check_public_key(host.run("cat /etc/ssh/ssh_host_ed25519_key.pub"))


def new_host_key(host, kind):
    file = f"/etc/dropbear/dropbear_{kind}_host_key"
    host.run(f"mkdir -p /etc/dropbear; rm -f {file}; dropbearkey -t {kind} -f {file}")
    return host_key(host, kind)


def host_key(host, kind):
    return check_public_key(host.run(f"dropbearkey -y -f /etc/dropbear/dropbear_{kind}_host_key"))


def serve(host, *kinds):
    """As a build that has only these types."""
    _restart(
        host,
        f"""
        mkdir -p /run/offered && rm -f /run/offered/*
        for kind in {" ".join(kinds)}; do cp /etc/dropbear/dropbear_${{kind}}_host_key /run/offered; done
        dropbear $(printf -- '-r %s ' /run/offered/*) -B -P /run/ssh.pid </dev/null >/dev/null 2>&1
        """,
    )


def reach_lan_from_namespace(hosts):
    """Moves the client's port into the namespace `client` of the server, as on a bench with one computer."""
    hosts.client.run("ip link del eth0")
    hosts.join(hosts.router, "br-lan", "198.18.1.1", hosts.server, "eth1", "198.18.1.2")
    hosts.server.run("""
        ip netns add client
        ip link set eth1 netns client
        ip -n client address add 198.18.1.2/24 dev eth1
        ip -n client link set lo up
        ip -n client link set eth1 up
        until ip -n client link show eth1 | grep -q 'state UP'; do sleep 0.02; done
    """)


def _restart(host, start):
    host.run(f"""
        pid=$(cat /run/ssh.pid)
        kill $pid
        while ss -Hltn sport 22 | grep -q .; do sleep 0.02; done
        {start}
    """)

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex((host.address, 22)) == 0

    wait_for(listens, f"the SSH server of {host.name}")
