"""Packages, the home folder and the launcher's processes. None of it needs Django or a server."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from cryptography.fernet import Fernet

from backend.common.installation.restore_guard import require_no_unfinished_restore
from backend.common.installation.secrets import ENCRYPTION_KEYS, secret_path
from workers.ops.doctor.findings import Findings, check, failed, ok, skipped, warning
from workers.ops.launcher import packages, processes, roles
from workers.ops.launcher.installation import Installation

SIGNING_KEY = "django-secret-key"
SECRETS = (SIGNING_KEY, ENCRYPTION_KEYS)
# PostgreSQL's log of writes alone may take 1 GB.
LOW_DISK_BYTES = 2 * 10**9
FULL_DISK_BYTES = 200 * 10**6


@check("packages", otherwise="No system package is missing.")
def check_packages() -> Findings:
    needed = packages.missing_for_storage(os.environ)
    # With both URLs it is `serve` that runs here, and the virtual lab is a choice.
    has_own_servers = os.environ.get(roles.DATABASE_URL) and os.environ.get(roles.REDIS_URL)
    for_lab = [] if has_own_servers else packages.missing_for_lab()
    if needed:
        text = f"The private servers need {', '.join(needed)}."
        yield failed(text, f"Run `sudo apt-get install {' '.join(needed)}`.")
    if for_lab:
        cure = f"Run `sudo apt-get install {' '.join(for_lab)}`, or start with `up --no-lab`."
        yield warning(f"The virtual lab needs {', '.join(for_lab)}.", cure)


@check("home", otherwise="{0.home} can be written, and by its owner alone.")
def check_home(installation: Installation) -> Findings:
    home, elsewhere = installation.home, "or set TUNNELBENCH_HOME to the installation's folder."
    # What this user may not see could still be there.
    with suppress(PermissionError):
        if not home.exists():
            yield failed(f"There is no installation in {home}.", f"Run `tunnelbench up`, {elsewhere}")
            return
        if not home.is_dir():
            yield failed(f"{home} is not a folder.", f"Move it away, {elsewhere}")
            return
    if not os.access(home, os.R_OK | os.W_OK | os.X_OK):
        cure = f"Run this as the user who runs the site, on a disk that is not read-only, {elsewhere}"
        yield failed(f"This user cannot write to {home}.", cure)
        return
    if home.stat().st_mode & 0o002:
        yield failed(f"Every user can write to {home}.", f"Run `chmod 700 {home}`.")
    for folder in (home / name for name in ("run", "logs", "mail", "images", "secrets")):
        # Root can write to them all, but `up` refuses a home that another user set up.
        if folder.exists() and (folder.stat().st_uid != os.geteuid() or not os.access(folder, os.W_OK)):
            text = f"{folder} belongs to another user (uid {folder.stat().st_uid}), or cannot be written."
            cure = (
                "Run this as the user who runs the site. If that is you, take the folder back with chown -R."
            )
            yield (warning if os.access(folder, os.W_OK) else failed)(text, cure)
    require_no_unfinished_restore(home)


@check("disk")
def check_disk(installation: Installation) -> Findings:
    folder = next(each for each in [installation.home, *installation.home.parents] if os.path.isdir(each))  # noqa: PTH112
    free = shutil.disk_usage(folder).free
    text = f"{free / 10**9:.1f} GB are free in {folder}."
    cure = "Make room. TUNNELBENCH_IMAGE_BUDGET_MB and the TUNNELBENCH_KEEP_ variables limit what is kept."
    yield ok(text) if free >= LOW_DISK_BYTES else (failed if free < FULL_DISK_BYTES else warning)(text, cure)


@check("secrets", otherwise="Both secrets are there, and private.")
def check_secrets() -> Findings:
    keys, signing_key = secret_path(ENCRYPTION_KEYS), secret_path(SIGNING_KEY)
    if not _are_keys(read_secret(ENCRYPTION_KEYS).split()):
        yield failed(
            f"{keys} is missing, unreadable or damaged.",
            "Restore it from a backup, or copy it from the machine that serves the pages. docs/how-to/backups.md "
            "says what to do with neither. A new installation makes it at its first start.",
        )
    if not read_secret(SIGNING_KEY):
        is_damaged = os.path.lexists(signing_key)
        yield (failed if is_damaged else warning)(
            f"{signing_key} is {'empty or unreadable' if is_damaged else 'missing'}.",
            "Restore it from a backup. If there is no such file, the next start makes one, which logs everyone out.",
        )
    for path in (keys, signing_key):
        if _others_can_read(path):
            yield failed(f"Other users can read {path}.", f"Run `chmod 600 {path}`.")


@check("processes")
def check_processes(installation: Installation) -> Findings:
    if not os.access(installation.run, os.R_OK | os.X_OK):
        yield skipped("`tunnelbench up` has not run here as this user.")
        return
    trees = processes.load(installation.process_file)
    running = [each.name for each in trees if each.leader]
    dead = [each.name for each in trees if each.name not in running]
    if not running:
        yield skipped("`tunnelbench up` is not running.")
    elif not _launcher_is_running(installation, trees):
        text = f"The launcher has died, so nothing looks after {', '.join(running)}."
        yield failed(text, "Run `tunnelbench up`, which ends them and starts anew.")
    elif not dead:
        yield ok(f"Running: {', '.join(running)}.")
    else:
        for name in dead:
            cure = f"The end of {installation.logs / name}.log says why."
            yield failed(f"{name} has died, and waits to be started again.", cure)


def read_secret(name: str) -> str:
    """Empty if it cannot be read."""
    try:
        return secret_path(name).read_text().strip()
    except (OSError, ValueError):
        return ""


def _are_keys(lines: list[str]) -> bool:
    try:
        return bool([Fernet(line) for line in lines])
    except ValueError:
        return False


def _others_can_read(path: Path) -> bool:
    """The group is left to the operator, who may keep a backup's user in it."""
    try:
        return bool(path.stat().st_mode & 0o004) and all(each.stat().st_mode & 0o001 for each in path.parents)
    except OSError:
        return False


def _launcher_is_running(installation: Installation, trees: list[processes.ProcessTree]) -> bool:
    """Without trying its lock, which would turn away a start at that moment."""
    lock = installation.run / "lock"
    pid = lock.read_text().partition(" ")[0] if lock.exists() else ""
    return any((leader := tree.leader) and str(leader.ppid()) == pid for tree in trees)
