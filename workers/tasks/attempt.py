"""Runs the engine under a claim: renews it, stores the log, and stops the engine when it must."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Generic, ParamSpec, TypeVar

from asyncssh import SSHKey
from django.conf import settings
from django.db import InterfaceError, InternalError, OperationalError, connections, transaction
from psycopg.errors import IdleInTransactionSessionTimeout
from structlog.contextvars import bind_contextvars, get_contextvars

from backend.bench.devices.facts import Facts
from backend.bench.devices.testbeds import Place, PlaceOrDevice
from backend.bench.errors import UserError
from backend.bench.measure.progress import LogEntry
from backend.inventory.models import Device, Testbed, Work
from backend.inventory.services.keys import lab_identity, lab_private_key
from backend.jobs import leases
from backend.jobs.leases import Claim, ClaimLost, WorkT, end_work
from workers.engine.lease import Holder
from workers.engine.observer import Observer
from workers.tasks import shutdown

MAX_LINES = 50_000
MAX_CHARACTERS = 10_000_000
RENEW_INTERVAL_S = 1
WATCH_INTERVAL_S = 0.1
RECONNECT_INTERVAL_S = 0.5
UNEXPECTED = (
    "This stopped because of a fault in tunnelbench. An operator can find the details in the log of the "
    "jobs worker."
)
_LOGGED_AS = {Work.State.FINISHED: "done", Work.State.QUEUED: "interrupted"}

P = ParamSpec("P")
T = TypeVar("T")
logger = logging.getLogger(__name__)


class LogBuffer:
    """Gathers entries between writes, and keeps one job's log from filling the database."""

    def __init__(self, lines: int = 0, characters: int = 0) -> None:
        """The arguments say how much is stored already."""
        self._lines = lines
        self._characters = characters
        self._pending: list[LogEntry] = []

    def add(self, entry: LogEntry) -> None:
        if self._is_full():
            return
        self._pending.append(entry)
        self._lines += 1
        self._characters += len(entry.text) + len(entry.output)
        if self._is_full():
            self._pending.append(LogEntry(kind="note", text="The log is full. The work goes on without it."))

    def take(self) -> list[LogEntry]:
        entries, self._pending = self._pending, []
        return entries

    def _is_full(self) -> bool:
        return self._lines >= MAX_LINES or self._characters >= MAX_CHARACTERS


@dataclass(frozen=True)
class Outcome:
    state: Work.State
    """QUEUED if it was interrupted."""
    message: str = ""


