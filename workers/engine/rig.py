"""A testbed's devices, held for one run, and the paths that are set up across them."""

import asyncio
import random
import secrets
from collections.abc import AsyncIterator, Awaitable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from ipaddress import IPv4Address
from typing import TypeVar

import asyncssh

from backend.bench.devices.facts import Facts
from backend.bench.devices.testbeds import Access, Jump, Place, Router, Server, Testbed
from backend.bench.errors import Unsupported, UserError
from backend.bench.measure.generators import cannot_send
from backend.bench.measure.requirements import needs_of
from backend.bench.messages import harmless
from backend.bench.needs import IPROUTE2, VETH, Module, Need, explain_missing, is_met
from backend.bench.paths import Path, free_blocks
from backend.bench.plans import Case
from backend.bench.steps import Change, Step, Wait, command
from backend.bench.uploads.redaction import without_access
from workers.engine.device import Device
from workers.engine.errors import StepFailed
from workers.engine.lease import Holder, held, to_the_end
from workers.engine.observer import Observer
from workers.engine.ssh.connection import Connection

T = TypeVar("T")
# Nothing outside a loopback rig's two namespaces can see these.
NEAR_ADDRESS = IPv4Address("198.18.0.1")
FAR_ADDRESS = IPv4Address("198.18.0.2")


async def together(work: Iterable[Awaitable[T]]) -> list[T]:
    """Like gather, but nothing is left running when one fails or the caller is cancelled."""
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            if not task.cancelling():
                task.cancel()
        await to_the_end(asyncio.gather(*tasks, return_exceptions=True))


def name_of(place: Place, testbed: Testbed) -> str:
    name = testbed.places[place].name
    return f"the {place} ({name})" if name else f"the {place}"


class Rig:
    def __init__(self, testbed: Testbed, devices: dict[Place, Device], observer: Observer) -> None:
        self.testbed = testbed
        self.devices = devices
        self.held = list(devices.values())
        """Every device of the run, also those of another rig on the same hardware."""
        self.facts: dict[Place, Facts] = {place: device.facts for place, device in devices.items()}
        self.note = observer.note
        self._chance = random.SystemRandom()
        self._blocks = free_blocks(self.facts, self._chance)

    def public(self, error: UserError) -> str:
        """Its message, fit for a result."""
        accesses = self.testbed.places.values()
        logins: list[Access | Jump] = [*accesses, *(each.jump for each in accesses if each.jump)]
        names = [name for login in logins for name in (login.address, login.user, login.namespace) if name]
        return harmless(without_access(str(error), names, self.facts))

    def plan_path(self, case: Case) -> Path:
        """Changes nothing. Raises UserError if the testbed is not as it is described."""
        return Path(self.testbed, self.facts, case, next(self._blocks), self._chance)

    def require(self, path: Path, case: Case) -> None:
        """Raise Unsupported, naming all that is missing."""
        self.require_needs(needs_of(case, self.facts))
        if case.traffic.kind != "ping" and (reason := cannot_send(case.traffic, path)):
            raise Unsupported(reason)

    def require_needs(self, needs: dict[Place, list[Need]]) -> None:
        explanations = []
        for place, wanted in needs.items():
            missing = [need for need in wanted if not is_met(need, self.facts[place])]
            # A module that was not seen may be built in, which only trying can show.
            if not all(isinstance(need, Module) for need in missing):
                explanations.append(explain_missing(missing, self.facts[place], place))
        if explanations:
            raise Unsupported(" ".join(explanations))

    @asynccontextmanager
    async def changes_undone(self) -> AsyncIterator[None]:
        """Undo what the block changes. If the whole run is ending, giving the devices back does that."""
        marks = {device: device.mark() for device in self.devices.values()}
        try:
            yield
        except (StepFailed, Unsupported):
            await together(device.unwind(mark) for device, mark in marks.items())
            raise
        await together(device.unwind(mark) for device, mark in marks.items())


@asynccontextmanager
async def held_rig(
    testbed: Testbed,
    key: asyncssh.SSHKey,
    observer: Observer,
    holder: Holder,
    *,
    inside: Device | None = None,
) -> AsyncIterator[Rig]:
    """`inside` is the router, if the testbed's places are its namespaces. Logs and messages then name it."""
    stacks = {place: AsyncExitStack() for place in testbed.places}
    connections = {
        place: Connection(access, key, inside.name if inside else name_of(place, testbed))
        for place, access in testbed.places.items()
    }
    logins = {
        place: (each.address, each.port, each.user, each.jump) for place, each in testbed.places.items()
    }
    first_on_host = {
        place: next(each for each in logins if logins[each] == logins[place]) for place in logins
    }

    async def take(place: Place) -> Device:
        name, is_first = inside.place if inside else place, not inside and first_on_host[place] == place
        return await stacks[place].enter_async_context(
            held(connections[place], name, observer, holder, probes_needs=is_first)
        )

    async def give_back() -> None:
        await together(stack.aclose() for stack in stacks.values())
        await together(connection.close() for connection in connections.values())

    try:
        # Every host key is checked before anything is changed anywhere.
        await together(connection.client() for connection in connections.values())
        devices = dict(zip(stacks, await together(map(take, stacks)), strict=True))
        for place, device in devices.items():
            host = (inside or devices[first_on_host[place]]).facts
            device.facts = device.facts.model_copy(update={"tools": host.tools, "modules": host.modules})
        yield Rig(testbed, devices, observer)
    finally:
        await to_the_end(give_back())


@asynccontextmanager
async def loopback_rig(
    rig: Rig, key: asyncssh.SSHKey, observer: Observer, holder: Holder
) -> AsyncIterator[Rig]:
    """One router as a testbed: two of its namespaces, joined by a veth pair. May raise Unsupported or StepFailed."""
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
        for step in _loopback_wiring({near: NEAR_ADDRESS, far: FAR_ADDRESS}):
            await rig.devices["router"].apply(step)
        async with held_rig(testbed, key, observer, holder, inside=rig.devices["router"]) as inner:
            rig.held = inner.held = [*rig.held, *inner.held]
            yield inner


def _loopback_wiring(addresses: dict[str, IPv4Address]) -> list[Step]:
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
