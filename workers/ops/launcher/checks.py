"""The static checks that `tunnelbench test` runs before pytest."""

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


def run(checks: list[Check]) -> None:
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
