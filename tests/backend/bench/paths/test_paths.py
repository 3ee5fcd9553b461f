import random
from ipaddress import IPv4Network
from itertools import islice

import pytest

from backend.bench.devices.facts import Facts
from backend.bench.devices.testbeds import Testbed
from backend.bench.errors import UserError
from backend.bench.measure.generators import cannot_send
from backend.bench.paths import Path, free_blocks
from backend.bench.paths.addresses import OWN_ADDRESSES
from backend.bench.plans import Plan
from backend.bench.steps import Change
from backend.bench.tunnels import tunnels

TESTBED = Testbed(
    router={"address": "127.0.0.1", "wan_address": "198.18.2.1", "lan_address": "198.18.1.1"},
    server={"address": "127.0.0.2", "test_address": "198.18.2.2"},
    client={"address": "127.0.0.3", "test_address": "198.18.1.2"},
)


def facts(*addresses, **more):
    interfaces = [
        {"name": f"eth{index}", "up": True, "addresses": [each]} for index, each in enumerate(addresses)
    ]
    basics = {"model": {"name": "Test"}, "firmware": {"distribution": "Test"}, "tools": {"openvpn": "2.6.0"}}
    return Facts(**basics, interfaces=interfaces, firewall="fw4", **more)


FACTS = {
    "router": facts("198.18.1.1/24", "198.18.2.1/24"),
    "server": facts("198.18.2.2/24"),
    "client": facts("198.18.1.2/24", routing_tables=[100]),
}


@pytest.mark.parametrize("tunnel", tunnels())
def test_routes_are_added_only_for_the_runs_own_addresses(tunnel):
    """So that no route which SSH uses can change."""
    case = Plan(name="test", tunnels=tunnel).cases[0]
    steps = Path(TESTBED, FACTS, case, IPv4Network("198.19.0.0/29"), random.Random(1)).steps()

    routes = [step for step in steps if isinstance(step, Change) and step.do[:2] == ("ip", "route")]
    assert len(routes) == 3
    for route in routes:
        assert route.do[-2:] == ("table", "101") or IPv4Network(route.do[3]).subnet_of(OWN_ADDRESSES)
        assert route.undo == ("ip", "route", "del", *route.do[3:])


def test_addresses_in_use_are_avoided():
    busy = {"server": facts("198.19.200.1/24", routed_networks=["198.19.0.0/17"])}

    blocks = list(islice(free_blocks(busy, random.Random(1)), 4095))

    assert len(set(blocks)) == 4095
    assert min(blocks) == IPv4Network("198.19.128.0/29")
    assert IPv4Network("198.19.200.0/29") not in blocks


def test_no_free_address_is_an_error():
    full = {"server": facts(routed_networks=["198.19.0.0/17", "198.19.128.0/17"])}

    with pytest.raises(UserError, match="use all of"):
        next(free_blocks(full, random.Random(1)))


def test_the_runs_ports_are_never_those_of_ssh():
    class First(random.Random):
        def choice(self, options):
            return options[0]

    testbed = TESTBED.model_copy(update={"router": TESTBED.router.model_copy(update={"port": 20002})})
    case = Plan(name="test", tunnels="none").cases[0]

    path = Path(testbed, FACTS, case, IPv4Network("198.19.0.0/29"), First())

    assert (path.link.port, path.traffic_ports) == (20004, (20006, 20007))


def test_iperf2_with_nat_is_refused_for_both_of_two_directions_at_once():
    old = {place: each.model_copy(update={"tools": {"iperf2": "2.0.5"}}) for place, each in FACTS.items()}
    traffic = {"kind": "tcp", "direction": ["upload", "simultaneous"]}
    cases = Plan(name="test", tunnels="none", traffic=traffic, settings={"nat": True}).cases
    path = Path(TESTBED, old, cases[0], IPv4Network("198.19.0.0/29"), random.Random(1))

    assert [bool(cannot_send(case.traffic, path)) for case in cases] == [False, True, True]
