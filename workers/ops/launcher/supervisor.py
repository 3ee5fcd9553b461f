"""Starts programs, restarts those that die, and stops them all in order."""

import os
import pwd
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from types import FrameType
from typing import BinaryIO, Self

from backend.bench.errors import UserError
from backend.common.installation import variables
from backend.common.installation.paths import is_disk_full
from workers.ops.launcher import processes
from workers.ops.launcher.processes import POLL_S, Process, ProcessTree, Tier
from workers.ops.launcher.terminal import say

STEADY_AFTER_S = 600
REFRESH_INTERVAL_S = 1
FAILURES_TOLD = 3
OLDER_LOGS = 4


class StopRequested(Exception):
    """A signal asked the launcher to stop."""


@dataclass(frozen=True)
class Program:
    name: str
    command: Sequence[str]
    tier: Tier = Tier.APPLICATION
    stop_signal: int = signal.SIGTERM
    grace_s: float = 10
    env: Mapping[str, str] = field(default_factory=dict)
    user: pwd.struct_passwd | None = None
    pass_fds: tuple[int, ...] = ()
    stdout: int | None = None  # a file descriptor; the program's log when None
    before_start: Callable[[], None] = lambda: None
    back_off_factor: int = 2
    longest_back_off_s: float = 300


@dataclass
class Child:
    program: Program
    popen: subprocess.Popen[bytes]
    tree: ProcessTree
    started_at: float
    failures: int  # in a row
    restart_at: float | None = None
    lacked_room: bool = False


def describe_exit(status: int) -> str:
    return f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"


