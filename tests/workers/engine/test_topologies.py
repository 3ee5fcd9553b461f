import asyncio

import pytest

from backend.bench.devices.testbeds import Testbed
from backend.bench.errors import UserError
from tests.support.engine import Recorder, comes_back, eventually, measure, public_key, short_plan
from tests.support.trials import HeldTrial

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("ip_version", [4, 6])
async def test_site_to_site_traffic_ends_on_the_target(hosts, ip_version):
    hosts.add_target(public_key())
    hosts.enable_ipv6()
    hosts.server.hide("iperf3")
    hosts.server.hide("iperf")
    before = hosts.state()
    plan = short_plan(
        topology="site-to-site",
        tunnels=["none", "openvpn"],
        traffic="tcp",
        settings={"ip_version": ip_version},
    )

    results = await measure(plan, hosts.testbed)

    assert [(each.status, each.path_verified) for each in results] == [("ok", True)] * 4
    assert list(results[0].load) == ["client", "router", "server", "target"]
    assert hosts.state() == before


async def test_a_topology_whose_place_is_missing_is_refused(hosts):
    with pytest.raises(UserError, match="needs a target"):
        await measure(short_plan(topology="site-to-site"), hosts.testbed)


async def test_loopback_needs_only_the_router(hosts):
    before, recorder = hosts.state(), Recorder()
    alone = Testbed(router=hosts.router.login())

    (result,) = await measure(short_plan(topology="loopback", tunnels="openvpn"), alone, recorder)

    assert (result.status, result.path_verified, list(result.load)) == ("ok", True, ["router"])
    assert {entry.place for entry in recorder.entries} == {None, "router"}
    assert (hosts.router.run("ip netns"), recorder.dirty) == ("", {})
    await comes_back(hosts.state, before)


async def test_a_likely_cause_does_not_hide_what_the_router_said(hosts):
    hosts.router.run("mkdir -p /run/netns; mount -t tmpfs -o ro tmpfs /run/netns")

    (result,) = await measure(short_plan(topology="loopback"), Testbed(router=hosts.router.login()))

    assert result.status == "unsupported"
    assert "Read-only file system" in result.message.partition("leave out. It said: ")[2]


async def test_cancelling_loopback_takes_the_namespaces_away(hosts):
    before, recorder = hosts.state(), Recorder()
    plan = short_plan(topology="loopback", tunnels="openvpn", duration_s=5)
    trial = HeldTrial(hosts.router)
    run = asyncio.create_task(measure(plan, hosts.testbed, recorder))
    await eventually(trial.is_under_way)

    run.cancel()
    await asyncio.gather(run, return_exceptions=True)

    assert (hosts.router.run("ip netns"), recorder.dirty) == ("", {})
    await comes_back(hosts.state, before)


async def test_a_client_on_wifi_is_said_to_be(hosts):
    testbed = hosts.testbed.model_copy(
        update={"client": hosts.testbed.client.model_copy(update={"wifi": True})}
    )

    forwarded, own = await measure(short_plan(topology=["forwarding", "endpoint"]), testbed)

    assert (forwarded.conditions.medium, own.conditions.medium) == ("wifi", "wire")
    assert "wifi" in [each.code for each in forwarded.caveats]
