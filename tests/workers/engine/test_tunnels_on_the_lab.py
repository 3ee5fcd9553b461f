"""Each tunnel really run, on one shared lab: its traffic, its claims, and what it leaves behind."""

import dataclasses
from functools import partial
from typing import Literal, get_args, get_origin

import pytest

from backend.bench.steps import Change, Wait, command
from backend.bench.tunnels import tunnels
from backend.bench.tunnels.common import chain, script
from backend.bench.tunnels.contract import Evidence
from backend.bench.tunnels.ipsec import ipsec
from backend.bench.tunnels.openvpn import openvpn
from tests.support.engine import Recorder, measure, short_plan
from tests.support.lab import lab_image, lab_state, output, run, running_lab
from workers.virtual_lab.dco import compiled_module

LINK_SPEED_BPS = 10_000_000
ETHERNET_BYTES = 14
BARE_ACK_BYTES = 66

# What shows among no links, addresses, routes, rules or processes.
HIDDEN_STATE = """
exec 2>/dev/null
ip xfrm state; ip xfrm policy
[ ! -d /sys/module/fou ] || ip fou show
[ ! -d /sys/module/l2tp_netlink ] || ip l2tp show tunnel
[ ! -d /sys/module/openvswitch ] || ovs-dpctl dump-dps
find /var/run/ /etc/ppp ! -type d ! -name 'pppd*.tdb' ! -name '*.lock'
true
"""

# The bytes that leave the router for one ping, less any bare TCP acknowledgement. Other packets may slip in,
# so there are several tries.
COUNT_BYTES = f"""
read_counters() {{ cd /sys/class/net/eth1/statistics; read -r bytes <tx_bytes; read -r packets <tx_packets; }}
size=$(($(cat /sys/class/net/$1/mtu) - $3))
for attempt in 1 2 3 4 5 6; do
    read_counters; bytes_before=$bytes packets_before=$packets
    ping -c 1 -W 1 -s $((size - 28)) "$2" >/dev/null || continue
    read_counters
    added=$((bytes - bytes_before - (packets - packets_before - 1) * $4 - {ETHERNET_BYTES} - size))
    echo "added $added to $size"
    [ "$added" != "$5" ] || break
done
"""

COUNT_DF = """
nft 'add table ip df; add chain ip df out { type filter hook postrouting priority 200; };
     add rule ip df out oifname eth1 ip frag-off & 0x4000 != 0 counter comment "set";
     add rule ip df out oifname eth1 ip frag-off & 0x4000 == 0 counter comment "clear"'
ping -c 1 -W 2 "$1" >/dev/null
nft list table ip df
nft delete table ip df
"""

FAMILIES = {
    "plain": ("ipip", "gre", "fou", "gretap", "vxlan", "geneve"),
    "sessions": ("l2tpv3", "l2tpv2", "pptp", "vtun", "tinc"),
    "encrypted": ("ipsec", "gre-ipsec", "wireguard", "fastd"),
    "openvpn": ("openvpn",),
}
VARIANTS = [
    *((name, {}) for name in tunnels() if name != "none"),
    *((name, {"df": df}) for name in ("ipip", "gre", "fou") for df in ("set", "clear")),
    *(
        (name, {"datapath": datapath, "df": df})
        for name in ("gretap", "vxlan", "geneve")
        for datapath, df in (
            ("kernel", "set"),
            ("kernel", "clear"),
            ("ovs", "set" if name == "vxlan" else "clear"),
        )
    ),
    ("l2tpv3", {"transport": "ip"}),
    ("pptp", {"mppe": True}),
    *(
        (name, options)
        for name in ("ipsec", "gre-ipsec")
        for options in (
            {"cipher": "aes-256-gcm"},
            {"cipher": "chacha20-poly1305"},
            {"cipher": "aes-128-cbc", "digest": "sha1"},
            {"cipher": "aes-256-cbc", "digest": "sha256"},
            {"cipher": "none"},
        )
    ),
    ("openvpn", {"cipher": "aes-128-gcm", "transport": "tcp", "router_role": "listener", "device": "tap"}),
    ("openvpn", {"cipher": "chacha20-poly1305", "compression": "lz4", "fast_io": True, "mssfix": 1300}),
    (
        "openvpn",
        {"cipher": "aes-128-cbc", "digest": "sha256", "fragment": 1450, "socket_buffer_bytes": 393216},
    ),
    ("openvpn", {"cipher": "aes-256-cbc", "digest": "sha1", "tun_mtu": 9000, "fragment": 0, "mssfix": 0}),
    ("openvpn", {"cipher": "bf-cbc", "digest": "md5", "compression": "lzo", "device": "tap-bridged"}),
    ("openvpn", {"cipher": "none", "digest": "none", "keying": "static", "router_role": "listener"}),
    ("openvpn", {"cipher": "none", "transport": "tcp"}),
    ("openvpn", {"cipher": "aes-128-cbc", "keying": "static", "transport": "tcp"}),
    ("openvpn", {"dco": True, "cipher": "chacha20-poly1305", "router_role": "listener"}),
    ("openvpn", {"dco": True, "transport": "tcp"}),
    ("tinc", {"cipher": "bf-cbc", "digest": "sha1"}),
    ("tinc", {"cipher": "none", "digest": "none"}),
    ("vtun", {"cipher": "aes-128-cbc", "transport": "tcp"}),
    ("vtun", {"cipher": "aes-256-cbc", "transport": "tcp"}),
    *(("fastd", {"method": each}) for each in ("null", "null+salsa2012+umac", "aes128-gcm", "null@l2tp")),
]


