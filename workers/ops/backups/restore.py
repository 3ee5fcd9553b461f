"""`tunnelbench restore`: check everything, keep what is there, replace it, and hold the lab still."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

import django
import pglock
import psycopg
from django.core.management import call_command

from backend.bench.errors import UserError
from backend.common.files import replacing, sync
from backend.common.installation.restore_guard import UNFINISHED_TABLE, keeping_sites_out, unfinished_mark
from backend.common.locks import Lock
from backend.common.migration_state import known_migrations
from backend.common.version import VERSION
from workers.ops.backups import archive, database
from workers.ops.backups.archive import USIGN_KEYS, Manifest, files_in, folders_of
from workers.ops.backups.backup import write_backup
from workers.ops.launcher import packages
from workers.ops.launcher.installation import Installation
from workers.ops.launcher.management import set_up_django
from workers.ops.launcher.roles import DATABASE_URL
from workers.ops.launcher.terminal import say


def restore_from(source: IO[bytes], name: str, *, replace: bool) -> None:
    installation = Installation()
    try:
        with ExitStack() as stack:
            _restore(installation, stack, source, name, replace=replace)
    except (psycopg.Error, django.db.Error, OSError) as error:
        what = "restore" if isinstance(error, OSError) else "database"
        aftermath = "Nothing was changed."
        if unfinished_mark(installation.home).exists():
            aftermath = "The restore is unfinished, and the site will not start until it has been run again."
        raise UserError(f"The {what} failed: {error}\n{aftermath}") from None


def _restore(
    installation: Installation, stack: ExitStack, source: IO[bytes], name: str, *, replace: bool
) -> None:
    home = installation.home
    supervisor = stack.enter_context(installation.claim("restore", die_with_parent=True))
    stack.enter_context(keeping_sites_out(home))
    unpacked = home / "restoring"
    shutil.rmtree(unpacked, ignore_errors=True)  # of a restore that was killed
    unpacked.mkdir(mode=0o700)
    stack.callback(shutil.rmtree, unpacked, ignore_errors=True)
    if not source.seekable():
        copy = stack.enter_context((unpacked / "backup").open("w+b"))
        shutil.copyfileobj(source, copy, archive.CHUNK_BYTES)
        source = copy
    backup = archive.Reader(source, name)
    backup.unpack(unpacked)

    packages.install(packages.missing_for_storage(os.environ))
    # A damaged database is the usual reason for a restore, and nothing is replaced that cannot be kept.
    cure = (
        "rename it, create an empty one"
        if os.environ.get(DATABASE_URL)
        else f"move {installation.database} away"
    )
    with _adding(cure):
        os.environ.update(stack.enter_context(installation.storage(supervisor)))
        connection = stack.enter_context(database.connect())
    set_up_django(home=unpacked)  # migrations may need the backup's secrets
    _require_known_migrations(backup.manifest, name)
    database.require_no_other_client(connection)
    _require_same_schema(connection, backup.manifest)
    # A worker of another site that comes back too early can then claim nothing.
    pglock.advisory(Lock.QUEUE, side_effect=pglock.Raise).acquire()
    mark = unfinished_mark(home)
    was_marked = mark.exists()
    # Both, since the home or the database may be another than at the first try.
    is_second_try = was_marked and UNFINISHED_TABLE in database.tables(connection)
    if not is_second_try:
        _require_replaceable(home, connection, replace)
    with _adding(cure):
        former_key = database.lab_key(connection)
        if not is_second_try:
            _keep_what_is_there(home, connection)
    with replacing(mark):
        pass
    try:
        with backup.database() as dump:
            database.replace_contents(connection, dump)
    except psycopg.Error:
        # The server refused it, and so has rolled back. With the connection lost, nobody knows.
        if not (was_marked or connection.broken):
            mark.unlink()
        raise
    _put_files_in_place(unpacked, home)
    call_command("migrate", interactive=False, verbosity=0, stdout=sys.stderr)
    from backend.health.services.restore import hold_lab_still  # models need django.setup()

    notes = hold_lab_still(backup.manifest.made_at)
    database.finish_restore(connection)
    mark.unlink()
    sync(home)

    say(f"Restored the backup of {backup.manifest.made_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC into {home}.")
    key = database.lab_key(connection)
    if former_key and key and former_key[0] != key[0]:
        notes.append("The lab's SSH key is now another than before. Devices that lack it need it by hand.")
    for note in notes:
        say(note)


@contextmanager
def _adding(cure: str) -> Iterator[None]:
    try:
        yield
    except (UserError, psycopg.Error) as error:
        advice = f"Nothing was replaced. If the database is damaged, {cure}, and restore again."
        raise UserError(f"{str(error).strip()}\n{advice}") from None


def _require_known_migrations(manifest: Manifest, name: str) -> None:
    known = {".".join(each) for each in known_migrations()}
    if unknown := [each for each in manifest.migrations if each not in known]:
        raise UserError(
            f"{name} was made by tunnelbench {manifest.tunnelbench_version[:50]}, and has the migration "
            f"{unknown[0][:200]}, which this tunnelbench ({VERSION}) lacks. Upgrade tunnelbench first."
        )


def _require_same_schema(connection: database.Connection, manifest: Manifest) -> None:
    if (own := database.schema(connection)) != manifest.database_schema:
        raise UserError(
            f"The backup's tables are in the schema {manifest.database_schema[:63]}, but this database's "
            f"role works in {own}. Create that schema, and put it first in the role's search_path."
        )


def _require_replaceable(home: Path, connection: database.Connection, replace: bool) -> None:
    tables = database.tables(connection)
    if tables and "inventory_labkey" not in tables:
        raise UserError(
            f"The database has tables that are not tunnelbench's, such as {min(tables)}. "
            f"Set {DATABASE_URL} to an empty one."
        )
    if tables and not replace:
        raise UserError(
            "This installation already has a database. To replace it, add --replace: it is first backed up "
            f"into {home / 'replaced'}."
        )


def _keep_what_is_there(home: Path, connection: database.Connection) -> None:
    has_files = any(files_in(folder, kind) for kind, folder in _targets(home).items())
    if has_files or database.tables(connection):
        path = home / "replaced" / f"{datetime.now(UTC):%Y-%m-%dT%H%M%S.%fZ}.zip"
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with replacing(path) as stream:
            # Lost keys may be the very reason for the restore.
            write_backup(home, connection, stream, checks_keys=False)
        say(f"What was there is backed up in {path}")


def _targets(home: Path) -> dict[str, Path]:
    """A folder of trusted keys outside the home is not ours to change."""
    folders = folders_of(home)
    if not Path(os.path.normpath(folders[USIGN_KEYS])).is_relative_to(home):
        del folders[USIGN_KEYS]
    return folders


def _put_files_in_place(unpacked: Path, home: Path) -> None:
    targets = _targets(home)
    for kind, folder in targets.items():
        _mirror(unpacked / kind, folder, kind)
    if USIGN_KEYS not in targets:
        say(f"{folders_of(home)[USIGN_KEYS]} is left as it is. The backup has its keys in {USIGN_KEYS}/.")


def _mirror(source: Path, target: Path, kind: str) -> None:
    """File by file, since the target may be a link or a mount point."""
    target.mkdir(mode=0o700, parents=True, exist_ok=True)
    wanted = files_in(source, kind)
    for path in wanted:
        sync(path)
        try:
            path.replace(target / path.name)
        except OSError:  # on another file system
            with path.open("rb") as read, replacing(target / path.name) as written:
                shutil.copyfileobj(read, written)
    names = {path.name for path in wanted}
    for path in files_in(target, kind):
        if path.name not in names:
            path.unlink()
    sync(target)
