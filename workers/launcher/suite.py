"""Runs the whole test suite. Each pytest makes its own network and services."""

import subprocess
import tempfile

from backend.bench.errors import UserError
from backend.config import paths
from workers.launcher import roles
from workers.launcher.terminal import say

ENGINE_TESTS = ("tests/workers/engine", "tests/workers/tasks")


def run(*, quick: bool, long: bool) -> None:
    """The engine's tests mostly wait for traffic, so they run beside the others. The lab needs the CPU to itself."""
    wanted = "not slow and not long" if quick else "long or not long" if long else "not long"
    without_lab = f"({wanted}) and not lab"
    others = [f"--ignore={each}" for each in ENGINE_TESTS]
    with tempfile.TemporaryFile("w+") as output:
        with subprocess.Popen(_pytest(without_lab, *ENGINE_TESTS), cwd=paths.ROOT, stdout=output) as engine:
            say("== pytest")
            statuses = [subprocess.call(_pytest(without_lab, *others), cwd=paths.ROOT)]
            say("== pytest: the engine")
        statuses.append(engine.returncode)
        output.seek(0)
        print(output.read(), end="", flush=True)
    if not quick:
        say("== pytest: the virtual lab")
        statuses.append(subprocess.call(_pytest(f"({wanted}) and lab"), cwd=paths.ROOT))
    if any(statuses):
        raise UserError("Some tests failed, as shown above.")


def _pytest(markers: str, *arguments: str) -> list[str]:
    # It ends with this process, even one that is killed.
    return ["setpriv", "--pdeathsig", "INT", "--", *roles.python_module("pytest", "-m", markers, *arguments)]
