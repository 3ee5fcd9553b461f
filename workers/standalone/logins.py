"""Gets the key onto hosts that lack it, asking in the terminal. A password is used for one login, and dropped."""

import asyncio
import sys
from collections.abc import Iterable

import asyncssh
import click
from rich.console import Console

from backend.bench.devices.testbeds import Access, Testbed
from backend.bench.errors import UserError
from workers.engine.errors import KeyRefused
from workers.engine.rig import name_of
from workers.engine.ssh.keys import install_key, welcome
from workers.engine.ssh.login import hops
from workers.standalone.terminal import TerminalLog, plain

PASSWORD_TRIES = 3


def distinct(accesses: Iterable[Access]) -> list[Access]:
    """The first of those that share an account, as the namespaces of one host do."""
    found: dict[object, Access] = {}
    for each in accesses:
        found.setdefault((each.address, each.port, each.user, each.jump), each)
    return list(found.values())


def offer_key_where_refused(testbed: Testbed, key: asyncssh.SSHKey, console: Console) -> None:
    """Before a run. Without a terminal there is nobody to ask, and the run's own error names the cure."""
    if not sys.stdin.isatty():
        return
    named = [
        each.model_copy(update={"name": name_of(place, testbed)}) for place, each in testbed.places.items()
    ]
    for hop in distinct(hop for each in named for hop in hops(each).values()):
        try:
            asyncio.run(welcome(hop, key))
        except KeyRefused as refusal:
            _install_with_password(hop, key, console, refusal, is_agreed=False)


def offer_key(access: Access, key: asyncssh.SSHKey, console: Console, *, is_agreed: bool) -> None:
    """Also where no key is needed yet. A jump host must have it already."""
    hop = hops(access)["device"]
    try:
        found = asyncio.run(welcome(hop, key))
    except KeyRefused as refusal:
        _install_with_password(hop, key, console, refusal, is_agreed=is_agreed)
        return
    if not found.lets_anyone_in:
        return
    lacks = "" if found.has_key else " Your key is not there."
    warning = f"Anyone can log in to {hop.name} as {hop.user}, with no password. Set one there with `passwd`."
    console.print(plain(warning + lacks, "yellow"))
    if found.has_key:
        return
    if is_agreed or (sys.stdin.isatty() and _agrees(hop)):
        asyncio.run(install_key(hop, key, TerminalLog(console), None))
    else:
        console.print(plain("To flash it, or to get in once it has a password, add --install-key.", "yellow"))


def _install_with_password(
    hop: Access, key: asyncssh.SSHKey, console: Console, refusal: KeyRefused, *, is_agreed: bool
) -> None:
    if not sys.stdin.isatty():
        raise UserError(f"{refusal} There is no terminal to ask for the password in.")
    console.print(plain(f"The key {key.get_fingerprint()} is refused by {hop.name}."))
    if not (is_agreed or _agrees(hop)):
        raise refusal
    for tries_left in reversed(range(PASSWORD_TRIES)):
        password = click.prompt(f"Password of {hop.user} on {hop.name} (not kept)", hide_input=True, err=True)
        try:
            asyncio.run(install_key(hop, key, TerminalLog(console), password))
        except KeyRefused as error:
            if not tries_left:
                raise
            console.print(plain(str(error), "yellow"))
        else:
            return


def _agrees(hop: Access) -> bool:
    return click.confirm(f"Install the key for {hop.user} on {hop.name}?", default=True, err=True)
