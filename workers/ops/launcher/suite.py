"""What `tunnelbench test` runs: the static checks, then pytest, each of whose processes makes its own services."""

import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from backend.bench.errors import UserError
from backend.common.installation import paths
from workers.ops.launcher import roles
from workers.ops.launcher.roles import DATABASE_URL, REDIS_URL
from workers.ops.launcher.terminal import say

RESULTS = paths.ROOT / "test-results"
# Each has a database of its own, and at times a whole site and a browser.
MOST_WORKERS = 8
SHELL_SHEBANG = re.compile(rb"#!.*\b(a|ba|da)?sh\b")


@dataclass(frozen=True)
class Check:
    name: str
    command: list[str]
    folder: Path = paths.ROOT


def static_checks(*, bundle: bool) -> list[Check]:
    module = roles.python_module
    checks = [
        Check("ruff check", module("ruff", "check", ".")),
        Check("ruff format", module("ruff", "format", "--check", ".")),
        Check("mypy", module("mypy")),
        Check("import-linter", [str(Path(sys.executable).with_name("lint-imports"))]),
        Check("shellcheck", ["shellcheck", "--", *shell_files(paths.ROOT)]),
        Check("migrations", module("workers.cli", "manage", "makemigrations", "--check", "--dry-run")),
    ]
    if bundle:
        checks.append(Check("front-end bundle", ["sh", "-c", "npm ci && npm run check"], paths.FRONTEND))
    return checks


def shell_files(checkout: Path) -> list[str]:
    listing = subprocess.run(["git", "ls-files", "-z"], cwd=checkout, capture_output=True, text=True)
    if listing.returncode != 0:
        raise UserError(f"The checks need a git checkout, and git says: {listing.stderr.strip()}")
    return [name for name in listing.stdout.split("\0") if _is_shell(checkout / name)]


def _is_shell(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return path.suffix == ".sh" or SHELL_SHEBANG.match(file.readline(200)) is not None


def run_checks(checks: list[Check]) -> None:
    """Runs them all, so that one run shows every problem."""
    failed = []
    # mypy and makemigrations load the settings, which must not touch a real installation.
    with tempfile.TemporaryDirectory(prefix="tunnelbench-checks-") as home:
        environment = {
            name: value for name, value in os.environ.items() if name not in (DATABASE_URL, REDIS_URL)
        }
        environment |= roles.environment() | {"TUNNELBENCH_HOME": home}
        for check in checks:
            say(f"== {check.name}")
            if subprocess.run(check.command, cwd=check.folder, env=environment).returncode != 0:
                failed.append(check.name)
    if failed:
        raise UserError(f"These checks failed, as shown above: {', '.join(failed)}.")


def run_tests(*, quick: bool, long: bool) -> None:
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
