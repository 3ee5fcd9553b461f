"""Changes to a device, as data. Tunnels return them; the engine carries them out and undoes them."""

from dataclasses import dataclass, field

from backend.bench.devices.testbeds import Place
from backend.bench.needs import Module

Command = tuple[str, ...]


def command(words: str, *values: object) -> Command:
    """Split `words` on spaces, then put each value in for a `{}`, so that a value never becomes two words."""
    if words.count("{}") != len(values):
        raise ValueError(f"{words!r} does not take {len(values)} values")
    remaining = iter(values)
    return tuple(
        word.format(*[next(remaining) for _ in range(word.count("{}"))]) if "{}" in word else word
        for word in words.split()
    )


@dataclass(frozen=True)
class Change:
    """A command with the one that reverses it. `undo` is None where an earlier step's undo covers it."""

    place: Place
    do: Command
    undo: Command | None = None
    module: Module | None = None
    """The kernel module whose absence makes `do` fail. Built-in ones cannot be told from outside."""
    must_undo: bool = False
    """For a change that shows among no links, addresses, routes or firewall rules, and outlives the interface.

    If `do` succeeded and `undo` fails, the device counts as not clean.
    """
    unsupported: str | None = None
    """Where a failure of `do` means that the device cannot do this at all, the message that says so."""


@dataclass(frozen=True)
class File:
    """A file in the run's folder, which is every command's working directory. Its text is never logged."""

    place: Place
    name: str
    text: str = field(repr=False)


@dataclass(frozen=True)
class Daemon:
    """A program that stays in the foreground. The engine detaches it, and ends it by its pid."""

    place: Place
    name: str
    run: Command


@dataclass(frozen=True)
class Wait:
    """A command that is repeated until it succeeds."""

    place: Place
    until: Command
    what: str


Step = Change | File | Daemon | Wait
