"""Real traffic over real SSH, on hosts in namespaces."""

from dataclasses import replace
from uuid import uuid4

import pytest

from backend.bench.errors import UserError
from backend.bench.readers.iperf.iperf3 import read_iperf3
from tests.support.engine import Recorder, measure, public_key, short_plan
from tests.support.hosts import running_hosts


@pytest.mark.slow
async def test_throughput_on_a_shaped_link_is_within_two_percent_of_the_arithmetic(tmp_path):
    with running_hosts(tmp_path, public_key(), link_speed_bps=20_000_000) as hosts:
        results = await measure(short_plan(traffic="tcp", duration_s=8, warmup_s=1), hosts.testbed)

    assert [result.direction for result in results] == ["upload", "download"]
    for result in results:
        assert result.throughput_bps == pytest.approx(20e6 * 1448 / 1514, rel=0.02)
        assert (result.payload_bytes, result.measured_by, result.bottleneck) == (1448, "receiver", "link")


@pytest.mark.slow
async def test_after_a_loss_no_more_is_stored_than_arrived(tmp_path, monkeypatch):
    def with_held_data(text):
        """Real data waits at the very end of a warm-up only by chance, so iperf's figure is raised as by that."""
        reading = read_iperf3(text)
        [counted] = reading.measurements
        return replace(reading, measurements=[replace(counted, receiver_bps=1.9 * counted.receiver_bps)])

    monkeypatch.setattr("backend.bench.readers.iperf.iperf3.read_iperf3", with_held_data)
    with running_hosts(tmp_path, public_key(), link_speed_bps=5_000_000) as hosts:
        for host in (hosts.client, hosts.server):
            host.run("ip link set eth0 gso_max_segs 1")
        hosts.router.run(
            "nft 'add table ip loss; add chain ip loss out { type filter hook forward priority -10; }; "
            "add rule ip loss out meta length > 1000 numgen inc mod 100 == 99 drop'"
        )
        results = await measure(short_plan(traffic="tcp", duration_s=3, warmup_s=1), hosts.testbed)

    assert [each.throughput_bps for each in results] == pytest.approx([5e6 * 1448 / 1514] * 2, rel=0.25)
    for result in results:
        assert result.trials[0].raw_output.endswith(f"arrived_bps={result.throughput_bps:.0f}")


@pytest.mark.slow
async def test_directions_are_not_swapped(hosts):
    hosts.server.run("tc qdisc replace dev eth0 root tbf rate 5mbit burst 16k latency 50ms")

    upload, download = await measure(short_plan(traffic="tcp", duration_s=2), hosts.testbed)

    assert download.throughput_bps < 6e6 < upload.throughput_bps


@pytest.mark.parametrize("topology", ["forwarding", pytest.param("endpoint", marks=pytest.mark.slow)])
async def test_a_tunnel_crosses_the_firewall_and_leaves_nothing(hosts, topology):
    before, recorder = hosts.state(), Recorder()

    results = await measure(
        short_plan(topology=topology, tunnels="openvpn", traffic=["tcp", "ping"]), hosts.testbed, recorder
    )

    assert [(each.status, each.path_verified) for each in results] == [("ok", True)] * 3
    assert results[2].rtt_ms > 0
    assert results[2].throughput_bps is None
    assert "PRIVATE KEY" not in recorder.text
    assert not recorder.dirty
    assert hosts.state() == before


@pytest.mark.slow
async def test_each_openvpn_option_carries_traffic(hosts):
    options = {"cipher": ["aes-128-gcm", "chacha20-poly1305"], "transport": ["udp", "tcp"]}

    results = await measure(short_plan(tunnels={"tunnel": "openvpn", "options": options}), hosts.testbed)

    assert [each.status for each in results] == ["ok"] * 4
    assert sorted(each.conditions.outer_transport for each in results) == ["tcp", "tcp", "udp", "udp"]


@pytest.mark.parametrize("masquerading", [True, False])
async def test_the_baseline_works_though_the_server_has_no_route_to_the_lan(hosts, masquerading):
    if not masquerading:
        hosts.router.run("nft flush chain inet fw4 srcnat_wan")

    (result,) = await measure(short_plan(), hosts.testbed)

    assert (result.status, result.conditions.nat) == ("ok", masquerading)