@pytest.fixture(scope="module")
def lab_and_key(tmp_path_factory):
    options = {"link_speed_bps": LINK_SPEED_BPS, "dco_module": compiled_module(lab_image())}
    with running_lab(tmp_path_factory.mktemp("lab"), **options) as running:
        yield running


async def whole_state(lab, key):
    hidden = [await output(each, key, HIDDEN_STATE) for each in (lab.testbed.router, lab.testbed.server)]
    return await lab_state(lab, key), hidden


async def measure_leaving_nothing(lab_and_key, variants):
    """In one run, because taking the devices costs more than most tunnels do."""
    lab, key = lab_and_key
    before, recorder = await whole_state(lab, key), Recorder()
    plan = short_plan(tunnels=[{"tunnel": name, "options": options} for name, options in variants])

    results = await measure(plan, lab.testbed, recorder, key=key)

    assert not recorder.dirty
    assert await whole_state(lab, key) == before
    assert len(results) == len(variants)
    return results


def failures(results):
    return [
        f"{each.tunnel} {each.options}: {each.message}"
        for each in results
        if (each.status, each.path_verified) != ("ok", True)
    ]


def ask_too(monkeypatch, tunnel, more_evidence):
    own = tunnel.evidence
    monkeypatch.setattr(
        tunnel, "evidence", lambda link, options: own(link, options) + more_evidence(link, options)
    )


def counts_on_the_wire(tunnel, link, options):
    traits = tunnel.traits_on(link, options)
    evidence = []
    if sessions := tunnel.count_sessions(link, options):
        evidence.append(Evidence("router", sessions, r"\A1\n", "it has connected once"))
    if getattr(options, "df", "default") != "default":
        pattern = rf'packets [1-9]\d* bytes \d+ comment "{options.df}"'
        evidence.append(
            Evidence("router", script(COUNT_DF, link.server.inner), pattern, f"DF is {options.df}")
        )
    if traits.compression == "none" and not tunnel.is_bridged(options):
        # OpenVPN's own MTU does not fit the link. Whole cipher blocks are left out, to keep the padding.
        left_out = ((options.tun_mtu or 1500) - 1300) // 16 * 16 if tunnel.name == "openvpn" else 0
        ack_bytes = BARE_ACK_BYTES if traits.outer_transport == "tcp" else 0
        ask = script(
            COUNT_BYTES, link.interface, link.server.inner, left_out, ack_bytes, traits.overhead_bytes
        )
        claim = f"it adds {traits.overhead_bytes} bytes"
        evidence.append(Evidence("router", ask, f"added {traits.overhead_bytes} to", claim))
    return evidence


def carry_ipv6_too(monkeypatch, tunnel):
    """Between addresses that are not the tunnel's own, and that are reached through the peer."""
    own = tunnel.up

    def up(link, options):
        if not tunnel.carries_ipv6(options):
            return own(link, options)
        steps = own(dataclasses.replace(link, ip_version=6), options)
        for place, near, far in (("server", 2, 1), ("router", 1, 2)):
            addresses = chain(
                command("ip address add fd00::{}/64 dev {} nodad", near, link.interface),
                command("ip address add fd00:{}::1/128 dev {} nodad", near, link.interface),
                command("ip route add fd00:{}::1 via fd00::{} dev {}", far, far, link.interface),
            )
            steps.append(Change(place, addresses))
        return [*steps, Wait("server", command("ping -c 1 -W 1 -s 1200 -I fd00:2::1 fd00:1::1"), "IPv6")]

    monkeypatch.setattr(tunnel, "up", up)


@pytest.mark.lab
async def test_each_tunnel_carries_traffic_and_leaves_nothing(lab_and_key):
    results = await measure_leaving_nothing(lab_and_key, [(name, {}) for name in tunnels()])

    assert failures(results) == []


