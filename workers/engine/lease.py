"""Takes a device, keeps its undo timer from firing, and gives it back as it was."""

import asyncio
import re
import secrets
import time
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import TypeVar

import asyncssh

from backend.bench.devices.facts import Facts
from backend.bench.devices.inspection import TMP_NEEDED_KIB
from backend.bench.devices.testbeds import Access, PlaceOrDevice
from backend.bench.errors import UserError
from backend.bench.measure.progress import LogEntry
from workers.engine import shell
from workers.engine.device import STEP_TIMEOUT_S, Device, LeaseLost, tmp_full
from workers.engine.errors import DeviceError, FlashInProgress, Unreachable
from workers.engine.observer import Observer
from workers.engine.probe import probe
from workers.engine.ssh.connection import Connection

T = TypeVar("T")
# Short, because the device's own timer does the same work if we cannot get through.
RELEASE_RECONNECT_S = 10


@dataclass(frozen=True)
class Holder:
    """Who takes a device. A higher sequence of the same owner takes over from a lower one; all others wait."""

    owner: str = field(default_factory=lambda: secrets.token_hex(8))
    sequence: int = 0
    grace_s: int = 90
    """How long after the worker's last word, or after a trial's end, a device undoes everything itself."""

    def __post_init__(self) -> None:
        if not self.owner.isalnum():
            raise ValueError("the owner becomes part of a token, so it must be letters and digits")


@asynccontextmanager
async def held(
    connection: Connection,
    place: PlaceOrDevice,
    observer: Observer,
    holder: Holder,
    *,
    probes_needs: bool = True,
) -> AsyncIterator[Device]:
    """However the block ends, its changes are undone, or the observer hears that they may not be."""
    taking = asyncio.ensure_future(_take(connection, place, observer, holder))
    try:
        device = await asyncio.shield(taking)
    except asyncio.CancelledError:
        with suppress(UserError):
            await to_the_end(_release_once_taken(taking, observer))
        raise
    renewing = asyncio.create_task(_keep_renewing(device))
    try:
        # Only now, so that the facts hold nothing that an earlier run left.
        device.facts = await probe(connection, with_needs=probes_needs)
        yield device
    finally:
        renewing.cancel()
        if not device.is_left_alone:
            await to_the_end(_release(device, observer))


@asynccontextmanager
async def held_alone(
    access: Access, key: asyncssh.SSHKey, observer: Observer, holder: Holder
) -> AsyncIterator[Device]:
    """For work on one device, outside any testbed."""
    async with Connection(access, key) as connection, held(connection, "device", observer, holder) as device:
        yield device


async def clean(access: Access, key: asyncssh.SSHKey, observer: Observer, holder: Holder) -> Facts:
    """Undo what an earlier run left, and probe. Raises DeviceError if something stays."""
    async with held_alone(access, key, observer, holder) as device:
        return device.facts


async def to_the_end(work: Awaitable[T]) -> T:
    """Finish `work`, which must have its own deadline, even if this task is cancelled meanwhile."""
    task = asyncio.ensure_future(work)
    cancelled = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
    result = task.result()
    if cancelled:
        raise cancelled
    return result


async def _take(connection: Connection, place: PlaceOrDevice, observer: Observer, holder: Holder) -> Device:
    token = f"{holder.owner}-{holder.sequence}-{secrets.token_hex(8)}"
    library = shell.script("library")
    values = shell.assign(
        owner=holder.owner,
        sequence=holder.sequence,
        token=token,
        grace_s=holder.grace_s,
        needed_kib=TMP_NEEDED_KIB,
        library=library,
    )
    name = connection.name
    script = f'{values}eval "$library"\n{shell.script("acquire")}'
    await connection.client()
    try:
        output = await connection.run_repeatable(script, STEP_TIMEOUT_S)
    except (TimeoutError, Unreachable) as error:
        observer.left_dirty(place, f"{name} did not answer when the run took it, and may hold its files.")
        if isinstance(error, Unreachable):
            raise
        raise DeviceError(f"{name} took the login but then hung. Check its load, or reboot it.") from None
    *before, last = output.stdout.strip().splitlines() or [""]
    outcome, _, detail = last.partition(" ")
    if outcome == "acquired" and re.fullmatch(r"/tmp/tunnelbench-[0-9]{1,10}", detail):
        observer.note(f"Took {name} and started its undo timer.", place)
        return Device(connection, place, observer.log, folder=detail, token=token, grace_s=holder.grace_s)
    if outcome == "full" and re.fullmatch(r"[0-9]{1,15}", detail):
        raise tmp_full(name, int(detail))
    if outcome == "flashing":
        raise FlashInProgress(
            f"{name} is being flashed, and was left alone. Do not cut its power. If it has not rebooted "
            "by itself 15 minutes after the flash began, reboot it."
        )
    if outcome == "dirty":
        reason = _explain_leftovers(name, "\n".join(before))
        observer.left_dirty(place, reason)
        raise DeviceError(reason)
    explanations = {
        "busy": f"{name} is in use by another tunnelbench run, or takes two places in this testbed. If that run "
        f"has died, the device frees itself within {detail[:10]} s.",
        "foreign": f"On {name}, {detail[:60]} belongs to another user. Delete it.",
    }
    unknown = f"Cannot work in /tmp on {name}: {output.text[-300:]}. It must be writable."
    raise DeviceError(explanations.get(outcome, unknown))


async def _keep_renewing(device: Device) -> None:
    """Silent during a trial, which has put the timer off beyond its own end."""
    while True:
        await asyncio.sleep(max(device.held_until - device.grace_s / 2 - time.monotonic(), 0.5))
        if not device.is_left_alone and device.held_until - time.monotonic() <= device.grace_s / 2:
            # The run's next step meets the same fault, and reports it.
            with suppress(UserError, TimeoutError):
                await device.send(":", STEP_TIMEOUT_S)


async def _release_once_taken(taking: asyncio.Future[Device], observer: Observer) -> None:
    await _release(await taking, observer)


async def _release(device: Device, observer: Observer) -> None:
    name = device.name
    try:
        # Subshell and trap: the clean-up goes on if the connection drops.
        script = "(trap '' HUP PIPE; give_back)"
        output = await device.send(script, STEP_TIMEOUT_S, reconnect_s=RELEASE_RECONNECT_S)
        reason = _explain_leftovers(name, output.text) if output.status else None
    except LeaseLost:
        reason = f"{name} was no longer held by this run at its end, so the run could not check it."
    except (UserError, TimeoutError) as error:
        reason = f"{name} could not be cleaned. Its own timer will undo the changes. {error}".strip()
    if reason:
        observer.log(LogEntry(place=device.place, kind="error", text=reason))
        observer.left_dirty(device.place, reason)
    else:
        device.note(f"Gave {name} back, with nothing left on it.")


def _explain_leftovers(name: str, leftovers: str) -> str:
    if "do-not-reboot" in leftovers:
        return f"Packages are still being installed on {name}. Wait for that to end, and do not reboot it."
    return f"A run left something on {name} that cannot be undone. Remove it, or reboot the device:\n{leftovers[:1000]}"
