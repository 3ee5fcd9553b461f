"""Real services for tests: a database and a Redis, or a whole running site."""

import fcntl
import hashlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from backend.common.installation import paths
from workers.ops.launcher import postgres, processes, redis_server, roles
from workers.ops.launcher.installation import Installation, remove_socket_folder, socket_folder
from workers.ops.launcher.supervisor import Supervisor

PATIENCE_S = 180
CLUSTERS = paths.ROOT / ".pytest_cache" / "clusters"


class Services:
    """A temporary home, and servers whose addresses are known before they are started."""

    def __init__(self):
        self._stack = ExitStack()
        self.home = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="tunnelbench-test-")))
        self._sockets = self._stack.enter_context(socket_folder(self.home / "sockets"))
        # One each, or waiting for one server would revive the other while a test wants it dead.
        self._supervisors = {
            name: self._stack.enter_context(
                Supervisor(self.home, self._process_file(name), die_with_parent=True)
            )
            for name in ("postgres", "redis")
        }
        self.environment = {
            "TUNNELBENCH_HOME": str(self.home),
            "TUNNELBENCH_DATABASE_URL": postgres.url(self._sockets),
            "TUNNELBENCH_REDIS_URL": redis_server.url(self._sockets),
        }

    def start_redis(self):
        redis_server.start(self._supervisors["redis"], self._sockets)

    def start_postgres(self):
        postgres.start(self._supervisors["postgres"], self.home / "postgres", self._sockets, durable=False)

    def stop_postgres(self):
        self._supervisors["postgres"].stop()

    def server(self, name):
        """The main process of "postgres" or "redis"."""
        return next(entry.leader for entry in processes.load(self._process_file(name)) if entry.name == name)

    def close(self):
        self._stack.close()

    def _process_file(self, name):
        return self.home / f"{name}-processes.json"


def copy_migrated_cluster(home):
    """Gives a new home an empty, migrated database. Migrating is slow, so it is done only when its inputs change."""
    inputs = [*sorted((paths.ROOT / "migrations").rglob("*.py")), paths.ROOT / "requirements.lock"]
    inputs += [postgres.programs_for(home / "postgres") / "postgres", Path("/proc/self/uid_map")]
    kept = CLUSTERS / hashlib.sha256(b"".join(each.read_bytes() for each in inputs)).hexdigest()
    CLUSTERS.parent.mkdir(exist_ok=True)
    with CLUSTERS.with_suffix(".lock").open("w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        if not kept.exists():
            shutil.rmtree(CLUSTERS, ignore_errors=True)
            CLUSTERS.mkdir()
            _migrate_cluster(CLUSTERS / "draft")
            (CLUSTERS / "draft").rename(kept)
        home.mkdir(mode=0o700, exist_ok=True)
        _copy_with_owners(kept, home / "postgres")


def _migrate_cluster(destination):
    with closing(Services()) as services:
        services.start_postgres()
        environment = os.environ | roles.environment() | services.environment
        subprocess.run(roles.python_module("django", "migrate"), env=environment, check=True)
        services.stop_postgres()
        _copy_with_owners(services.home / "postgres", destination)


def _copy_with_owners(source, destination):
    subprocess.run(["cp", "--archive", "--no-target-directory", source, destination], check=True)


def wait_for(condition, what, timeout_s=PATIENCE_S):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {timeout_s} s for {what}")
        time.sleep(0.1)
    return value


class Tunnelbench:
    """The real command line on one home, with none of the test run's own services."""

    def __init__(self, home, *, env=None, user=None):
        self.home = Path(home)
        inherited = {k: v for k, v in os.environ.items() if k not in (roles.DATABASE_URL, roles.REDIS_URL)}
        self.env = inherited | {"TUNNELBENCH_HOME": str(home), "PYTHONPATH": str(paths.ROOT)} | (env or {})
        self._command = roles.python_module("workers.cli")
        self._as_user = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []} if user else {}

    def spawn(self, *arguments, **options):
        # A pytest that is killed must not leave a site running.
        command = ["setpriv", "--pdeathsig", "TERM", "--", *self._command, *arguments]
        return subprocess.Popen(command, env=self.env, cwd="/", text=True, **self._as_user, **options)

    def run(self, *arguments, stdin=""):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with self.spawn(*arguments, **pipes) as process:
            try:
                stdout, stderr = process.communicate(stdin, timeout=PATIENCE_S)
            finally:
                process.terminate()
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def manage(self, *arguments, stdin=""):
        """Runs a management command, which must succeed, and returns its stdout."""
        finished = self.run("manage", *arguments, stdin=stdin)
        assert finished.returncode == 0, finished.stderr
        return finished.stdout


class Site(Tunnelbench):
    """A `tunnelbench up`. `url` has no trailing slash; `password` is None except on a home's first start."""

    def start(self, terminal, *, lab, port, command="up", arguments=()):
        self._terminal = terminal
        self.launcher = self.spawn(
            command,
            f"--port={port}",
            *([] if lab else ["--no-lab"]),
            *arguments,
            stdin=subprocess.DEVNULL,
            stdout=terminal,
            stderr=terminal,
            start_new_session=True,
        )

    def wait_until_up(self):
        self.url, port = self.wait_for_output(r"tunnelbench is at (http://127\.0\.0\.1:(\d+))").groups()
        self.port = int(port)
        password = re.search(r"Password: +(\S+)", self.output)
        self.password = password and password[1]

    @property
    def output(self):
        """All that the launcher has printed so far."""
        return Path(self._terminal.name).read_text()

    def wait_for_output(self, pattern, timeout_s=PATIENCE_S):
        def printed():
            has_exited = self.launcher.poll() is not None
            match = re.search(pattern, self.output)
            assert match or not has_exited, f"The launcher exited:\n{self.output}"
            return match

        return wait_for(printed, f"the launcher to print {pattern}", timeout_s)

    def pid(self, name):
        """The main process of postgres, redis, web, jobs, upkeep, beat or lab."""
        return next(entry.leader_id[0] for entry in self._entries() if entry.name == name)

    def pids(self, name):
        """That child's main process and all of its descendants."""
        return sorted(process.pid for process in self.processes(name))

    def processes(self, name=None):
        entries = [entry for entry in self._entries() if name in (None, entry.name)]
        processes.refresh(entries)
        return {process for entry in entries for process in entry.members}

    def stop(self, signal_number=signal.SIGTERM):
        """Returns the launcher's exit status."""
        self.launcher.send_signal(signal_number)
        return self.launcher.wait(PATIENCE_S)

    def end_leftovers(self):
        if self.launcher.returncode == -signal.SIGKILL:
            processes.stop(self._entries())
            remove_socket_folder(Installation(self.home).sockets)

    def _entries(self):
        return processes.load(Installation(self.home).process_file)


@contextmanager
def running_site(home, *, lab=False, env=None, user=None, port=0, command="up", arguments=()):
    """Runs the real `tunnelbench up` or `demo`, on a free port by default, and yields a Site once it answers."""
    site = Site(home, env=env, user=user)
    with tempfile.NamedTemporaryFile("a", prefix="tunnelbench-terminal-") as terminal:
        site.start(terminal, lab=lab, port=port, command=command, arguments=arguments)
        try:
            site.wait_until_up()
            yield site
        finally:
            site.stop()
            site.end_leftovers()
            print(site.output)  # pytest shows it when the test fails


def quick_site(home, **options):
    """As `running_site`, for a test that is not about a first start's migrations."""
    copy_migrated_cluster(home)
    return running_site(home, **options)