@pytest.mark.lab
async def test_a_tunnel_that_runs_another_cipher_than_stated_fails(lab_and_key, monkeypatch):
    lab, key = lab_and_key
    own = openvpn._data_channel
    monkeypatch.setattr(
        openvpn,
        "_data_channel",
        lambda end, options: own(end, options.model_copy(update={"cipher": "aes-128-gcm"})),
    )

    (result,) = await measure(short_plan(tunnels="openvpn"), lab.testbed, key=key)

    assert (result.status, result.throughput_bps) == ("failed", None)
    assert "did not confirm that it uses the cipher aes-256-gcm" in result.message


@pytest.mark.lab
async def test_with_dco_the_daemon_sees_none_of_the_data(lab_and_key):
    lab, key = lab_and_key
    read_bytes = {}

    class DaemonWatcher(Recorder):
        async def measured(self, case, result):
            counted = await output(lab.testbed.router, key, "grep rchar /proc/$(pidof openvpn)/io")
            read_bytes.setdefault(result.conditions.datapath, int(counted.split()[1]))

    plan = short_plan(
        tunnels=[{"tunnel": "openvpn", "options": {"dco": each}} for each in (True, False)], duration_s=3
    )

    kernel, userspace = await measure(plan, lab.testbed, DaemonWatcher(), key=key)

    assert failures([kernel, userspace]) == []
    assert (kernel.conditions.datapath, userspace.conditions.datapath) == ("kernel", "userspace")
    assert read_bytes["kernel"] < kernel.throughput_bps / 8 / 2
    assert read_bytes["userspace"] > userspace.throughput_bps / 8 * 2


@pytest.mark.lab
async def test_a_tunnel_that_states_dco_and_runs_in_userspace_fails(lab_and_key, monkeypatch):
    lab, key = lab_and_key
    own = openvpn._data_channel
    monkeypatch.setattr(openvpn, "_data_channel", lambda *each: [*own(*each), "disable-dco"])
    # Its log is not believed alone.
    monkeypatch.setattr(openvpn, "_claims", lambda end, options: {})

    (result,) = await measure(
        short_plan(tunnels={"tunnel": "openvpn", "options": {"dco": True}}), lab.testbed, key=key
    )

    assert (result.status, result.throughput_bps) == ("failed", None)
    assert "did not confirm that its kernel carries the data" in result.message


@pytest.mark.lab
async def test_a_taken_port_and_a_missing_module_are_named(lab_and_key):
    lab, key = lab_and_key
    pid = await output(lab.testbed.server, key, "timeout 120 iperf3 -s -4 -p 1723 >/dev/null 2>&1 & echo $!")
    plan = short_plan(tunnels=["pptp", {"tunnel": "openvpn", "options": {"dco": True}}])
    await run(lab.testbed.router, key, "rmmod ovpn_dco_v2")
    try:
        results = {each.tunnel: each for each in await measure(plan, lab.testbed, key=key)}
    finally:
        await run(lab.testbed.server, key, f"kill {pid}; timeout 10 tail -s 0.1 --pid {pid} -f /dev/null")
        await run(lab.testbed.router, key, "insmod /etc/lab/ovpn-dco-v2.ko")

    assert (results["pptp"].status, results["openvpn"].status) == ("failed", "unsupported")
    assert "port 1723 is taken" in results["pptp"].message
    assert "kmod-ovpn-dco-v2" in results["openvpn"].message


@pytest.mark.lab
async def test_ipsec_runs_behind_a_vti_as_on_old_kernels(lab_and_key, monkeypatch):
    monkeypatch.setattr(ipsec, "uses_vti", lambda end: end.place == "router")

    assert failures(await measure_leaving_nothing(lab_and_key, [("ipsec", {})])) == []


@pytest.mark.lab
@pytest.mark.long
@pytest.mark.parametrize("family", FAMILIES)
async def test_each_option_runs_with_the_stated_overhead(lab_and_key, monkeypatch, family):
    for tunnel in (tunnels()[name] for name in FAMILIES[family]):
        carry_ipv6_too(monkeypatch, tunnel)
        ask_too(monkeypatch, tunnel, partial(counts_on_the_wire, tunnel))

    results = await measure_leaving_nothing(lab_and_key, variants_of(family))

    assert failures(results) == []


def variants_of(family):
    return [(name, options) for name, options in VARIANTS if name in FAMILIES[family]]


def values_of(annotation):
    if annotation is bool:
        return {False, True}
    if get_origin(annotation) is Literal:
        return set(get_args(annotation))
    return {value for part in get_args(annotation) for value in values_of(part)}


def test_the_variants_cover_every_option_value_that_the_lab_can_run():
    offered = {
        (name, option, value)
        for name, tunnel in tunnels().items()
        for option, field in tunnel.options.model_fields.items()
        for value in values_of(field.annotation)
    }
    covered = {
        (name, *pair)
        for family in FAMILIES
        for name, options in variants_of(family)
        for pair in tunnels()[name].options(**options)
    }

    assert offered - covered == {("vtun", "cipher", "bf-cbc")}
