"""Where OpenWrt's kernels show themselves otherwise than this machine's does."""

import shlex
import sys

import pytest

from backend.bench.uploads.script import write_script
from tests.backend.bench.tunnels.test_tunnel_steps import steps_of
from tests.backend.bench.uploads.script.transcripts import interpret
from tests.support.engine import Recorder, ssh_key
from tests.support.hosts import overlay
from workers.engine.check import check_testbed
from workers.engine.lease import Holder
from workers.engine.probe import probe_access

pytestmark = pytest.mark.slow

# /proc/net is a link, and only open_tree and move_mount can put another in its place.
REPLACE_LINK = """
import ctypes
call, here, clone_link, from_descriptor = ctypes.CDLL(None).syscall, -100, 0x101, 4
assert call(429, call(428, here, b"/run/net-link", clone_link), b"", here, b"/proc/net", from_descriptor) == 0
"""


def strip_proc(host):
    """As KERNEL_PROC_STRIPPED does in builds for small flash."""
    host.run(f"""
        mkdir /run/net && ln -s /run/net /run/net-link
        for name in $(ls /proc/net/); do ln -s /proc/self/net/$name /run/net; done
        cd /run/net && rm -f snmp netstat sockstat softnet_stat ptype protocols fib_trie fib_triestat rt_cache
        {sys.executable} -c {shlex.quote(REPLACE_LINK)}
    """)


async def probed(hosts):
    return await probe_access(hosts.testbed.router, ssh_key(), Recorder())


async def test_a_testbed_with_a_stripped_proc_passes_its_check(hosts):
    strip_proc(hosts.router)

    findings = await check_testbed(hosts.testbed, ssh_key(), Recorder(), Holder())

    assert [each for each in findings if each.outcome == "failed"] == []
    assert any("router's kernel counts no pings" in each.detail for each in findings)


def test_tinc_waits_for_datagrams_only_where_they_are_counted(hosts):
    *_, proof = steps_of("tinc")
    until = shlex.join(proof.until).replace("198.19.0.2", "198.18.2.2") + " >/dev/null; echo $?"

    assert hosts.router.run(f"set +e; {until}") == "1\n"
    strip_proc(hosts.router)
    assert hosts.router.run(f"set +e; {until}") == "0\n"


DSA = "port eth0 2500; mkdir eth0/dsa; port lan1 1000; port lan2 -1; port wan 100"
SWCONFIG = """
    port eth0 1000
    program jsonfilter 'case $4 in *.device) echo eth0 ;; *switch0*role*) seq 2 ;; esac'
    program swconfig 'case $1$4 in list) echo "Found: switch0 - mdio.0" ;; dev1) echo "port:1 link:down" ;;
        dev2) echo "port:2 link:up speed:100baseT full-duplex" ;; esac'
"""


@pytest.mark.parametrize(("switch", "speed_bps"), [(DSA, 10**9), (SWCONFIG, 10**8)], ids=["dsa", "swconfig"])
async def test_the_link_between_switch_and_cpu_is_no_port(hosts, switch, speed_bps):
    (hosts.router.folder / "bench.sh").write_text(write_script("http://127.0.0.1:9"))
    hosts.server.run("iperf3 -s -D -B 198.18.2.2; until ss -ltn | grep -q 5201; do sleep 0.02; done")
    hosts.router.run(f"""
        port() {{ mkdir -p $1/device; echo $2 >$1/speed; }}
        program() {{ printf '#!/bin/sh\\n%s\\n' "$2" >/usr/sbin/$1; chmod +x /usr/sbin/$1; }}
        mount -t tmpfs tmpfs /sys/class/net && cd /sys/class/net
        {switch}
    """)

    text = hosts.router.run("sh /run/host/bench.sh --server 198.18.2.2 --seconds 1 --repeats 1 --offline")

    upload, _ = interpret(text, tunnel="none", port_speed="50").report.results
    assert upload.model.port_speed_bps == (await probed(hosts)).model.port_speed_bps == speed_bps


async def test_modules_are_found_as_each_release_shows_them(hosts):
    overlay(hosts.router, "/usr/lib", "1m")
    hosts.router.run("""
        mount -t tmpfs tmpfs /sys/module
        mkdir -p /lib/modules/$(uname -r) /usr/lib/opkg/info && cd /lib/modules/$(uname -r) && rm -rf ./*
        printf '%s.ko\\n' gcm sha256 libchacha20poly1305 echainiv >modules.builtin
        echo 'kernel/net/ipv4/ipip.ko.xz: kernel/net/ipv4/tunnel4.ko.xz' >modules.dep
        touch chacha-mips.ko /usr/lib/opkg/info/kmod-veth.list
    """)

    found = set((await probed(hosts)).modules)

    assert found - {"tun"} == {"gcm", "sha256_generic", "ipip", "libchacha", "veth"}
