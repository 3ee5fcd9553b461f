"""One TUNNELBENCH_HOME: its folders, the lock on it, and the servers that hold its data."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from backend.bench.errors import UserError
from backend.common.installation import paths
from workers.ops.launcher import postgres, redis_server
from workers.ops.launcher.roles import DATABASE_URL, REDIS_URL
from workers.ops.launcher.supervisor import Supervisor

# Neither the home nor $TMPDIR will do: a socket's path is limited to about 100 bytes.
SOCKETS_PARENT = Path("/tmp")
SOCKETS_PREFIX = "tunnelbench-sockets-"


class HomeInUse(UserError):
    def __init__(self, home: Path, holder: str) -> None:
        self.pid, _, self.command = holder.partition(" ")
        super().__init__(
            f"{home} is in use by `tunnelbench {self.command}` (process {self.pid}). "
            "Stop that first, or set TUNNELBENCH_HOME to another folder."
        )


class Installation:
    def __init__(self, home: Path | None = None) -> None:
        self.home = home or paths.home()
        self.database = self.home / "postgres"
        self.logs = self.home / "logs"
        self.run = self.home / "run"
        self.process_file = self.run / "processes.json"
        self.sockets = self.run / "sockets"

    @contextmanager
    def claim(self, command: str, *, die_with_parent: bool = False) -> Iterator[Supervisor]:
        """Takes the home for this process alone, and ends whatever a crashed holder left running."""
        try:
            if self.run.exists() and (owner := self.run.stat().st_uid) != os.geteuid():
                raise UserError(
                    f"{self.home} was set up by another user (uid {owner}). "
                    "Start tunnelbench as that user, or set TUNNELBENCH_HOME to another folder."
                )
            for folder in (self.home, self.run, self.logs):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = (self.run / "lock").open("a+")
        except OSError as error:
            raise UserError(
                f"Cannot write to {self.home}: {error.strerror}. "
                "Set TUNNELBENCH_HOME to a folder that you can write to."
            ) from None
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                lock.seek(0)
                raise HomeInUse(self.home, lock.read()) from None
            lock.truncate(0)
            try:
                os.write(lock.fileno(), f"{os.getpid()} {command}".encode())
            except OSError as error:
                raise UserError(f"Cannot write to {self.home}: {error.strerror}.") from None
            with Supervisor(self.logs, self.process_file, die_with_parent=die_with_parent) as supervisor:
                yield supervisor

    @contextmanager
    def storage(self, supervisor: Supervisor) -> Iterator[dict[str, str]]:
        """Starts the servers that the environment does not name, and yields the variables that name them."""
        with socket_folder(self.sockets) as sockets:
            try:
                if not os.environ.get(REDIS_URL):
                    redis_server.start(supervisor, sockets)
                if not os.environ.get(DATABASE_URL):
                    postgres.start(supervisor, self.database, sockets)
                yield self.storage_environment()
            finally:
                # The sockets must outlast the workers, which hand their jobs back through them.
                supervisor.stop()

    def storage_environment(self) -> dict[str, str]:
        sockets = self.sockets.resolve()
        environment = {}
        if not os.environ.get(REDIS_URL):
            environment[REDIS_URL] = redis_server.url(sockets)
        if not os.environ.get(DATABASE_URL):
            environment[DATABASE_URL] = postgres.url(sockets)
            environment["PGHOST"] = str(postgres.socket_folder(sockets))  # dbshell ignores the URL's query
        return environment


@contextmanager
def socket_folder(link: Path) -> Iterator[Path]:
    """A new folder, with `link` pointing at it so that other commands can find the servers."""
    remove_socket_folder(link)
    try:
        folder = Path(tempfile.mkdtemp(prefix=SOCKETS_PREFIX, dir=SOCKETS_PARENT))
        link.symlink_to(folder)
    except OSError as error:
        raise UserError(f"Cannot make {error.filename2 or error.filename}: {error.strerror}.") from None
    # PostgreSQL's user has to pass through. Each server has a folder of mode 700 inside.
    folder.chmod(0o711)
    try:
        yield folder
    finally:
        remove_socket_folder(link)


def remove_socket_folder(link: Path) -> None:
    if link.is_symlink():
        folder = link.readlink()
        if (
            folder.name.startswith(SOCKETS_PREFIX)
            and folder.exists()
            and folder.lstat().st_uid == os.geteuid()
        ):
            shutil.rmtree(folder, ignore_errors=True)
        link.unlink()
