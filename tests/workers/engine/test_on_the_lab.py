"""What needs a full kernel, a CPU of the router's own, or a router as awkward as a real one."""

import asyncio

import pytest

from tests.support.engine import Recorder, measure, short_plan
from tests.support.lab import lab_state, output, run, running_lab, ssh_open_on_wan

pytestmark = pytest.mark.lab
LINK_SPEED_BPS = 10_000_000
DROP_SSH = """
    for pid in $(pidof dropbear); do
        read -r _ _ _ parent _ </proc/$pid/stat
        [ "$parent" = 1 ] || [ "$pid" = "$PPID" ] || kill -9 "$pid"
    done
"""


def lab_left_as_found(folder, **options):
    with running_lab(folder, **options) as (lab, key):
        before = asyncio.run(lab_state(lab, key))
        yield lab, key
        assert asyncio.run(lab_state(lab, key)) == before


@pytest.fixture(scope="class")
def lab_and_key(tmp_path_factory):
    yield from lab_left_as_found(tmp_path_factory.mktemp("lab"), link_speed_bps=LINK_SPEED_BPS)


@pytest.fixture(scope="class")
def unshaped_fw3_lab(tmp_path_factory):
    yield from lab_left_as_found(tmp_path_factory.mktemp("lab"), firewall="fw3")


class TestFw4:
    async def test_a_shaped_link_reads_within_two_percent_and_is_named_as_the_limit(self, lab_and_key):
        lab, key = lab_and_key
        plan = short_plan(tunnels=["none", "ipip"], traffic="tcp", duration_s=10, warmup_s=2)

        results = await measure(plan, lab.testbed, key=key)

        assert [each.payload_bytes for each in results] == [1448, 1448, 1428, 1428]
        for result in results:
            arithmetic_bps = LINK_SPEED_BPS * result.payload_bytes / 1514
            assert (result.throughput_bps, result.bottleneck) == (
                pytest.approx(arithmetic_bps, rel=0.02),
                "link",
            )
            assert result.overhead_bytes == pytest.approx(result.conditions.overhead_bytes or 0, abs=3)

    async def test_ssh_over_the_saturated_link_may_drop_in_mid_trial(self, lab_and_key):
        lab, key = lab_and_key
        recorder = Recorder()
        plan = short_plan(tunnels="gre", topology="endpoint", traffic="tcp", duration_s=8)
        async with ssh_open_on_wan(lab, key) as testbed:
            running = asyncio.create_task(measure(plan, testbed, recorder, key=key))
            await recorder.traffic_flows()

            await run(lab.testbed.router, key, DROP_SSH)
            results = await running

        assert [(each.status, each.bottleneck) for each in results] == [("ok", "link")] * 2
        assert "Reconnecting" in recorder.text

    async def test_flow_offloading_takes_packets_past_the_forward_chain(self, lab_and_key):
        lab, key = lab_and_key
        count = "add table inet count; add chain inet count seen { type filter hook forward priority -1; }"
        forwarded = {}
        for is_on in (False, True):
            await run(lab.testbed.router, key, f"nft '{count}; add rule inet count seen counter'")
            plan = short_plan(settings={"flow_offloading": is_on}, duration_s=3)

            (result,) = await measure(plan, lab.testbed, key=key)

            listed = await output(
                lab.testbed.router, key, "nft list table inet count; nft delete table inet count"
            )
            forwarded[is_on] = int(listed.split("packets ")[1].split()[0])
            assert (result.status, result.conditions.flow_offloading) == (
                "ok",
                "software" if is_on else "off",
            )
        assert forwarded[True] < forwarded[False] / 5

    async def test_a_bridged_tap_carries_the_client_without_routing(self, lab_and_key):
        lab, key = lab_and_key
        plan = short_plan(
            topology=["forwarding", "site-to-site"],
            tunnels={
                "tunnel": "openvpn",
                "options": {"device": "tap-bridged", "keying": "static", "cipher": "none"},
            },
            traffic="ping",
        )

        near, far = await measure(plan, lab.testbed, key=key)

        assert [(each.status, each.path_verified) for each in (near, far)] == [("ok", True)] * 2
        assert ("ttl=64" in near.trials[0].raw_output, "ttl=63" in far.trials[0].raw_output) == (True, True)

    async def test_wireguard_runs_in_every_topology_and_carries_ipv6(self, lab_and_key):
        lab, key = lab_and_key
        recorder = Recorder()
        plan = short_plan(
            topology=["forwarding", "endpoint", "site-to-site", "loopback"],
            tunnels="wireguard",
            settings={"ip_version": 6},
            traffic=[{"kind": "tcp", "direction": "download"}, "ping"],
            duration_s=2,
        )

        results = await measure(plan, lab.testbed, recorder, key=key)

        assert [(each.status, each.path_verified, each.virtual) for each in results] == [
            ("ok", True, True)
        ] * 8
        assert {each.payload_bytes for each in results} == {1420 - 72, 56}
        assert {str(each.model) for each in results} == {str(results[0].model)}
        assert (recorder.dirty, await output(lab.testbed.router, key, "ip netns")) == ({}, "")


class TestFw3:
    async def test_tunnels_cross_the_firewall_and_leave_nothing(self, unshaped_fw3_lab):
        lab, key = unshaped_fw3_lab

        results = await measure(
            short_plan(tunnels=["none", "gre", "wireguard"], duration_s=2), lab.testbed, key=key
        )

        assert [(each.status, each.conditions.firewall) for each in results] == [("ok", "iptables")] * 3

    async def test_a_saturated_router_is_named_as_the_limit(self, unshaped_fw3_lab):
        lab, key = unshaped_fw3_lab
        flood = {"kind": "udp", "direction": "upload", "payload_bytes": 64, "rate_bps": 10**9}
        plan = short_plan(tunnels="wireguard", topology="endpoint", traffic=flood, duration_s=4, warmup_s=2)

        (result,) = await measure(plan, lab.testbed, key=key)

        (core,) = result.load["router"].cores
        assert result.bottleneck == "router-cpu", result.load
        assert core.usr_percent + core.sys_percent + core.softirq_percent > 80
