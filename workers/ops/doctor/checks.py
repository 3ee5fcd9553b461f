"""The order of the checks, and which of them depend on others."""

import logging
import os
import tempfile
from dataclasses import replace
from pathlib import Path

from django.conf import settings

from backend.bench.messages import harmless
from backend.common.installation import variables
from backend.common.installation.restore_guard import unfinished_mark
from backend.common.installation.secrets import ENCRYPTION_KEYS
from workers.ops.doctor import configuration, machine, servers
from workers.ops.doctor.findings import Finding, check
from workers.ops.launcher import roles
from workers.ops.launcher.installation import Installation
from workers.ops.launcher.management import set_up_django


def run_checks() -> list[Finding]:
    logging.disable()
    return [replace(each, text=_one_line(each.text), cure=_one_line(each.cure)) for each in _findings()]


def _findings() -> list[Finding]:
    found = configuration.check_variables()
    try:
        installation = Installation()
    except (RuntimeError, OSError):
        cure = "Set it to a folder's full path."
        return [*found, Finding("home", "failed", "TUNNELBENCH_HOME leads nowhere.", cure)]
    found += machine.check_packages() + machine.check_home(installation) + machine.check_disk(installation)
    is_shut = not os.access(installation.home, os.X_OK)
    found += machine.check_secrets(skip_because="It needs the home folder." if is_shut else None)
    found += machine.check_processes(installation) + servers.check_data_folder(installation)

    # The rest is checked with the defaults in place of the bad values.
    reasons = {name: f"{name} has a bad value." for name in variables.complaints()}
    for name in reasons:
        del os.environ[name]
    reasons |= servers.join_private_servers(installation, reasons)
    if loading := _load_django(installation):
        return found + loading
    from workers.ops.doctor import stored  # models need django.setup()

    found += configuration.check_web() + configuration.check_mail()
    found += servers.check_redis(skip_because=reasons.get(roles.REDIS_URL))
    database = servers.check_database(skip_because=reasons.get(roles.DATABASE_URL))
    migrations = stored.check_migrations(skip_because=None if _passed(database) else "It needs the database.")
    reason = None if _passed(migrations) else "It needs the database, with its migrations."
    return (
        found + database + migrations + [each for run in stored.CHECKS for each in run(skip_because=reason)]
    )


@check("settings")
def _load_django(installation: Installation) -> list[Finding]:
    """The settings make the secrets that they lack, so with any lacking they get a folder that is thrown away."""
    secrets = {name: machine.read_secret(name) for name in machine.SECRETS}
    if all(secrets.values()) and not unfinished_mark(installation.home).exists():
        set_up_django()
        return []
    with tempfile.TemporaryDirectory(prefix="tunnelbench-doctor-") as scratch:
        set_up_django(home=Path(scratch))
    settings.ENCRYPTION_KEYS = secrets[ENCRYPTION_KEYS].split()
    settings.USIGN_KEYS = installation.home / variables.chosen().USIGN_KEYS
    return []


def _passed(findings: list[Finding]) -> bool:
    return all(each.outcome in ("ok", "warning") for each in findings)


def _one_line(text: str) -> str:
    return " ".join(harmless(text, 2000).split())
