"""`tunnelbench up`: everything, from an empty folder to a site that answers, until a signal stops it."""

import errno
import os
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import NoReturn

from backend.bench.errors import UserError
from workers.ops.launcher import roles
from workers.ops.launcher.installation import Installation
from workers.ops.launcher.processes import Tier
from workers.ops.launcher.supervisor import Program, StopRequested, Supervisor
from workers.ops.launcher.terminal import say

ADDRESS = "127.0.0.1"
ALLOWED_HOSTS = "TUNNELBENCH_ALLOWED_HOSTS"
SITE_URL = "TUNNELBENCH_SITE_URL"
WATCH_INTERVAL_S = 0.25
# A guest that cannot boot keeps a core busy for up to 5 minutes each time.
LAB = Program("lab", [], tier=Tier.LAB, grace_s=20, back_off_factor=8, longest_back_off_s=6 * 3600)

Pause = Callable[[], None]


def run(*, port: int, lab: bool, router_image: Path | None) -> None:
    installation = Installation()
    with (
        suppress(StopRequested),
        installation.claim("up") as supervisor,
        site(installation, supervisor, port) as environment,
    ):
        if notice := roles.mail_notice():
            say(notice)
        say(f"Logs are in {installation.logs}. Ctrl-C stops everything.")
        if lab:
            options = [f"--router-image={router_image.absolute()}"] if router_image else []
            with virtual_lab(supervisor, environment, *options) as pause:
                forever(pause)
        forever(lambda: supervisor.pause(WATCH_INTERVAL_S))


@contextmanager
def site(installation: Installation, supervisor: Supervisor, port: int) -> Iterator[dict[str, str]]:
    """Starts the servers and the workers of a claimed home, and yields their environment."""
    # The port is taken after the claim, because a crashed start's web server may still hold it.
    with _listen(port) as listener:
        port = listener.getsockname()[1]
        supervisor.stop_on_signals()
        say(f"Starting tunnelbench in {installation.home}")
        with installation.storage(supervisor) as storage:
            environment = roles.environment() | storage
            environment[SITE_URL] = os.environ.get(SITE_URL) or f"http://{ADDRESS}:{port}"
            if hosts := os.environ.get(ALLOWED_HOSTS):
                # The health check and the printed URL use the address, whatever the site's public name.
                environment[ALLOWED_HOSTS] = f"{hosts},{ADDRESS}"
            try:
                _start_site(supervisor, listener, environment)
                yield environment
            except StopRequested:
                say("Stopping. A running job first cleans its devices.")
                raise


@contextmanager
def virtual_lab(supervisor: Supervisor, environment: dict[str, str], *options: str) -> Iterator[Pause]:
    """Starts the lab, and yields a pause that also passes its progress on to the terminal."""
    # A file, because a pipe would break under the lab if the launcher were killed.
    path = supervisor.log_of("lab-progress")
    with path.open("wb") as written, path.open(errors="replace") as progress:
        command = roles.python_module("workers.virtual_lab.service", *options)
        supervisor.start(replace(LAB, command=command, env=environment, stdout=written.fileno()))
        unfinished = ""
        said: set[str] = set()

        def pause() -> None:
            nonlocal unfinished
            supervisor.pause(WATCH_INTERVAL_S)
            *lines, unfinished = (unfinished + progress.read()).split("\n")
            for line in lines:
                if line not in said or not supervisor.is_failing("lab"):
                    say(f"Virtual lab: {line}")
                said.add(line)

        yield pause


def forever(pause: Pause) -> NoReturn:
    """Until a signal makes the pause raise StopRequested."""
    while True:
        pause()


def _listen(port: int) -> socket.socket:
    """The launcher owns the socket, so the port stays ours while the web server restarts."""
    try:
        return socket.create_server((ADDRESS, port))
    except OSError as error:
        cause = "another program is using it" if error.errno == errno.EADDRINUSE else error.strerror
        raise UserError(f"Cannot listen on port {port}: {cause}. Choose another with --port.") from None


def _start_site(supervisor: Supervisor, listener: socket.socket, environment: dict[str, str]) -> None:
    prepare = roles.python_module("workers.cli", "prepare")
    supervisor.run(Program("prepare", prepare, env=environment, stdout=sys.stdout.fileno()))

    port = listener.getsockname()[1]
    bind = f"fd://{listener.fileno()}"
    web = roles.command("web", bind=bind)
    supervisor.start(Program("web", web, env=environment, pass_fds=(listener.fileno(),)))
    supervisor.wait_until_ready("web", lambda: _is_healthy(port), timeout_s=120)

    # After the web server, which would otherwise compete with them for the CPU while the user waits.
    for role in ("jobs", "upkeep", "beat"):
        supervisor.start(Program(role, roles.command(role, bind=bind), env=environment, grace_s=45))
    say(f"tunnelbench is at http://{ADDRESS}:{port}/", sys.stdout)


def _is_healthy(port: int) -> bool:
    try:
        with closing(HTTPConnection(ADDRESS, port, timeout=2)) as connection:
            connection.request("GET", "/healthz")
            return connection.getresponse().status == 200
    except (OSError, HTTPException):
        return False
