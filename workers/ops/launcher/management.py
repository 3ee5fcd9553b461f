"""Runs Django's management commands against an installation, whether or not it is up."""

import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import django
from django.core.exceptions import ImproperlyConfigured
from django.core.management import ManagementUtility, call_command
from django.db import OperationalError, connection

from backend.bench.errors import UserError
from backend.common.installation import paths
from backend.common.installation.restore_guard import require_no_unfinished_restore
from backend.common.installation.secrets import ENCRYPTION_KEYS, secret_path
from workers.ops.launcher import packages, postgres, redis_server, roles
from workers.ops.launcher.installation import HomeInUse, Installation
from workers.ops.launcher.roles import DATABASE_URL, REDIS_URL
from workers.ops.launcher.terminal import say


def set_up_django(*, home: Path | None = None) -> None:
    """With `home`, the settings read their secrets there, and make none in the installation's own."""
    environment = roles.environment()
    os.environ.update(environment, TUNNELBENCH_HOME=str(home or paths.home()))
    try:
        django.setup()
    except ImproperlyConfigured as error:
        raise UserError(str(error)) from None
    finally:
        os.environ.update(environment)


def prepare() -> None:
    """Makes the database ready for the site. A first operator's password goes to stdout, and nowhere else."""
    _connect()
    call_command("migrate", interactive=False, stdout=sys.stderr)
    # Models need django.setup().
    from backend.accounts.signups import FIRST_OPERATOR, create_first_operator
    from backend.inventory.services.keys import lab_public_key
    from backend.public.studies.transcripts import load_published
    from backend.results.aggregates.refresh import adopt_current_rules, refresh_own_changes
    from backend.submissions.upgrade import reread_uploads

    reread_uploads()
    call_command("class_results", stdout=sys.stderr)
    lab_public_key()  # made here, so that every worker can check its encryption keys against it
    adopt_current_rules()
    load_published()
    refresh_own_changes()
    if notice := roles.mail_notice():
        say(notice)
    try:
        if password := create_first_operator():
            print("The first operator's password is shown only this once.")
            print(f"  User name: {FIRST_OPERATOR}\n  Password:  {password}", flush=True)
    except UserError as error:
        say(str(error))  # no failure, which would keep the site from starting


def require_fit_worker() -> None:
    """A worker that does not fit the database would fail every job that it took."""
    # Before the settings load, since they would make keys of their own.
    if not (keys := secret_path(ENCRYPTION_KEYS)).exists():
        raise UserError(
            f"The encryption keys are missing. Copy secrets/{ENCRYPTION_KEYS} from the machine that serves "
            f"the pages to {keys}. If this is that machine, run `tunnelbench prepare` first."
        )
    _connect()
    from backend.inventory.services import workers

    if problem := workers.installation_problem():
        raise UserError(problem)
    connection.close()


def _connect() -> None:
    set_up_django()
    try:
        connection.ensure_connection()
    except OperationalError as error:
        raise UserError(f"Cannot reach the database. Check {DATABASE_URL}. {error}") from None
    if not redis_server.answers(os.environ[REDIS_URL]):
        raise UserError(f"Cannot reach Redis. Check {REDIS_URL}, and that the server is running.")


def manage(arguments: Sequence[str]) -> None:
    os.environ.update(roles.environment())
    installation = Installation()
    require_no_unfinished_restore(installation.home)
    is_new = not os.environ.get(DATABASE_URL) and not installation.database.exists()
    with storage(installation, "manage") as is_ours:
        if is_new and is_ours:
            django.setup()
            call_command("migrate", interactive=False, verbosity=0)
        ManagementUtility(["tunnelbench manage", *arguments]).execute()


@contextmanager
def storage(installation: Installation, command: str) -> Iterator[bool]:
    """Names both servers in the environment. Yields whether they were started for this command."""
    with ExitStack() as stack:
        is_ours = False
        if not (os.environ.get(DATABASE_URL) and os.environ.get(REDIS_URL)):
            try:
                # The command runs in this process and keeps its own ways with signals.
                supervisor = stack.enter_context(installation.claim(command, die_with_parent=True))
            except HomeInUse as error:
                if error.command not in ("up", "demo"):
                    raise
                _join_running_servers(installation)
            else:
                packages.install(packages.missing_for_storage(os.environ))
                os.environ.update(stack.enter_context(installation.storage(supervisor)))
                is_ours = True
        yield is_ours


def _join_running_servers(installation: Installation) -> None:
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        environment = installation.storage_environment()
        if DATABASE_URL not in environment or postgres.answers(environment[DATABASE_URL]):
            os.environ.update(environment)
            return
        time.sleep(0.2)
    raise UserError(
        f"tunnelbench is up in {installation.home}, but no private database answers there. If it was started "
        f"with {DATABASE_URL}, set that here too; otherwise see {installation.logs / 'postgres.log'}."
    )
