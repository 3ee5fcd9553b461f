"""The one place where commands become shell text."""

import shlex
from functools import cache
from pathlib import Path

from backend.bench.steps import Command

# Some routers call their root "admin", and have no sudo.
_AS_ROOT = ("sh", "-c", '[ "$(id -u)" = 0 ] || set -- sudo -n "$@"; exec "$@"', "sh")


def line(command: Command) -> str:
    return shlex.join(command)


def entered(command: Command, *, sudo: bool, namespace: str | None) -> Command:
    return (*(_AS_ROOT if sudo else ()), *(("ip", "netns", "exec", namespace) if namespace else ()), *command)


def assign(**values: object) -> str:
    return "".join(f"{name}={shlex.quote(str(value))}\n" for name, value in values.items())


def write(name: str, text: str) -> str:
    """printf is built in, so the text shows in no process list."""
    return f"printf %s {shlex.quote(text)} >{shlex.quote(name)}"


@cache
def script(name: str) -> str:
    """A file of scripts/, less the comment lines that a device has no use for."""
    lines = (Path(__file__).parent / "scripts" / f"{name}.sh").read_text().splitlines()
    return "".join(
        f"{each.strip()}\n" for each in lines if each.strip() and not each.lstrip().startswith("#")
    )
