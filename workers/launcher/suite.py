"""Runs the whole test suite. Each pytest makes its own network and services."""

import compileall
import subprocess
import tempfile
from contextlib import ExitStack

from backend.bench.errors import UserError
from backend.config import paths
from workers.launcher import roles
from workers.launcher.terminal import say

# These mostly wait, for traffic or for processes, so they run beside the backend's tests, which mostly compute.
ENGINE_TESTS = ("tests/workers/engine", "tests/workers/tasks")
# The installer's tests go with the backend's, so that the lanes end at about the same time.
BACKEND_TESTS = ("tests/backend", "tests/workers/engine/install")
_LANES = {
    "the engine": [*ENGINE_TESTS, *(f"--ignore={each}" for each in BACKEND_TESTS)],
    "the browser and the commands": [f"--ignore={each}" for each in (*BACKEND_TESTS, *ENGINE_TESTS)],
}


def run(*, quick: bool, long: bool) -> None:
    wanted = "not slow and not long" if quick else "long or not long" if long else "not long"
    # Tests start hundreds of processes, and where Python is told to cache no bytecode each would compile it anew.
    for package in ("backend", "workers", "migrations"):
        compileall.compile_dir(paths.ROOT / package, quiet=2)
    statuses = _run_side_by_side(f"({wanted}) and not lab")
    if not quick:
        say("== pytest: the virtual lab, which needs the CPU to itself")
        statuses.append(subprocess.call(_pytest(f"({wanted}) and lab"), cwd=paths.ROOT))
    if any(statuses):
        raise UserError("Some tests failed, as shown above.")


def _run_side_by_side(markers: str) -> list[int]:
    with ExitStack() as stack:
        lanes = []
        for name, arguments in _LANES.items():
            output = stack.enter_context(tempfile.TemporaryFile("w+"))
            process = subprocess.Popen(_pytest(markers, *arguments), cwd=paths.ROOT, stdout=output)
            lanes.append((name, stack.enter_context(process), output))
        say("== pytest: the backend")
        statuses = [subprocess.call(_pytest(markers, *BACKEND_TESTS), cwd=paths.ROOT)]
        for name, process, output in lanes:
            say(f"== pytest: {name}")
            statuses.append(process.wait())
            output.seek(0)
            print(output.read(), end="", flush=True)
        return statuses


def _pytest(markers: str, *arguments: str) -> list[str]:
    # It ends with this process, even one that is killed.
    return ["setpriv", "--pdeathsig", "INT", "--", *roles.python_module("pytest", "-m", markers, *arguments)]
