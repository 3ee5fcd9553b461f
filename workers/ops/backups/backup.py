"""`tunnelbench backup`."""

import io
import os
import stat
import sys
from contextlib import nullcontext, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

import psycopg
from cryptography.fernet import Fernet, InvalidToken, MultiFernet

from backend.bench.errors import UserError
from backend.common.files import replacing
from backend.common.installation.restore_guard import require_no_unfinished_restore
from backend.common.installation.secrets import ENCRYPTION_KEYS
from backend.common.version import VERSION
from workers.ops.backups import archive, database
from workers.ops.backups.archive import DATABASE, IMAGES, SECRETS, USIGN_KEYS, Manifest, files_in, folders_of
from workers.ops.launcher.installation import Installation
from workers.ops.launcher.management import storage
from workers.ops.launcher.roles import DATABASE_URL
from workers.ops.launcher.terminal import say


def back_up(file: str) -> None:
    installation, path = Installation(), Path(file).resolve()
    if file == "-" and sys.stdout.isatty():
        raise UserError("A backup is not for a terminal. Redirect it; with Docker Compose, add -T.")
    if file != "-" and path.exists() and not path.is_file():
        raise UserError(f"{file} is not a plain file. To write to a pipe, use -.")
    require_no_unfinished_restore(installation.home)
    has_own_server = bool(os.environ.get(DATABASE_URL))
    if not (has_own_server or installation.database.exists()):
        raise UserError(
            f"There is no database in {installation.home}. Set TUNNELBENCH_HOME, and {DATABASE_URL} "
            "if the site has a database of its own."
        )
    try:
        with (
            _standard_output() if file == "-" else replacing(path) as stream,
            nullcontext() if has_own_server else storage(installation, "backup"),
            database.connect() as connection,
        ):
            if not database.migrations(connection):
                raise UserError(
                    f"The database is empty, so there is nothing to back up. Check {DATABASE_URL}."
                )
            manifest = write_backup(installation.home, connection, stream, checks_keys=True)
    except psycopg.Error as error:
        raise UserError(f"The database failed during the backup: {error}") from None
    images = sum(name.startswith("images/") and "." not in name for name in manifest.files)
    say(f"Backed up {installation.home}, with {images} image{'s' * (images != 1)}.")


def write_backup(
    home: Path, connection: database.Connection, stream: IO[bytes], *, checks_keys: bool
) -> Manifest:
    folders = folders_of(home)
    # Before the snapshot: a change of keys retires the old one only after the database has stopped needing it.
    secrets = {path.name: path.read_bytes() for path in files_in(folders[SECRETS], SECRETS)}
    with database.snapshot(connection) as snapshot, archive.Writer(stream) as writer:
        made_at = datetime.now(UTC).replace(microsecond=0)
        if checks_keys:
            _require_fitting_keys(connection, secrets.get(ENCRYPTION_KEYS, b""), folders[SECRETS])
        with database.dumping(connection, snapshot) as dump:
            for name, content in secrets.items():
                writer.add(f"{SECRETS}/{name}", io.BytesIO(content))
            # Ahead of the dump, which can take minutes, so that few images are evicted in between.
            for kind in (USIGN_KEYS, IMAGES):
                for path in files_in(folders[kind], kind):
                    _add_file(writer, kind, path)
            writer.add(DATABASE, dump)
        manifest = Manifest(
            tunnelbench_version=VERSION,
            made_at=made_at,
            postgresql_version=str(connection.info.server_version // 10000),
            database_schema=database.schema(connection),
            migrations=database.migrations(connection),
            files=writer.files,
        )
        writer.finish(manifest)
    return manifest


def _require_fitting_keys(connection: database.Connection, keys: bytes, folder: Path) -> None:
    """Or a run with the wrong home would make backups, night after night, that cannot log in anywhere."""
    if lab_key := database.lab_key(connection):
        try:
            MultiFernet([Fernet(key) for key in keys.split()]).decrypt(lab_key[1])
        except (InvalidToken, ValueError):
            raise UserError(
                f"{folder / ENCRYPTION_KEYS} is missing, or does not decrypt the lab's SSH key, so a backup "
                "would be incomplete. Set TUNNELBENCH_HOME to the home of this database's site."
            ) from None


def _add_file(writer: archive.Writer, kind: str, path: Path) -> None:
    name = f"{kind}/{path.name}"
    try:
        file = path.open("rb")
    except FileNotFoundError:
        return  # evicted just now
    with file:
        writer.add(name, file)
    if kind == IMAGES and not path.suffix and writer.files[name].sha256 != path.name:
        say(f"The image {path} is damaged. It is in the backup, but will never be flashed.")


class _Forwards(io.FileIO):
    """zipfile goes back to fill in sizes wherever it can seek, which spoils a file that is opened to append."""

    def seekable(self) -> bool:
        return False


def _standard_output() -> IO[bytes]:
    descriptor = sys.stdout.fileno()
    if stat.S_ISREG(os.fstat(descriptor).st_mode):
        with suppress(PermissionError):  # another user's shell made it
            os.fchmod(descriptor, 0o600)
    return io.BufferedWriter(_Forwards(descriptor, "w", closefd=False))
