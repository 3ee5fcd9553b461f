"""Each kind of traffic, from iperf3 and from iperf 2, over a link of known speed."""

import pytest

from tests.support.engine import measure, public_key, short_plan
from tests.support.hosts import running_hosts

pytestmark = pytest.mark.slow
LINK_SPEED_BPS = 10_000_000


@pytest.fixture
def hosts(tmp_path):
    with running_hosts(tmp_path, public_key(), LINK_SPEED_BPS) as hosts:
        # So that the counters see single frames, as those of a real port do.
        for host, port in ((hosts.client, "eth0"), (hosts.router, "eth1"), (hosts.server, "eth0")):
            host.run(f"ethtool -K {port} tso off gso off tx-udp-segmentation off")
        yield hosts


@pytest.fixture(params=["iperf3", "iperf2"])
def tool(request, hosts):
    if request.param == "iperf2":
        hosts.client.hide("iperf3")
    return request.param


def codes(result):
    return [each.code for each in result.caveats]


def assert_overhead(result, expected_bytes, within_bytes):
    """An upload has none if it chanced to lose packets at both snapshots."""
    if result.direction == "download" or result.overhead_bytes is not None:
        assert result.overhead_bytes == pytest.approx(expected_bytes, abs=within_bytes)


async def test_small_segments_are_stored_as_really_sent(hosts, tool):
    before = hosts.state()
    plan = short_plan(traffic={"kind": "tcp", "payload_bytes": [488, 9000]}, duration_s=3, warmup_s=1)

    results = await measure(plan, hosts.testbed)

    assert [each.payload_bytes for each in results] == [488, 488, 1448, 1448]
    for result in results:
        frames_per_s = LINK_SPEED_BPS / 8 / (result.payload_bytes + 66)
        assert (result.status, result.trials[0].tool, result.bottleneck) == ("ok", tool, "link")
        # One retransmission timeout is a tenth of so short a trial.
        assert result.packet_rate_pps == pytest.approx(frames_per_s, rel=0.15)
        assert_overhead(result, 0, 3)
    assert hosts.state() == before


async def test_without_ss_a_segment_size_is_stated_only_where_it_is_sure(hosts):
    hosts.server.hide("ss")
    traffic = {"kind": "tcp", "direction": "upload", "payload_bytes": [488, 9000, None]}

    results = await measure(short_plan(traffic=traffic), hosts.testbed)

    assert [each.payload_bytes for each in results] == [488, None, 1448]
    assert [each.conditions.asked_payload_bytes for each in results] == [488, 9000, None]


async def test_both_directions_at_once_give_one_result_each(hosts, tool):
    hosts.server.run("tc qdisc replace dev eth0 root tbf rate 2mbit burst 16k latency 20ms")
    traffic = {"kind": "tcp", "direction": "simultaneous", "streams": 2}

    upload, download = await measure(short_plan(traffic=traffic, duration_s=3, warmup_s=1), hosts.testbed)

    assert [
        (each.direction, each.simultaneous, each.status, each.streams) for each in (upload, download)
    ] == [
        ("upload", True, "ok", 2),
        ("download", True, "ok", 2),
    ]
    assert upload.trials[0].started_at == download.trials[0].started_at
    # What waited behind a lost segment is counted late, and each stream has its own clock. So the 3 s that
    # count may hold all that crossed the link in the 4.5 s of sending.
    most = 1448 / 1514 * 4.5 / 3
    assert 1e6 < download.throughput_bps < 2e6 * most < upload.throughput_bps < LINK_SPEED_BPS * most


