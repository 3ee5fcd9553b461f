"""Finds and signals processes. A pid is reused, so a process is named by its pid and its start time."""

import os
import signal
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

POLL_S = 0.05


@dataclass(frozen=True, order=True)
class Process:
    pid: int
    start_ticks: int

    def is_running(self) -> bool:
        status = read_status(self.pid)
        return status is not None and status.process == self

    def send(self, signal_number: int) -> None:
        if self.is_running():
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal_number)


@dataclass(frozen=True)
class Status:
    process: Process
    name: str
    parent: int
    session: int


def read_status(pid: int) -> Status | None:
    """None for a process that has ended, even if nobody has collected its exit status yet."""
    try:
        line = Path(f"/proc/{pid}/stat").read_text(errors="replace")
    except OSError:
        return None
    # The name may itself hold spaces and brackets.
    head, _, tail = line.rpartition(")")
    fields = tail.split()
    if not fields or fields[0] in "ZX":
        return None
    return Status(Process(pid, int(fields[19])), head.partition("(")[2], int(fields[1]), int(fields[3]))


def all_statuses() -> list[Status]:
    pids = (int(entry.name) for entry in Path("/proc").iterdir() if entry.name.isdigit())
    return [status for pid in pids if (status := read_status(pid))]


def boot_id() -> str:
    """Start times count from boot, so they identify a process only beside this."""
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def family(known: set[Process], statuses: list[Status]) -> set[Process]:
    """Those of `known` that still run, and all that they started.

    `known` must descend from a process that was given a session of its own. Whoever shares a session with
    one of them is then a descendant too, which finds the orphans that the parent links have lost.
    """
    members = {status for status in statuses if status.process in known}
    while True:
        pids = {member.process.pid for member in members}
        sessions = {member.session for member in members}
        grown = members | {s for s in statuses if s.parent in pids or s.session in sessions}
        if grown == members:
            return {member.process for member in members}
        members = grown


def wait_until_ended(processes: Iterable[Process], deadline: float) -> None:
    for process in processes:
        while process.is_running() and time.monotonic() < deadline:
            time.sleep(POLL_S)


def kill_family(known: set[Process]) -> None:
    survivors = family(known, all_statuses())
    for process in survivors:
        process.send(signal.SIGKILL)
    wait_until_ended(survivors, time.monotonic() + 5)
