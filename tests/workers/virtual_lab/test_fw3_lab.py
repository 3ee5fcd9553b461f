"""A router from before firewall4, managed over the measured link."""

import pytest

from tests.support.lab import running_lab
from tests.workers.virtual_lab.devices import Devices
from tests.workers.virtual_lab.firewall_checks import FirewallChecks

pytestmark = pytest.mark.lab


@pytest.fixture(scope="module")
def devices(tmp_path_factory):
    with running_lab(tmp_path_factory.mktemp("lab"), firewall="fw3") as (lab, key):
        yield Devices(lab, key, ssh_over_test_link=True)


class TestFw3(FirewallChecks):
    open_wan_port = "iptables -I INPUT -p tcp --dport 5201 -j ACCEPT"


async def test_the_router_has_legacy_iptables_and_no_nft(devices):
    answer = await devices.output("router", "command -v nft; command -v fw4; iptables --version")
    assert answer.startswith("iptables")
    assert answer.endswith("(legacy)")


def test_the_testbed_jumps_through_the_server(devices):
    testbed = devices.testbed
    assert (testbed.router.address, testbed.router.jump.port) == ("198.18.2.1", testbed.server.port)
