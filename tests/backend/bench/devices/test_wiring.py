from ipaddress import IPv4Network

import pytest

from backend.bench.devices.facts import Facts
from backend.bench.devices.wiring import possible_wirings
from backend.bench.errors import UserError


def host(*addresses):
    ports = [{"name": f"eth{n}", "up": True, "addresses": [each]} for n, each in enumerate(addresses)]
    return Facts(model={"name": "Host"}, firmware={"distribution": "Linux"}, interfaces=ports)


ROUTER = host("127.0.0.1/8", "198.18.1.1/24", "198.18.2.1/24", "198.18.17.1/24")


def subnets(facts, *chosen):
    return [
        [str(hop.subnet) for hop in each] for each in possible_wirings(facts, [*map(IPv4Network, chosen)])
    ]


def test_a_server_that_is_also_on_the_lan_is_tested_on_the_other_subnet():
    server = host("127.0.0.1/8", "198.18.1.3/24", "198.18.2.2/24", "198.18.17.1/24")
    facts = {"router": ROUTER, "server": server}
    assert subnets(facts) == [["198.18.1.0/24"], ["198.18.2.0/24"]]
    assert subnets(facts, "198.18.2.0/24") == [["198.18.2.0/24"]]
    assert subnets(facts | {"client": host("198.18.1.2/24")}) == [["198.18.1.0/24", "198.18.2.0/24"]]


@pytest.mark.parametrize(
    ("server", "chosen", "message"),
    [
        ("198.18.9.2/24", [], "share no subnet.*the server has 198.18.9.2/24 on eth0"),
        ("198.18.1.3/24", [], "would not pass through the router"),
        ("198.18.2.2/24", ["198.18.5.0/24"], "No wiring uses 198.18.5.0/24"),
    ],
)
def test_hosts_that_make_no_testbed_are_explained(server, chosen, message):
    with pytest.raises(UserError, match=message):
        subnets({"router": ROUTER, "server": host(server), "client": host("198.18.1.2/24")}, *chosen)
