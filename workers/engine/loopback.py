"""Turns one router into a whole testbed: two of its network namespaces, joined by a veth pair."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from ipaddress import IPv4Address

import asyncssh

from backend.bench.devices.testbeds import Access, Router, Server, Testbed
from backend.bench.errors import Unsupported
from backend.bench.needs import IPROUTE2, VETH
from backend.bench.steps import Change, Step, Wait, command
from workers.engine.lease import Holder
from workers.engine.observer import Observer
from workers.engine.rig import Rig, held_rig

# Nothing outside the two namespaces can see these.
NEAR_ADDRESS = IPv4Address("198.18.0.1")
FAR_ADDRESS = IPv4Address("198.18.0.2")


@asynccontextmanager
async def loopback_rig(
    rig: Rig, key: asyncssh.SSHKey, observer: Observer, holder: Holder
) -> AsyncIterator[Rig]:
    """Its router and its server are the namespaces. May raise Unsupported or StepFailed."""
    router = rig.testbed.router
    if router.namespace:
        raise Unsupported("The router is itself a network namespace, so it cannot hold two more.")
    rig.require_needs({"router": [IPROUTE2, VETH]})
    name = f"tb{secrets.token_hex(4)}"
    near, far = f"{name}-near", f"{name}-far"
    login = router.model_dump(include=set(Access.model_fields) - {"namespace"})
    testbed = Testbed(
        name=rig.testbed.name,
        router=Router(**login, namespace=near, wan_address=NEAR_ADDRESS),
        server=Server(**login, namespace=far, test_address=FAR_ADDRESS),
    )
    async with rig.changes_undone():
        for step in _wiring({near: NEAR_ADDRESS, far: FAR_ADDRESS}):
            await rig.devices["router"].apply(step)
        async with held_rig(testbed, key, observer, holder, inside=rig.devices["router"]) as inner:
            rig.held = inner.held = [*rig.held, *inner.held]
            yield inner


def _wiring(addresses: dict[str, IPv4Address]) -> list[Step]:
    steps: list[Step] = [Change("router", ("note_namespace_folder",), ("restore_namespace_folder",))]
    steps += [
        Change(
            "router",
            command("ip netns add {}", name),
            undo=command("remove_namespace {}", name),
            must_undo=True,
            unsupported="The router cannot make network namespaces, which builds for small flash leave out.",
        )
        for name in addresses
    ]
    join = command("ip link add name veth0 netns {} type veth peer name veth0 netns {}", *addresses)
    steps.append(Change("router", join, module=VETH))
    for name, address in addresses.items():
        configure = f"ip link set lo up && ip address add {address}/30 dev veth0 && ip link set veth0 up"
        steps.append(Change("router", (*command("ip netns exec {} sh -c", name), configure)))
    is_up = "ip netns exec {} grep -qx up /sys/class/net/veth0/operstate"
    return steps + [Wait("router", command(is_up, name), "the veth pair") for name in addresses]
