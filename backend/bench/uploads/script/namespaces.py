"""The script's two namespaces, as the path that the engine would make of them."""

import random
from ipaddress import IPv4Interface, IPv4Network

from backend.bench.devices.facts import Facts, Interface
from backend.bench.devices.testbeds import Place, Testbed
from backend.bench.paths import Path
from backend.bench.plans import Case, Plan

PORT = "veth0"
# Nothing outside the two namespaces can see these.
ADDRESSES: dict[Place, IPv4Interface] = {
    "router": IPv4Interface("198.18.0.1/30"),
    "server": IPv4Interface("198.18.0.2/30"),
}
_INNER = IPv4Network("198.19.0.0/29")


def loopback_plan(tunnel: str, options: object = None) -> Plan:
    """May raise ValidationError."""
    return Plan.model_validate(
        {
            "name": "script",
            "topology": "loopback",
            "tunnels": {"tunnel": tunnel, "options": options or {}},
            "traffic": {"kind": "tcp", "direction": "upload"},
            "repeats": 1,
        }
    )


def loopback_path(case: Case, device: Facts) -> Path:
    testbed = Testbed.model_validate(
        {
            "router": {"address": "router.invalid", "wan_address": ADDRESSES["router"].ip},
            "server": {"address": "server.invalid", "test_address": ADDRESSES["server"].ip},
        }
    )
    facts = {
        place: device.model_copy(
            update={"interfaces": [Interface(name=PORT, up=True, mtu=1500, addresses=[address])]}
        )
        for place, address in ADDRESSES.items()
    }
    return Path(testbed, facts, case, _INNER, random.Random(0))
