import pytest

from tests.support.engine import Recorder, ssh_key
from workers.engine.check import check_testbed
from workers.engine.lease import Holder

pytestmark = pytest.mark.slow


async def failures(testbed):
    findings = await check_testbed(testbed, ssh_key(), Recorder(), Holder())
    return {each.subject: each.detail for each in findings if each.outcome == "failed"}


async def test_a_sound_testbed_passes_and_is_left_as_it_was(hosts):
    before = hosts.state()

    findings = await check_testbed(hosts.testbed, ssh_key(), Recorder(), Holder())

    outcomes = {each.subject: each.outcome for each in findings}
    assert "failed" not in outcomes.values()
    assert outcomes["From the client through the router to the server, with iperf"] == "ok"
    assert outcomes["OpenVPN"] == "ok"
    assert hosts.state() == before


@pytest.mark.parametrize(
    ("place", "fault", "subject", "cause"),
    [
        ("client", "kill $(cat /run/ssh.pid)", "SSH to the client", "refused"),
        (
            "server",
            "ip address flush dev eth0",
            "The server's address 198.18.2.2",
            "does not have the test address",
        ),
        ("router", "ip address flush dev eth1", "The router's address 198.18.2.1", "sudo dnsmasq"),
        ("client", "ip link set eth0 down", "The client's address 198.18.1.2", "has no link"),
        (
            "router",
            "nft insert rule inet fw4 input iifname br-lan drop",
            "From the client to the router",
            "not answer",
        ),
        (
            "server",
            "ip route add blackhole 198.18.2.1",
            "From the router to the server",
            "no answer comes back",
        ),
        (
            "router",
            "ip route add 198.18.2.2 dev eth2",
            "From the router to the server",
            "leaves by eth2, not eth1",
        ),
        (
            "router",
            "echo 0 >/proc/sys/net/ipv4/ip_forward",
            "From the client through the router to the server, with iperf",
            "does not forward",
        ),
    ],
)
async def test_the_failing_hop_is_named(hosts, place, fault, subject, cause):
    getattr(hosts, place).run(fault)

    assert cause in (await failures(hosts.testbed))[subject]


async def test_another_machine_with_the_routers_address_is_noticed(hosts):
    hosts.client.run("ip address flush dev eth0")
    hosts.join(hosts.client, "wrong", "198.18.1.2", hosts.server, "wrong", "198.18.1.1")

    assert (
        "another machine has that address" in (await failures(hosts.testbed))["From the client to the router"]
    )
