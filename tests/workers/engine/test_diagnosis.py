"""Real faults, each of which would otherwise be stored as a wrong number."""

import asyncio

import pytest

from tests.support.engine import Recorder, comes_back, measure, short_plan

pytestmark = pytest.mark.slow


def drop(host, match):
    host.run(
        "nft 'add table inet fault; add chain inet fault arriving { type filter hook prerouting priority -500; };"
        f' add rule inet fault arriving iifname != "eth2" {match} drop\''
    )


def no_merged_packets(hosts):
    for host, port in ((hosts.client, "eth0"), (hosts.router, "eth1"), (hosts.server, "eth0")):
        host.run(f"ethtool -K {port} tso off gso off")


def caveats(result):
    return {each.code: each.text for each in result.caveats}


async def test_traffic_that_takes_another_link_gives_no_figure(hosts):
    hosts.join(hosts.router, "detour", "198.18.9.1", hosts.server, "detour", "198.18.9.2")
    hosts.router.run("ip route add 198.18.2.2/32 via 198.18.9.2")

    (result,) = await measure(short_plan(topology="endpoint"), hosts.testbed)

    assert (result.status, result.path_verified, result.throughput_bps) == ("failed", False, None)


async def test_a_route_that_bypasses_the_tunnel_is_caught(hosts):
    """A policy rule, such as a multi-WAN set-up has, sends the tunnel's addresses straight out of the WAN port."""
    hosts.router.run("""
        ip route add default via 198.18.2.2 table 7
        ip rule add iif br-lan to 198.19.0.0/16 lookup 7
    """)
    hosts.server.run("for each in /proc/sys/net/ipv4/conf/*/rp_filter; do echo 0 >$each; done")

    (result,) = await measure(short_plan(tunnels="openvpn"), hosts.testbed)

    assert (result.status, result.path_verified, result.throughput_bps) == ("failed", False, None)
    assert "did not take the stated path" in result.message


@pytest.mark.parametrize(("direction", "receiver"), [("upload", "server"), ("download", "router")])
async def test_a_black_hole_is_found_long_before_the_trial_would_end(hosts, direction, receiver):
    no_merged_packets(hosts)
    drop(getattr(hosts, receiver), "meta length > 1372")
    before = hosts.state()
    # Far beyond the test's own time limit.
    plan = short_plan(traffic={"kind": "tcp", "direction": direction}, duration_s=600, repeats=5)

    (result,) = await measure(plan, hosts.testbed)

    assert (result.status, result.throughput_bps) == ("failed", None)
    assert [trial.working_mtu for trial in result.trials] == [1372]
    assert "An MTU of 1372 works" in result.message
    await comes_back(hosts.state, before)


async def test_packets_that_fit_a_black_hole_are_still_measured(hosts):
    no_merged_packets(hosts)
    drop(hosts.server, "meta length > 1372")
    traffic = [
        {"kind": "tcp", "direction": "upload", "payload_bytes": [None, 1320]},
        {"kind": "udp", "direction": "upload", "rate_bps": 1_000_000},
    ]

    results = await measure(short_plan(traffic=traffic), hosts.testbed)

    assert [(each.status, each.trials[0].working_mtu) for each in results] == [
        ("failed", 1372),
        ("ok", None),
        ("failed", 1372),
    ]


async def test_a_slow_link_is_not_taken_for_a_black_hole(hosts):
    hosts.router.run("tc qdisc replace dev eth1 root tbf rate 100kbit burst 3k latency 100ms")
    testbed = hosts.testbed.model_copy(update={"link_speed_bps": None})

    (result,) = await measure(short_plan(duration_s=6), testbed)

    assert result.trials[0].working_mtu is None


async def test_a_collapse_that_offloads_cause_is_named(hosts):
    """As with a driver that cannot pass on packets that TSO has left whole."""
    drop(hosts.server, "meta length > 1500")
    before = hosts.state(), hosts.router.run("ethtool -k eth1")

    (result,) = await measure(short_plan(topology="endpoint", duration_s=3), hosts.testbed)

    assert result.throughput_bps < 0.2 * hosts.link_speed_bps
    assert "Offloads make this collapse" in caveats(result)["offload-collapse"]
    assert (hosts.state(), hosts.router.run("ethtool -k eth1")) == before


async def test_a_low_rate_that_offloads_do_not_cause_is_not_blamed_on_them(hosts):
    hosts.router.run("tc qdisc replace dev eth1 root tbf rate 900kbit burst 16k latency 50ms")
    recorder = Recorder()

    (result,) = await measure(short_plan(duration_s=3), hosts.testbed, recorder)

    assert "Trying once with offloads off" in recorder.text
    assert "offload-collapse" not in caveats(result)


async def test_a_tunnel_that_beats_its_baseline_gets_a_caveat(hosts):
    """The router holds TCP back, and does not see it inside the tunnel."""
    hosts.router.run("""
        ethtool -K eth1 tso off gso off
        tc qdisc replace dev eth1 root handle 1: htb default 2
        tc class add dev eth1 parent 1: classid 1:1 htb rate 12mbit
        tc class add dev eth1 parent 1: classid 1:2 htb rate 40mbit
        nft 'add table inet slow; add chain inet slow out { type filter hook postrouting priority 0; };
            add rule inet slow out meta l4proto tcp meta priority set 1:1'
    """)

    baseline, tunnel = await measure(short_plan(tunnels=["none", "openvpn"], duration_s=2), hosts.testbed)

    assert ("beats-baseline" in caveats(baseline), "beats-baseline" in caveats(tunnel)) == (False, True)


async def test_a_tunnel_that_reconnects_says_so(hosts):
    recorder = Recorder()
    plan = short_plan(tunnels={"tunnel": "openvpn", "options": {"transport": "tcp"}}, duration_s=14)
    run = asyncio.create_task(measure(plan, hosts.testbed, recorder))
    await recorder.traffic_flows()

    hosts.router.run("kill -USR1 $(cut -d' ' -f1 /tmp/tunnelbench-*/openvpn.pid)")
    (result,) = await run

    assert (result.trials[0].reconnections, "reconnected" in caveats(result)) == (1, True)
