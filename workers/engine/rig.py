"""A testbed's devices, held for one run, and the paths that are set up across them."""

import asyncio
import random
import re
from collections.abc import AsyncIterator, Awaitable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import TypeVar

import asyncssh

from backend.bench.errors import Unsupported
from backend.bench.facts import Facts
from backend.bench.needs import IP, PING, Module, Need, explain_missing, is_met
from backend.bench.paths import Path, free_blocks
from backend.bench.plans import Case
from backend.bench.steps import Daemon, Step, command
from backend.bench.testbeds import Place, Testbed
from workers.engine import shell
from workers.engine.device import WAIT_S, Device
from workers.engine.errors import StepFailed
from workers.engine.lease import Holder, held, to_the_end
from workers.engine.observer import Observer
from workers.engine.ssh import Connection

T = TypeVar("T")


async def together(work: Iterable[Awaitable[T]]) -> list[T]:
    """Like gather, but nothing is left running when one fails or the caller is cancelled."""
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            if not task.cancelling():
                task.cancel()
        await to_the_end(_ended(tasks))


async def _ended(tasks: list[asyncio.Task[T]]) -> None:
    await asyncio.gather(*tasks, return_exceptions=True)


def name_of(place: Place, testbed: Testbed) -> str:
    name = testbed.places[place].name
    return f"the {place} ({name})" if name else f"the {place}"


class Rig:
    def __init__(self, testbed: Testbed, devices: dict[Place, Device]) -> None:
        self.testbed = testbed
        self.devices = devices
        self.facts: dict[Place, Facts] = {place: device.facts for place, device in devices.items()}
        self._chance = random.SystemRandom()
        self._blocks = free_blocks(self.facts, self._chance)

    def plan_path(self, case: Case) -> Path:
        """Changes nothing. Raises UserError if the testbed is not as it is described."""
        return Path(self.testbed, self.facts, case, next(self._blocks), self._chance)

    def require(self, path: Path, tools: Iterable[Need] = ()) -> None:
        """Raise Unsupported, naming all that is missing. `tools` are for the two ends of the traffic."""
        explanations = []
        for place in path.places:
            needs: list[Need] = [
                IP,
                *(path.tunnel.needs_on(place, path.options) if place != "client" else ()),
            ]
            needs += [PING] if place == path.source_place else []
            needs += tools if place in (path.source_place, "server") else ()
            missing = [need for need in needs if not is_met(need, self.facts[place])]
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

    async def set_up(self, path: Path) -> None:
        """Return once a ping has crossed the path."""
        steps = path.steps()
        await together(self.devices[place].watch_for(path.markers) for place in path.places)
        try:
            for step in steps:
                await self.devices[step.place].apply(step)
            await self._wait_for_ping(path)
            await self._question(path)
        except StepFailed as error:
            raise StepFailed(" ".join([str(error), *await self._last_words(steps)])) from None

    async def _wait_for_ping(self, path: Path) -> None:
        ping = shell.line(command("ping -c 1 -W 1 -I {} {}", path.source, path.destination))
        output = await self.devices[path.source_place].run(f"await {WAIT_S} {ping}", shown=ping)
        if output.status:
            through = f"through {path.tunnel.title}" if path.is_tunnelled else "without a tunnel"
            unopened = [place for place in path.places if self.facts[place].firewall == "other"]
            cure = (
                f"The {' and the '.join(unopened)} may be filtering it: only fw4 and iptables are opened for a test."
                if unopened
                else "Check the testbed to find the hop that fails."
            )
            raise StepFailed(
                f"No ping got from the {path.source_place} to the server {through} in {WAIT_S} s. {cure}"
            )

    async def _question(self, path: Path) -> None:
        for evidence in path.tunnel.evidence(path.link, path.options):
            answer = await self.devices[evidence.place].run(shell.line(evidence.ask))
            if not re.search(evidence.pattern, answer.stdout):
                raise StepFailed(
                    f"On the {evidence.place}, the tunnel did not confirm that {evidence.claim}."
                )

    async def _last_words(self, steps: list[Step]) -> list[str]:
        """Log what each daemon printed, and return the lines that sound like the cause."""
        causes = []
        for daemon in (step for step in steps if isinstance(step, Daemon)):
            with suppress(StepFailed):
                output = await self.devices[daemon.place].run(
                    shell.line(command("tail -n 30 {}.out", daemon.name))
                )
                errors = [
                    each for each in output.text.splitlines() if re.search(r"(?i)error|cannot|fail", each)
                ]
                causes += [f"On the {daemon.place}, {daemon.name} said: {each[:200]}" for each in errors[:1]]
        return causes


@asynccontextmanager
async def held_rig(
    testbed: Testbed, key: asyncssh.SSHKey, observer: Observer, holder: Holder
) -> AsyncIterator[Rig]:
    stacks = {place: AsyncExitStack() for place in testbed.places}
    connections = {
        place: Connection(access, key, name_of(place, testbed)) for place, access in testbed.places.items()
    }

    async def give_back() -> None:
        await together(stack.aclose() for stack in stacks.values())
        await together(connection.close() for connection in connections.values())

    try:
        # Every host key is checked before anything is changed anywhere.
        await together(connection.client() for connection in connections.values())
        devices = await together(
            stack.enter_async_context(held(connections[place], place, observer, holder))
            for place, stack in stacks.items()
        )
        yield Rig(testbed, dict(zip(stacks, devices, strict=True)))
    finally:
        await to_the_end(give_back())