class Supervisor:
    """Has no thread: children are looked after only while the caller is in `pause` or a wait."""

    def __init__(self, logs: Path, process_file: Path, *, die_with_parent: bool = False) -> None:
        self._logs = logs
        self._log_limit_bytes = variables.chosen().LOG_FILE_MB * 10**6
        self._process_file = process_file
        self._prefix = ["setpriv", "--pdeathsig", "INT", "--"] if die_with_parent else []
        self._children: dict[str, Child] = {}
        self._refreshed_at = 0.0
        self._is_recorded = True
        self._stop_requested = False

    def __enter__(self) -> Self:
        leftovers = processes.load(self._process_file)
        processes.refresh(leftovers)
        if names := [tree.name for tree in leftovers if tree.members]:
            say(f"Ending what an earlier start left running: {', '.join(names)}")
            processes.stop(leftovers)
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        processes.stop(self._trees())
        for child in self._children.values():
            child.popen.poll()
        self._children.clear()
        self._process_file.unlink(missing_ok=True)

    def stop_on_signals(self) -> None:
        """Makes the next pause raise StopRequested. Raising from the handler could lose a new child."""

        def request_stop(_number: int, _frame: FrameType | None) -> None:
            self._stop_requested = True

        signal.signal(signal.SIGINT, request_stop)
        signal.signal(signal.SIGTERM, request_stop)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
            signal.signal(signal.SIGHUP, request_stop)

    def log_of(self, name: str) -> Path:
        return self._logs / f"{name}.log"

    def is_failing(self, name: str) -> bool:
        """It has died, and has not run steadily since."""
        child = self._children[name]
        has_recovered = child.restart_at is None and time.monotonic() - child.started_at > STEADY_AFTER_S
        return child.failures > 0 and not has_recovered

    def start(self, program: Program, *, failures: int = 0) -> None:
        program.before_start()
        with self._open_log(program.name) as log:
            popen = subprocess.Popen(
                [*self._prefix, *program.command],
                cwd="/",
                env={**os.environ, **program.env},
                stdin=subprocess.DEVNULL,
                stdout=log if program.stdout is None else program.stdout,
                stderr=log,
                pass_fds=program.pass_fds,
                user=program.user.pw_uid if program.user else None,
                group=program.user.pw_gid if program.user else None,
                extra_groups=[] if program.user else None,
                # Ctrl-C must reach only the launcher, which stops the rest in order.
                start_new_session=True,
            )
        leader = Process(popen.pid)
        tree = ProcessTree(
            program.name, program.tier, program.stop_signal, program.grace_s, leader.identity, {leader}
        )
        self._children[program.name] = Child(program, popen, tree, time.monotonic(), failures)
        self._record()

    def run(self, program: Program) -> None:
        """Runs a program to its end, which must be a success."""
        self.start(program)
        popen = self._children[program.name].popen
        while popen.poll() is None:
            self.pause(awaited=program.name)
        self._children.pop(program.name).tree.kill()
        if popen.returncode != 0:
            raise self._failure(program.name, describe_exit(popen.returncode))

    def wait_until_ready(self, name: str, is_ready: Callable[[], bool], timeout_s: float) -> None:
        """A program that cannot start at all is reported, where one that dies later is restarted."""
        deadline = time.monotonic() + timeout_s
        while not is_ready():
            if (status := self._children[name].popen.poll()) is not None:
                raise self._failure(name, describe_exit(status))
            if time.monotonic() > deadline:
                raise self._failure(name, f"was not ready after {timeout_s:.0f} s")
            self.pause(awaited=name)

    def pause(self, seconds: float = POLL_S, *, awaited: str = "") -> None:
        time.sleep(seconds)
        if self._stop_requested:
            raise StopRequested
        for name, child in list(self._children.items()):
            if name != awaited and child.popen.poll() is not None:
                self._revive(child)
        if time.monotonic() - self._refreshed_at > REFRESH_INTERVAL_S:
            self._refreshed_at = time.monotonic()
            if processes.refresh(self._trees()) or not self._is_recorded:
                self._record()
            for name in self._children:
                rotate_if_full(self.log_of(name), self._log_limit_bytes)

    def _record(self) -> None:
        self._is_recorded = False
        with suppress(OSError):  # a full disk is no reason to stop the site
            processes.save(self._process_file, self._trees())
            self._is_recorded = True

    def _open_log(self, name: str) -> BinaryIO:
        rotate_if_full(self.log_of(name), self._log_limit_bytes)
        try:
            return self.log_of(name).open("ab")
        except OSError as error:
            say(f"{name} runs without a log. Cannot open {self.log_of(name)}: {error.strerror}")
            return Path(os.devnull).open("ab")

    def _lacks_room(self) -> bool:
        with suppress(OSError):
            return is_disk_full(self._logs)
        return False

    def _revive(self, child: Child) -> None:
        now = time.monotonic()
        if child.restart_at is None:
            child.tree.kill()
            if now - child.started_at > STEADY_AFTER_S:
                child.failures = 0
            self._back_off(child, describe_exit(child.popen.returncode))
            return
        has_room_again = child.lacked_room and not self._lacks_room()
        if has_room_again or now >= child.restart_at:
            try:
                self.start(child.program, failures=0 if has_room_again else child.failures)
            except OSError as error:
                self._back_off(child, f"could not be started ({error.strerror})")

    def _back_off(self, child: Child, what_happened: str) -> None:
        program = child.program
        wait_s = min(program.back_off_factor**child.failures, program.longest_back_off_s)
        child.restart_at, child.lacked_room = time.monotonic() + wait_s, self._lacks_room()
        child.failures += 1
        advice = "The disk is full." if child.lacked_room else f"See {self.log_of(program.name)}"
        if child.failures < FAILURES_TOLD:
            say(f"{program.name} {what_happened}; starting it again in {wait_s:.0f} s. {advice}")
        elif child.failures == FAILURES_TOLD:
            say(
                f"{program.name} keeps failing. It is tried again less and less often, "
                f"with no further notice. {advice}"
            )

    def _trees(self) -> list[ProcessTree]:
        return [child.tree for child in self._children.values()]

    def _failure(self, name: str, what_happened: str) -> UserError:
        from backend.common.logs import readable  # slow to import

        log = self.log_of(name)
        if self._lacks_room():
            return UserError(f"{name} {what_happened}. The disk of {self._logs} is full. Make room.")
        entries = map(readable, log.read_text(errors="replace").splitlines()[-10:])
        last_lines = "\n".join(entries).splitlines()[-10:]
        return UserError("\n  ".join([f"{name} {what_happened}. The end of {log} says:", *last_lines]))


def rotate_if_full(log: Path, limit_bytes: int) -> None:
    """Copies and empties it, since its writer holds it open. Opened to append, that goes on at the new end."""
    draft = log.with_suffix(".log.new")
    with suppress(OSError):
        if not 0 < limit_bytes < log.stat().st_size:
            return
        try:
            shutil.copyfile(log, draft)
            os.truncate(log, 0)
            # Only now, since on a full disk the older files must not be pushed out for nothing.
            older = [log.with_suffix(f".log.{number}") for number in range(OLDER_LOGS, 0, -1)]
            for target, source in pairwise([*older, draft]):
                if source.exists():
                    source.replace(target)
        finally:
            draft.unlink(missing_ok=True)