async def test_udp_gives_what_arrived_and_not_what_was_sent(hosts, tool):
    traffic = {"kind": "udp", "rate_bps": [2_000_000, 20_000_000], "payload_bytes": 1000}

    results = await measure(short_plan(traffic=traffic, duration_s=3, warmup_s=1), hosts.testbed)

    fits_bps = LINK_SPEED_BPS * 1000 / 1042
    for gentle in results[:2]:
        assert (gentle.throughput_bps, gentle.loss_percent) == (pytest.approx(2e6, rel=0.03), 0)
        assert (gentle.jitter_ms >= 0, gentle.bottleneck) == (True, None)
        assert gentle.overhead_bytes == pytest.approx(0, abs=3)
    # The server's own shaper holds its socket back, so only the router's drops.
    flood = results[2]
    assert flood.throughput_bps == pytest.approx(fits_bps, rel=0.03)
    assert flood.loss_percent == pytest.approx(100 * (1 - fits_bps / 20e6), abs=4)
    assert (flood.conditions.offered_bps, flood.bottleneck) == (20e6, "link")
    assert results[3].throughput_bps == pytest.approx(fits_bps, rel=0.03)


async def test_the_search_finds_the_rate_at_which_loss_begins(hosts):
    hosts.router.run("tc qdisc replace dev eth1 root tbf rate 4mbit burst 16k limit 16k")
    traffic = {"kind": "udp-search", "direction": "upload", "payload_bytes": 200}

    (result,) = await measure(short_plan(traffic=traffic, duration_s=2, warmup_s=1), hosts.testbed)

    assert result.packet_rate_pps == pytest.approx(4e6 / 8 / 242, rel=0.05)
    assert result.loss_percent < 0.5
    assert "too fast" in result.trials[0].raw_output


async def test_a_full_queue_shows_in_the_round_trip_under_load(hosts):
    traffic = ["ping", {"kind": "udp", "direction": "upload", "rate_bps": 15_000_000, "with_ping": True}]

    idle, loaded = await measure(short_plan(traffic=traffic, duration_s=4, warmup_s=1), hosts.testbed)

    # The shaper's queue holds 50 ms and a burst.
    assert idle.rtt_p50_ms < 20 < 45 < loaded.rtt_p50_ms <= loaded.rtt_p90_ms
    assert (len(idle.trials[0].rtt_samples_ms), idle.rtt_p99_ms) == (40, None)


async def test_only_a_compressible_payload_beats_the_link(hosts):
    plan = short_plan(
        tunnels={"tunnel": "openvpn", "options": {"compression": "lzo"}},
        traffic={"kind": "tcp", "direction": "download", "payload": ["random", "compressible"]},
        duration_s=2,
        warmup_s=1,
    )

    random, compressible = await measure(plan, hosts.testbed)

    assert random.throughput_bps < LINK_SPEED_BPS < compressible.throughput_bps
    assert (compressible.path_verified, compressible.overhead_bytes) == (True, None)
    assert "above-link-speed" not in codes(compressible)


async def test_iperf2_is_not_passed_off_as_a_random_payload(hosts):
    hosts.client.hide("iperf3")
    tunnels = ["none", {"tunnel": "openvpn", "options": {"compression": "lzo"}}]

    baseline, compressed = await measure(short_plan(tunnels=tunnels), hosts.testbed)

    assert (baseline.status, baseline.conditions.payload) == ("ok", "compressible")
    assert (compressed.status, "Install iperf3" in compressed.message) == ("unsupported", True)


async def test_a_tunnel_is_measured_with_its_cost_and_its_conditions(hosts):
    plan = short_plan(tunnels="openvpn", traffic="tcp", duration_s=4, warmup_s=1, cipher_speed=True)

    results = await measure(plan, hosts.testbed)

    for result in results:
        trial, router = result.trials[0], result.conditions.devices["router"]
        assert_overhead(result, result.conditions.overhead_bytes, 4)
        assert result.link_utilisation_percent == pytest.approx(100, abs=6)
        assert result.cipher_speed_bps > result.throughput_bps
        assert (trial.reconnections, trial.retransmits >= 0, trial.tunnel_drops >= 0) == (0, True, True)
        assert {place: len(each.cores) for place, each in trial.load.items()} == dict.fromkeys(
            ["client", "router", "server"], router.cores
        )
        assert router.implementation.startswith("OpenVPN 2.")
        assert router.tools["openvpn crypto"].startswith("OpenSSL ")
        assert router.link_offloads["tso"] is False