class Attempt(Observer, Generic[WorkT]):
    """One run of a claimed job or errand. A subclass gives `perform`, and may add to `end`."""

    key: SSHKey
    holder: Holder
    error: Exception | None = None
    """What `perform` raised, for `end`."""

    def __init__(self, claim: Claim[WorkT]) -> None:
        self.claim: Claim[WorkT] = claim
        self.dirty: dict[int, str] = {}  # from a device's id to the reason
        self.is_flashing = False
        self._devices = _devices_of(claim.work.subject)
        self._log = LogBuffer(*leases.log_size(claim.work))
        # One thread keeps writes in order, and keeps the ORM away from the event loop.
        self._database = ThreadPoolExecutor(1, initializer=partial(bind_contextvars, **get_contextvars()))
        self._held_until = time.monotonic() + settings.LEASE_S
        self._cancel_requested = False
        self._renewal_broke = False

    def log(self, entry: LogEntry) -> None:
        self._log.add(entry)

    def left_dirty(self, place: PlaceOrDevice, reason: str) -> None:
        self.dirty[self._devices[place].pk] = reason

    async def identified(self, facts: Mapping[Place, Facts]) -> None:
        for place in facts:
            await self.save_facts(self._devices[place], facts[place])

    async def save_facts(self, device: Device, facts: Facts) -> None:
        await self.store(leases.save_facts, self.claim, device, facts)

    async def store(self, action: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Use the database. A write that was asked for happens, even if the caller is then cancelled."""
        done = self._database.submit(self._persevere, partial(action, *args, **kwargs))
        return await asyncio.shield(asyncio.wrap_future(done))

    async def perform(self) -> None:
        raise NotImplementedError

    def end(self, work: WorkT, outcome: Outcome) -> None:
        """Gets the locked row."""
        end_work(work, outcome.state, outcome.message, self.dirty)

    def run(self) -> None:
        """Raises ClaimLost if it is too late to write the ending."""

        def finish(outcome: Outcome, entries: list[LogEntry]) -> None:
            with transaction.atomic():
                leases.save_log(self.claim, entries)
                with self.claim.fenced() as row:
                    self.end(row, outcome)

        connections.close_all()  # this thread's would lie idle for hours, and PostgreSQL allows few
        with self._database:
            try:
                outcome = asyncio.run(self._supervise())
                self._database.submit(self._persevere, partial(finish, outcome, self._log.take())).result()
                word = _LOGGED_AS.get(outcome.state, outcome.state)
                logger.info("%s: attempt %d ends: %s", self.claim.work, self.claim.work.attempt, word)
            finally:
                self._database.submit(connections.close_all)

    async def _start(self) -> None:
        self.key, owner = await self.store(lab_private_key), await self.store(lab_identity)
        self.holder = Holder(owner=owner, sequence=self.claim.sequence, grace_s=settings.UNDO_GRACE_S)
        try:
            await self.perform()
        except Exception as error:
            self.error = error
            raise

    async def _supervise(self) -> Outcome:
        engine = asyncio.create_task(self._start())
        renewing = asyncio.create_task(self._keep_renewing())
        stop = None
        while not engine.done():
            await asyncio.wait([engine], timeout=WATCH_INTERVAL_S)
            # Only once: a second cancellation would cut the engine's cleaning short.
            if stop is None and not engine.done() and (stop := self._reason_to_stop(renewing)):
                engine.cancel()
        renewing.cancel()
        try:
            engine.result()
        except (asyncio.CancelledError, ClaimLost):
            return stop or Outcome(Work.State.QUEUED)
        except UserError as error:
            return stop or Outcome(Work.State.FAILED, LogEntry(kind="error", text=str(error)).text)
        except Exception:
            logger.exception("%s: unexpected error", self.claim.work)
            # The engine's own cleaning may be what broke.
            if self.claim.work.changes_devices:
                self.dirty |= {device.pk: UNEXPECTED for device in self._devices.values()}
            return Outcome(Work.State.FAILED, UNEXPECTED)
        return Outcome(Work.State.FINISHED)

    def _reason_to_stop(self, renewing: asyncio.Task[None]) -> Outcome | None:
        # A stopping worker does not wait for a flash, since the next one settles it.
        if self._cancel_requested and not self.is_flashing:
            return Outcome(Work.State.CANCELLED)
        if self._renewal_broke:
            # Handed back, the work would meet the same fault again, and load its devices without end.
            return Outcome(Work.State.FAILED, UNEXPECTED)
        if shutdown.is_requested() or renewing.done() or time.monotonic() > self._held_until:
            return Outcome(Work.State.QUEUED)
        return None

    async def _keep_renewing(self) -> None:
        """Goes on while the engine cleans up, which can take longer than a lease."""
        try:
            while True:
                await self.store(self._renew)
                if entries := self._log.take():
                    await self.store(leases.save_log, self.claim, entries)
                await asyncio.sleep(RENEW_INTERVAL_S)
        except ClaimLost:
            return
        except Exception:
            logger.exception("%s: the lease could not be renewed", self.claim.work)
            self._renewal_broke = True

    def _renew(self) -> None:
        asked_at = time.monotonic()
        self._cancel_requested = self.claim.renew()
        self._held_until = asked_at + settings.LEASE_S

    def _persevere(self, action: Callable[[], T]) -> T:
        """Outlast a restart of the database, for as long as the lease does."""
        while True:
            try:
                return action()
            except (OperationalError, InterfaceError, InternalError) as error:
                # That is how PostgreSQL hangs up on a worker that froze inside a transaction.
                was_frozen = isinstance(error.__cause__, IdleInTransactionSessionTimeout)
                if isinstance(error, InternalError) and not was_frozen:
                    raise
                logger.warning("%s: the database failed: %s", self.claim.work, error)
                connections.close_all()
                if time.monotonic() > self._held_until:
                    raise ClaimLost from error
                time.sleep(RECONNECT_INTERVAL_S)


def _devices_of(subject: Device | Testbed) -> dict[PlaceOrDevice, Device]:
    if isinstance(subject, Device):
        return {"device": subject}
    # To the engine, a router that it flashes or installs on is a device by itself.
    return dict([*subject.places.items(), ("device", subject.router)])
