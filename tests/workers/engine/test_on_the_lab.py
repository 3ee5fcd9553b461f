"""Every tunnel, on a full kernel and a router as awkward as a real one."""

import asyncio

import pytest

from backend.bench.tunnels import tunnels
from tests.support.engine import Recorder, measure, short_plan
from tests.support.lab import lab_state, run, running_lab

pytestmark = pytest.mark.lab
LINK_SPEED_BPS = 10_000_000


class TestFw4:
    @pytest.fixture(scope="class")
    def lab_and_key(self, tmp_path_factory):
        with running_lab(tmp_path_factory.mktemp("lab"), link_speed_bps=LINK_SPEED_BPS) as running:
            yield running

    @pytest.mark.parametrize("tunnel", tunnels())
    async def test_each_tunnel_carries_traffic_and_leaves_nothing(self, lab_and_key, tunnel):
        lab, key = lab_and_key
        before, recorder = await lab_state(lab, key), Recorder()
        plan = short_plan(
            tunnels=tunnel, topology=["forwarding", "endpoint"], traffic=["tcp", "ping"], duration_s=2
        )

        results = await measure(plan, lab.testbed, recorder, key=key)

        assert [(each.status, each.path_verified, each.virtual) for each in results] == [
            ("ok", True, True)
        ] * 6
        assert not recorder.dirty
        assert await lab_state(lab, key) == before

    async def test_a_shaped_link_reads_within_two_percent_of_the_arithmetic(self, lab_and_key):
        lab, key = lab_and_key

        results = await measure(
            short_plan(tunnels=["none", "ipip"], traffic="tcp", duration_s=10, warmup_s=2),
            lab.testbed,
            key=key,
        )

        assert [each.payload_bytes for each in results] == [1448, 1448, 1428, 1428]
        for result in results:
            assert result.throughput_bps == pytest.approx(
                LINK_SPEED_BPS * result.payload_bytes / 1514, rel=0.02
            )

    async def test_ssh_over_the_saturated_link_may_drop_in_mid_trial(self, lab_and_key):
        lab, key = lab_and_key
        before, recorder = await lab_state(lab, key), Recorder()
        plan = short_plan(tunnels="gre", topology="endpoint", traffic="tcp", duration_s=10)
        running = asyncio.create_task(measure(plan, lab.testbed_over_test_link, recorder, key=key))
        await recorder.traffic_flows()

        await run(
            lab.testbed.router,
            key,
            'kill -9 $(netstat -tnp | awk \'$4 == "198.18.2.1:22" && $6 == "ESTABLISHED" { print $7 + 0 }\')',
        )
        results = await running

        assert [(each.status, each.bottleneck) for each in results] == [("ok", "link")] * 2
        assert "Reconnecting" in recorder.text
        assert await lab_state(lab, key) == before


class TestFw3:
    async def test_tunnels_cross_the_firewall_and_leave_nothing(self, tmp_path):
        with running_lab(tmp_path, firewall="fw3", link_speed_bps=LINK_SPEED_BPS) as (lab, key):
            before = await lab_state(lab, key)

            results = await measure(
                short_plan(tunnels=["none", "gre", "wireguard"], duration_s=2), lab.testbed, key=key
            )

            assert [(each.status, each.conditions.firewall) for each in results] == [("ok", "iptables")] * 3
            assert await lab_state(lab, key) == before
