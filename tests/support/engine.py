"""Runs the engine in tests, and records what it reports."""

import asyncio
import time
from functools import cache
from uuid import uuid4

import asyncssh

from backend.bench.plans import Plan
from workers.engine.lease import Holder
from workers.engine.observer import Observer
from workers.engine.run import run_plan


@cache
def ssh_key() -> asyncssh.SSHKey:
    return asyncssh.generate_private_key("ssh-rsa")


def public_key() -> str:
    return ssh_key().export_public_key().decode()


def short_plan(**settings) -> Plan:
    upload = {"kind": "tcp", "direction": "upload"}
    defaults = {
        "name": "test",
        "tunnels": "none",
        "traffic": upload,
        "repeats": 1,
        "duration_s": 1,
        "warmup_s": 0,
    }
    return Plan.model_validate(defaults | settings)


class Recorder(Observer):
    def __init__(self):
        self.entries, self.versions, self.progress, self.dirty = [], [], [], {}

    def log(self, entry):
        self.entries.append(entry)
        # pytest shows this when a test fails.
        print(f"{entry.at:%M:%S.%f}"[:-4], entry.place or "", entry.kind, entry.text, entry.output)

    async def progressed(self, progress):
        self.progress.append(progress)

    async def measured(self, case, result):
        self.versions.append((case, result))

    def left_dirty(self, place, reason):
        self.dirty[place] = reason

    @property
    def text(self) -> str:
        return "\n".join(f"{entry.text}\n{entry.output}" for entry in self.entries)

    async def traffic_flows(self):
        """Returns a second into the next trial."""
        seen = self.text.count("Sending for")
        await eventually(lambda: self.text.count("Sending for") > seen)
        await asyncio.sleep(1)


async def measure(plan, testbed, observer=None, *, key=None, holder=None, run_id=None, earlier=None):
    report = await run_plan(
        plan,
        testbed,
        key or ssh_key(),
        observer or Recorder(),
        holder or Holder(),
        run_id=run_id or uuid4(),
        earlier=earlier,
    )
    return report.results


async def comes_back(look, before):
    """A killed process takes a moment to go. The wait ends before a device's own timer would hide a leftover."""
    deadline = time.monotonic() + Holder().grace_s / 2
    while (now := look()) != before and time.monotonic() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(0.05)
    assert now == before, f"It was {before}, and is {now}"


async def eventually(condition, timeout_s=120):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        await asyncio.sleep(0.05)
