"""What the kernel and the programs change by themselves is put back, and what the owner had is kept."""

import pytest

from backend.bench.devices.testbeds import Testbed
from backend.bench.steps import Change
from backend.bench.tunnels import tunnels
from backend.bench.tunnels.common import script
from backend.bench.uploads.script import write_script
from tests.support.engine import measure, short_plan

pytestmark = pytest.mark.slow
REDIRECTS = "/proc/sys/net/ipv4/conf/all/send_redirects"


async def test_the_sysctls_that_the_kernel_changes_get_the_owners_values_back(hosts, monkeypatch):
    vxlan = tunnels()["vxlan"]
    up = vxlan.up
    # As WireGuard does, which this machine's kernel may lack.
    turn_off = [Change(place, script(f"echo 0 >{REDIRECTS}")) for place in ("router", "server")]
    monkeypatch.setattr(vxlan, "up", lambda link, options: [*up(link, options), *turn_off])
    ipv6_mtu = "/proc/sys/net/ipv6/conf/eth1/mtu"
    hosts.router.run(f"echo 1 >{REDIRECTS}; echo 1480 >{ipv6_mtu}")
    hosts.server.run(f"echo 0 >{REDIRECTS}")

    (result,) = await measure(short_plan(tunnels="vxlan", settings={"link_mtu": 1400}), hosts.testbed)

    assert result.status == "ok"
    assert hosts.router.run(f"cat {REDIRECTS} {ipv6_mtu}").split() == ["1", "1480"]
    assert hosts.server.run(f"cat {REDIRECTS}").split() == ["0"]


async def by_the_engine(router):
    (result,) = await measure(short_plan(topology="loopback"), Testbed(router=router.login()))
    assert result.status == "ok"


async def by_the_script(router):
    (router.folder / "bench.sh").write_text(write_script("http://127.0.0.1:9"))
    assert "none upload" in router.run(
        "sh /run/host/bench.sh --tunnels none --seconds 1 --repeats 1 --offline"
    )


@pytest.mark.parametrize("measure_loopback", [by_the_engine, by_the_script])
async def test_the_folder_of_namespaces_is_left_as_it_was_found(hosts, measure_loopback):
    look = "grep /netns /proc/mounts; find /run/netns 2>&1; true"
    for owners_step in ("rmdir /run/netns", "ip netns add owners"):
        hosts.router.run(f"grep -q /run/netns /proc/mounts && umount /run/netns; {owners_step}")
        before = hosts.router.run(f"set +e; {look}")

        await measure_loopback(hosts.router)

        assert hosts.router.run(f"set +e; {look}") == before
