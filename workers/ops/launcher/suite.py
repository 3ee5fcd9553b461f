"""Runs the whole test suite. Each pytest process makes its own network and services."""

import os
import subprocess

from backend.bench.errors import UserError
from backend.common.installation import paths
from workers.ops.launcher import roles
from workers.ops.launcher.terminal import say

RESULTS = paths.ROOT / "test-results"
# Each has a database of its own, and at times a whole site and a browser.
MOST_WORKERS = 8


def run(*, quick: bool, long: bool) -> None:
    wanted = "not slow and not long" if quick else "long or not long" if long else "not long"
    # Many tests mostly wait, for traffic or for processes.
    workers = min(2 * len(os.sched_getaffinity(0)), MOST_WORKERS)
    say(f"== pytest: on {workers} workers")
    statuses = [_pytest("main", f"({wanted}) and not lab", f"--numprocesses={workers}")]
    if not quick:
        say("== pytest: the virtual lab, which needs the CPU to itself")
        statuses.append(_pytest("lab", f"({wanted}) and lab"))
    if any(statuses):
        raise UserError("Some tests failed, as shown above.")


def _pytest(name: str, markers: str, *arguments: str) -> int:
    durations = ["--durations=25", f"--junit-xml={RESULTS / name}.xml"]
    command = roles.python_module("pytest", "-m", markers, *durations, *arguments)
    # It ends with this process, even one that is killed, and its workers end with it.
    return subprocess.call(["setpriv", "--pdeathsig", "INT", "--", *command], cwd=paths.ROOT)
