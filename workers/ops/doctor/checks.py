"""The order of the checks. One that breaks, or that others depend on, does not stop the rest."""

import logging
import os
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import django
from django.conf import settings

from backend.bench.errors import UserError
from backend.bench.messages import harmless
from backend.common.installation import paths, variables
from backend.common.installation.restore_guard import unfinished_mark
from backend.common.installation.secrets import ENCRYPTION_KEYS
from workers.ops.doctor import configuration, machine, servers
from workers.ops.doctor.findings import Finding, quoted
from workers.ops.launcher import roles
from workers.ops.launcher.installation import Installation

HOME = "TUNNELBENCH_HOME"
Check = Callable[[], Iterable[Finding]]


def run_checks() -> list[Finding]:
    logging.disable()
    return [replace(each, text=_one_line(each.text), cure=_one_line(each.cure)) for each in _findings()]


def _findings() -> list[Finding]:
    found = _run("variables", configuration.check_variables)
    try:
        installation = Installation(paths.home())
    except (RuntimeError, OSError):
        return [
            *found,
            Finding("home", "failed", f"{HOME} leads nowhere.", "Set it to a folder's full path."),
        ]
    found += _run("packages", machine.check_packages)
    found += _run("home", partial(machine.check_home, installation))
    found += _run("disk", partial(machine.check_disk, installation))
    found += _run("secrets", partial(machine.check_secrets, installation))
    found += _run("processes", partial(machine.check_processes, installation))
    found += _run("database", partial(servers.check_data_folder, installation))

    # The rest is checked with the defaults in place of the bad values.
    bad = variables.complaints()
    for name in bad:
        del os.environ[name]
    reasons = {name: f"{name} has a bad value." for name in bad} | servers.join_private_servers(
        installation, bad
    )
    loading = _run("settings", partial(_load_django, installation))
    if loading:
        return found + loading
    found += _run("web", configuration.check_web)
    found += _run("mail", configuration.check_mail)
    found += _run_unless(reasons.get(roles.REDIS_URL), "redis", servers.check_redis)
    database = _run_unless(reasons.get(roles.DATABASE_URL), "database", servers.check_database)
    return found + database + _stored_data(may_read=_passed(database))


def _stored_data(*, may_read: bool) -> list[Finding]:
    from workers.ops.doctor import stored  # models need django.setup()

    found = _run_unless(None if may_read else "It needs the database.", "migrations", stored.check_migrations)
    reason = None if _passed(found) else "It needs the database, with its migrations."
    for name, check in stored.CHECKS.items():
        found += _run_unless(reason, name, check)
    return found


def _load_django(installation: Installation) -> list[Finding]:
    """The settings make the secrets that they lack, so with any lacking they get a folder that is thrown away."""
    os.environ.update(roles.environment())
    secrets = {name: machine.read_secret(name) for name in machine.SECRETS}
    if all(secrets.values()) and not unfinished_mark(installation.home).exists():
        django.setup()
        return []
    with tempfile.TemporaryDirectory(prefix="tunnelbench-doctor-") as scratch:
        os.environ[HOME] = scratch
        try:
            django.setup()
        finally:
            os.environ[HOME] = str(installation.home)
    settings.ENCRYPTION_KEYS = secrets[ENCRYPTION_KEYS].split()
    if settings.USIGN_KEYS.is_relative_to(scratch):
        settings.USIGN_KEYS = installation.home / settings.USIGN_KEYS.relative_to(scratch)
    return []


def _run(name: str, check: Check) -> list[Finding]:
    found = []
    try:
        for finding in check():
            found.append(finding)
    except UserError as error:
        found.append(Finding(name, "failed", str(error)))
    except Exception as error:
        cure = "Cure the other failures first. If there are none, this may be a fault in tunnelbench."
        found.append(
            Finding(name, "failed", f"The check broke off: {type(error).__name__}: {quoted(error)}", cure)
        )
    return found


def _run_unless(reason: str | None, name: str, check: Check) -> list[Finding]:
    return [Finding(name, "skipped", reason)] if reason else _run(name, check)


def _passed(findings: list[Finding]) -> bool:
    return all(each.outcome in ("ok", "warning") for each in findings)


def _one_line(text: str) -> str:
    return " ".join(harmless(text, 2000).split())