@pytest.mark.slow
async def test_iptables_is_opened_and_closed_again(hosts):
    hosts.use_iptables()
    before = hosts.state()

    results = await measure(short_plan(tunnels=["none", "openvpn"]), hosts.testbed)

    assert [(each.status, each.conditions.firewall) for each in results] == [("ok", "iptables")] * 2
    assert hosts.state() == before


async def test_results_hold_no_lab_address_or_host_name(hosts):
    results = await measure(
        short_plan(traffic=[{"kind": "tcp", "direction": "upload"}, "ping"]), hosts.testbed
    )

    for result in results:
        assert "[server]" in result.trials[0].raw_output
        assert "198.18." not in result.model_dump_json()
        assert "secret-" not in result.model_dump_json()
        assert result.virtual


async def test_each_trial_is_reported_as_it_ends(hosts):
    recorder = Recorder()

    (result,) = await measure(short_plan(repeats=2), hosts.testbed, recorder)

    assert [(len(each.trials), each.status) for _, each in recorder.versions] == [(1, "partial"), (2, "ok")]
    assert {each.id for _, each in recorder.versions} == {result.id}
    assert result.throughput_low_bps <= result.throughput_bps <= result.throughput_high_bps


@pytest.mark.slow
async def test_a_run_continues_from_earlier_trials(hosts):
    run_id = uuid4()
    (first,) = await measure(short_plan(), hosts.testbed, run_id=run_id)

    (continued,) = await measure(short_plan(repeats=2), hosts.testbed, run_id=run_id, earlier={1: first})

    assert continued.id == first.id
    assert continued.trials[0] == first.trials[0]
    assert [trial.number for trial in continued.trials] == [1, 2]


@pytest.mark.slow
async def test_a_run_does_not_continue_on_other_firmware(hosts):
    (first,) = await measure(short_plan(), hosts.testbed)
    hosts.router.run("echo \"DISTRIB_RELEASE='24.10.0'\" >/etc/openwrt_release")

    with pytest.raises(UserError, match="firmware has changed"):
        await measure(short_plan(repeats=2), hosts.testbed, earlier={1: first})


@pytest.mark.slow
async def test_a_case_does_not_continue_under_other_conditions(hosts):
    (first,) = await measure(short_plan(), hosts.testbed)
    hosts.router.run("ethtool -K eth1 tso off")

    (continued,) = await measure(short_plan(repeats=2), hosts.testbed, earlier={1: first})

    assert (continued.status, continued.trials) == ("partial", first.trials)
    assert "conditions have changed" in continued.message


@pytest.mark.slow
async def test_trials_stop_once_the_interval_is_narrow_and_cases_take_turns(hosts):
    recorder = Recorder()

    results = await measure(
        short_plan(traffic="tcp", repeats=None, precision_percent=50), hosts.testbed, recorder
    )

    assert [each.status for each in results] == ["ok", "ok"]
    assert all(3 <= len(each.trials) < 20 for each in results)
    order = [case.number for case, _ in recorder.versions]
    assert [sorted(order[at : at + 2]) for at in (0, 2, 4)] == [[1, 2]] * 3
    assert recorder.progress[-1].trials_done == len(order) - 1


async def test_a_missing_tool_gives_the_command_and_spares_the_other_cases(hosts):
    hosts.server.hide("openvpn")

    missing, baseline = await measure(short_plan(tunnels=["openvpn", "none"]), hosts.testbed)

    assert (missing.status, missing.throughput_bps, baseline.status) == ("unsupported", None, "ok")
    assert "The server lacks openvpn" in missing.message
    assert "apt-get install openvpn" in missing.message


async def test_ping_runs_without_iperf(hosts):
    hosts.client.hide("iperf3")
    hosts.client.hide("iperf")

    results = await measure(short_plan(traffic=["tcp", "ping"]), hosts.testbed)

    assert [each.status for each in results] == ["unsupported", "unsupported", "ok"]
