"""`tunnelbench test`: the static checks, then pytest, each of whose processes makes its own services."""

import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click

from backend.bench.errors import UserError
from backend.common.installation import paths
from workers.ops.launcher import packages, roles
from workers.ops.launcher.terminal import say

RESULTS = paths.ROOT / "test-results"
# Each has a database of its own, and at times a whole site and a browser.
MOST_WORKERS = 8
SHELL_SHEBANG = re.compile(rb"#!.*\b(a|ba|da)?sh\b")


@click.command(context_settings={"ignore_unknown_options": True})
@click.option("--quick", is_flag=True, help="Leave out slow tests, the virtual lab and the bundle check.")
@click.option("--long", is_flag=True, help="Add the longest tests.")
@click.argument("pytest_arguments", nargs=-1, type=click.UNPROCESSED)
def test(quick: bool, long: bool, pytest_arguments: tuple[str, ...]) -> None:
    """Run the static checks and the test suite.

    Further arguments go to pytest, with paths relative to the checkout, and skip the static checks.
    """
    if quick and long:
        raise click.UsageError("Choose either --quick or --long.")
    if not (paths.ROOT / "tests" / "conftest.py").exists():
        raise UserError("The tests are not part of this installation. Run `./run test` in a checkout.")

    needed = packages.missing_for_tests() + ([] if quick else packages.missing_for_lab())
    if not (quick or pytest_arguments):
        needed += packages.missing(packages.FOR_BUNDLE_CHECK)
    packages.install(needed)

    # Each of the two keeps one core busy, on a fresh machine for minutes.
    with ThreadPoolExecutor() as background:
        checked = background.submit(run_checks, {} if pytest_arguments else _static_checks(bundle=not quick))
        if not quick:
            _build_lab_image()
    checked.result()

    wanted = "not slow and not lab and not long" if quick else "long or not long" if long else "not long"
    os.chdir(paths.ROOT)
    if pytest_arguments:
        say("== pytest")
        os.execv(sys.executable, roles.python_module("pytest", "-m", wanted, *pytest_arguments))
    # Many tests mostly wait, for traffic or for processes.
    workers = min(2 * len(os.sched_getaffinity(0)), MOST_WORKERS)
    say(f"== pytest: on {workers} workers")
    statuses = [_pytest("main", f"({wanted}) and not lab", f"--numprocesses={workers}")]
    if not quick:
        say("== pytest: the virtual lab, which needs the CPU to itself")
        statuses.append(_pytest("lab", f"({wanted}) and lab"))
    if any(statuses):
        raise UserError("Some tests failed, as shown above.")


def _static_checks(*, bundle: bool) -> dict[str, list[str]]:
    module = roles.python_module
    return {
        "ruff check": module("ruff", "check", "."),
        "ruff format": module("ruff", "format", "--check", "."),
        "mypy": module("mypy"),
        "import-linter": [str(Path(sys.executable).with_name("lint-imports"))],
        "shellcheck": ["shellcheck", "--", *shell_files(paths.ROOT)],
        "migrations": module("workers.cli", "manage", "makemigrations", "--check", "--dry-run"),
        **({"front-end bundle": ["sh", "-c", "cd frontend && npm ci && npm run check"]} if bundle else {}),
    }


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


def run_checks(checks: dict[str, list[str]]) -> None:
    """Runs them all, so that one run shows every problem."""
    failed = []
    # mypy and makemigrations load the settings, which must not touch a real installation.
    with tempfile.TemporaryDirectory(prefix="tunnelbench-checks-") as home:
        own = {"TUNNELBENCH_HOME": home, roles.DATABASE_URL: "", roles.REDIS_URL: ""}
        for name, command in checks.items():
            say(f"== {name}")
            if subprocess.call(command, cwd=paths.ROOT, env=os.environ | roles.environment() | own) != 0:
                failed.append(name)
    if failed:
        raise UserError(f"These checks failed, as shown above: {', '.join(failed)}.")


def _pytest(name: str, markers: str, *arguments: str) -> int:
    durations = ["--durations=25", f"--junit-xml={RESULTS / name}.xml"]
    command = roles.python_module("pytest", "-m", markers, *durations, *arguments)
    # It ends with this process, even one that is killed, and its workers end with it.
    return subprocess.call(["setpriv", "--pdeathsig", "INT", "--", *command])


def _build_lab_image() -> None:
    """Now, because building needs the network and the tests have none."""
    from workers.virtual_lab import dco
    from workers.virtual_lab.image import each_step_once, ensure_image

    progress = each_step_once(lambda step: say(f"Virtual lab image: {step}"))
    packages.install(dco.missing_packages())
    image = ensure_image(progress)
    try:
        dco.ensure_module(image, progress)
    except UserError as error:
        say(f"{error}\nThe tests of DCO will fail, and the others run.")
