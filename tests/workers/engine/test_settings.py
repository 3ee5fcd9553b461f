"""Each setting really applies, as seen from outside the engine, and is restored."""

import asyncio

import pytest

from tests.support.engine import Recorder, comes_back, eventually, measure, short_plan
from tests.support.trials import HeldTrial

pytestmark = pytest.mark.slow


@pytest.fixture(params=["fw4", "iptables"])
def firewall(request, hosts):
    if request.param == "iptables":
        hosts.use_iptables()
    return request.param


def ports(hosts):
    return [hosts.router.run("ethtool -k eth1"), hosts.server.run("ethtool -k eth0"), hosts.state()]


async def in_mid_trial(hosts, look, **settings):
    recorder, trial = Recorder(), HeldTrial(hosts.client)
    run = asyncio.create_task(measure(short_plan(duration_s=2, **settings), hosts.testbed, recorder))
    await eventually(lambda: run.done() or trial.is_under_way())
    seen = look()
    trial.release()
    (result,) = await run
    assert not recorder.dirty
    return result, seen


async def test_mtus_and_offloads_apply_and_are_restored(hosts):
    hosts.router.run("ethtool -K eth1 tx-tcp-mangleid-segmentation off")
    before = ports(hosts)
    settings = {
        "link_mtu": 1400,
        "tunnel_mtu": 1200,
        "link_tso": False,
        "link_gro": True,
        "tunnel_gro": False,
    }

    result, seen = await in_mid_trial(hosts, lambda: ports(hosts), tunnels="openvpn", settings=settings)

    assert (result.status, result.settings, result.payload_bytes <= 1148) == ("ok", settings, True)
    assert (result.conditions.link_mtu, result.conditions.tunnel_mtu) == (1400, 1200)
    assert result.conditions.devices["server"].link_offloads == {"tso": False, "gso": True, "gro": True}
    assert result.conditions.devices["server"].tunnel_offloads["gro"] is False
    assert all("tcp-segmentation-offload: off" in each for each in seen[:2])
    assert any("eth1" in line and "mtu 1400" in line for line in seen[2]["router"])
    assert ports(hosts) == before


async def test_an_interface_on_top_of_the_port_gets_its_mtu_back(hosts):
    """The kernel treats a VLAN in the same way."""
    hosts.router.run("ip link add link eth1 name guest mtu 1480 type macvlan")
    before = hosts.state()

    result, seen = await in_mid_trial(
        hosts, lambda: hosts.router.run("cat /sys/class/net/guest/mtu"), settings={"link_mtu": 1400}
    )

    assert (result.status, seen.strip()) == ("ok", "1400")
    assert hosts.router.run("cat /sys/class/net/guest/mtu").strip() == "1480"
    assert hosts.state() == before


async def test_a_cancelled_job_restores_them_too(hosts):
    before, recorder = ports(hosts), Recorder()
    plan = short_plan(settings={"link_mtu": 1600, "link_gso": False, "firewall": False}, duration_s=5)
    trial = HeldTrial(hosts.client)
    run = asyncio.create_task(measure(plan, hosts.testbed, recorder))
    await eventually(trial.is_under_way)

    run.cancel()
    await asyncio.gather(run, return_exceptions=True)

    await comes_back(lambda: ports(hosts), before)


async def test_a_setting_that_the_device_refuses_is_not_stated(hosts):
    (result,) = await measure(short_plan(tunnels="openvpn", settings={"tunnel_tso": True}), hosts.testbed)

    assert result.status == "unsupported"
    assert "does not take these settings: tunnel_tso on" in result.message


async def test_nat_goes_on_and_off_with_and_without_a_tunnel(hosts, firewall):
    before = hosts.state()

    results = await measure(
        short_plan(tunnels=["none", "openvpn"], settings={"nat": [True, False]}), hosts.testbed
    )

    assert [(each.status, each.conditions.nat) for each in results] == [("ok", True), ("ok", False)] * 2
    assert hosts.state() == before


@pytest.mark.parametrize(
    ("tunnel", "topology"),
    [("none", "forwarding"), ("none", "endpoint"), ("openvpn", "forwarding"), ("openvpn", "endpoint")],
)
async def test_with_the_firewall_off_no_test_packet_is_tracked(hosts, firewall, tunnel, topology):
    hosts.router.run("""nft -f - <<END
        table inet watch {
            chain arriving {
                type filter hook prerouting priority 0
                iifname != "eth2" ct state != untracked meta l4proto { tcp, udp } counter
            }
        }
END""")
    before = hosts.state()

    (result,) = await measure(
        short_plan(tunnels=tunnel, topology=topology, settings={"firewall": False}), hosts.testbed
    )

    assert (result.status, result.conditions.firewall, result.conditions.nat) == ("ok", "bypassed", False)
    assert "packets 0 " in hosts.router.run("nft list table inet watch")
    assert hosts.state() == before


async def test_ipv6_crosses_the_router_with_and_without_a_tunnel(hosts, firewall):
    hosts.enable_ipv6()
    before = hosts.state()
    plan = short_plan(
        topology=["forwarding", "endpoint"],
        tunnels=["none", "openvpn"],
        settings={"ip_version": 6},
        traffic=[{"kind": "tcp", "direction": "download"}, "ping"],
    )

    results = await measure(plan, hosts.testbed)

    assert [(each.status, each.conditions.ip_version) for each in results] == [("ok", 6)] * 8
    assert results[0].payload_bytes == 1428
    assert "fd" not in "".join(
        line for line in results[1].trials[0].raw_output.splitlines() if "from" in line
    )
    assert hosts.state() == before


async def test_a_device_without_ipv6_is_named(hosts):
    (result,) = await measure(short_plan(topology="endpoint", settings={"ip_version": 6}), hosts.testbed)

    assert (result.status, "Enable IPv6" in result.message) == ("unsupported", True)
