"""The launcher's record of what it started, kept on disk so that a later start can end what a crash left."""

import json
import time
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path

from workers.ops.launcher.processes import (
    Process,
    all_statuses,
    boot_id,
    family,
    kill_family,
    wait_until_ended,
)


class Tier(IntEnum):
    """The order of stopping: a job needs the lab to clean its devices, and storage to hand itself back."""

    APPLICATION = 1
    LAB = 2
    STORAGE = 3


@dataclass
class Entry:
    name: str
    tier: Tier
    stop_signal: int
    grace_s: float
    leader: Process
    members: set[Process] = field(default_factory=set)


def write(path: Path, entries: list[Entry]) -> None:
    rows = [
        {
            "name": entry.name,
            "tier": entry.tier,
            "stop_signal": entry.stop_signal,
            "grace_s": entry.grace_s,
            "leader": [entry.leader.pid, entry.leader.start_ticks],
            "members": [[member.pid, member.start_ticks] for member in sorted(entry.members)],
        }
        for entry in entries
    ]
    draft = path.with_suffix(".new")
    draft.write_text(json.dumps({"boot_id": boot_id(), "entries": rows}))
    draft.replace(path)


def read(path: Path) -> list[Entry]:
    try:
        document = json.loads(path.read_text())
    except (FileNotFoundError, ValueError):
        # Only a power cut leaves half a file, and no process survives one.
        return []
    if document["boot_id"] != boot_id():
        return []
    return [
        Entry(
            name=row["name"],
            tier=Tier(row["tier"]),
            stop_signal=row["stop_signal"],
            grace_s=row["grace_s"],
            leader=Process(*row["leader"]),
            members={Process(*member) for member in row["members"]},
        )
        for row in document["entries"]
    ]


def refresh(entries: list[Entry]) -> bool:
    """Brings each entry's members up to date, and says whether any changed."""
    statuses = all_statuses()
    changed = False
    for entry in entries:
        members = family(entry.members | {entry.leader}, statuses)
        changed |= members != entry.members
        entry.members = members
    return changed


def stop(entries: list[Entry]) -> None:
    """Tier by tier: asks each leader to stop, waits out its grace, then kills what is left of its family."""
    for tier in Tier:
        stopping = [entry for entry in entries if entry.tier == tier]
        refresh(stopping)
        asked_at = time.monotonic()
        for entry in stopping:
            entry.leader.send(entry.stop_signal)
        for entry in stopping:
            wait_until_ended([entry.leader], asked_at + entry.grace_s)
            kill_family(entry.members)
