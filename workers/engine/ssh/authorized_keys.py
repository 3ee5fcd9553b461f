"""Installs and changes the lab's keys in the authorized_keys of a device and of its jump host."""

from hashlib import sha256
from typing import NamedTuple

import asyncssh

from backend.bench.devices.authorized_keys import KeyChange
from backend.bench.devices.testbeds import Access
from workers.engine.errors import DeviceError, KeyRefused
from workers.engine.observer import Observer
from workers.engine.ssh.connection import Connection
from workers.engine.ssh.login import hops, lets_anyone_in

OPENWRT_FILE, USERS_FILE = FILES = ("/etc/dropbear/authorized_keys", "$HOME/.ssh/authorized_keys")
MAX_FILE_BYTES = 2**20
TIMEOUT_S = 60
# The file is replaced in one rename, and only by a copy that is whole: a router's flash may be full.
_REPLACE = """
file=$(readlink -f "{file}") && draft=$file.tunnelbench-$$ || exit
trap 'rm -f "$draft"' EXIT
cp -p "$file" "$draft" && [ "$(sha256sum <"$draft")" = "{before}  -" ] &&
    cat >"$draft" && [ "$(sha256sum <"$draft")" = "{after}  -" ] &&
    sync && mv "$draft" "$file" && sync
"""
# DD-WRT and its kin write it to /tmp from NVRAM at each boot. OpenWrt overlays /tmp/root when its flash is full.
_IS_IN_RAM = """readlink -f "{file}" | grep -q ^/tmp/ || grep -q '^overlayfs:/tmp/root / ' /proc/mounts"""
_IS_OPENWRTS_ROOT = '[ "$(id -u)" = 0 ] && [ -e /etc/openwrt_release -o -e /etc/config/dropbear ]'
# SSH servers ignore a file that others may write. Without its folder, a file cannot be seen to lie in RAM.
_CREATE = 'file="{file}"; umask 077; mkdir -p "${{file%/*}}" && {{ [ -e "$file" ] || : >>"$file"; }}'


class Welcome(NamedTuple):
    """How a server that did not refuse the login came to allow it."""

    lets_anyone_in: bool
    has_key: bool


async def welcome(hop: Access, key: asyncssh.SSHKey) -> Welcome:
    """`hop` is one of `hops`. Raises KeyRefused."""
    async with Connection(hop, key, as_root=False) as connection:
        if not lets_anyone_in(await connection.client()):
            return Welcome(lets_anyone_in=False, has_key=True)
        content = await _read(connection, await _file_in_use(connection))
    return Welcome(lets_anyone_in=True, has_key=_adding(key).concerns(content))


async def install_key(hop: Access, key: asyncssh.SSHKey, observer: Observer, password: str | None) -> None:
    """Adds one line, unless the file has the key. `hop` is one of `hops`, and its host key is pinned."""
    change = _adding(key)
    async with Connection(hop, key, as_root=False, password=password) as connection:
        file = await _file_in_use(connection)
        await connection.run(_CREATE.format(file=file), TIMEOUT_S)
        before = await _read(connection, file)
        await _replace(connection, observer, change, file, before, change.installed_in(before))
    try:
        await _try_key(hop, key)
    except KeyRefused:
        causes = "only the user may write the file and its folders, and that its SSH server reads that file"
        if key.get_algorithm() != "ssh-rsa":
            causes += ". Some Dropbears accept only RSA keys"
        raise DeviceError(
            f"The key is in {file} on {connection.name}, but is still refused. Check that {causes}."
        ) from None


def _adding(key: asyncssh.SSHKey) -> KeyChange:
    kind, blob, *_ = key.export_public_key().decode().split()
    return KeyChange(wanted=(f"{kind} {blob} tunnelbench",), unwanted=())


async def _file_in_use(connection: Connection) -> str:
    """OpenWrt patches Dropbear to read root's keys from /etc/dropbear, and from nowhere else."""
    is_openssh = "OpenSSH" in (await connection.client()).get_extra_info("server_version")
    is_patched = not is_openssh and (await connection.run(_IS_OPENWRTS_ROOT, TIMEOUT_S)).status == 0
    return OPENWRT_FILE if is_patched else USERS_FILE


async def change_keys(
    access: Access,
    key: asyncssh.SSHKey,
    observer: Observer,
    change: KeyChange,
    next_key: asyncssh.SSHKey | None,
) -> None:
    """`key` must be among the wanted ones. A login with `next_key` then shows that it was taken."""
    # As the user who logs in, whose file it is. A jump host has no sudo.
    own = hops(access)
    for hop in reversed(own.values()):
        async with Connection(hop, key, as_root=False) as connection:
            await _change_files(connection, observer, change)
    await _try_key(own["device"], next_key or key)


async def _try_key(hop: Access, key: asyncssh.SSHKey) -> None:
    """A key with a forced command would pass a bare login."""
    async with Connection(hop, key, as_root=False) as connection:
        await connection.run(":", TIMEOUT_S)


async def _change_files(connection: Connection, observer: Observer, change: KeyChange) -> None:
    files = {file: await _read(connection, file) for file in FILES}
    if not any(map(change.concerns, files.values())):
        is_open = lets_anyone_in(await connection.client())
        cure = "Install it on the device's page" if is_open else "Change its keys by hand"
        raise DeviceError(f"{connection.name} keeps the lab's key in neither of the usual files. {cure}.")
    for file, before in files.items():
        await _replace(connection, observer, change, file, before, change.of_file(before))


async def _replace(
    connection: Connection, observer: Observer, change: KeyChange, file: str, before: bytes, after: bytes
) -> None:
    if after == before:
        return
    if (await connection.run(_IS_IN_RAM.format(file=file), TIMEOUT_S)).status == 0:
        raise DeviceError(
            f"{connection.name} keeps {file} in RAM, so a reboot would undo the change. Where its keys "
            "are set, such as on its web page, make these the lab's only ones:\n" + "\n".join(change.wanted)
        )
    script = _REPLACE.format(file=file, before=sha256(before).hexdigest(), after=sha256(after).hexdigest())
    await connection.pipe(script, TIMEOUT_S, [after], max_bytes=MAX_FILE_BYTES)
    # Another device's errand may have made the same change to a host that they share.
    if await _read(connection, file) != after:
        raise DeviceError(
            f"On {connection.name}, {file} could not be changed, and is as it was. "
            "Check that its folder is writable and has room."
        )
    observer.note(f"Changed {file} on {connection.name}.", "device")


async def _read(connection: Connection, file: str) -> bytes:
    return await connection.pipe(f'cat "{file}"', TIMEOUT_S, [], max_bytes=MAX_FILE_BYTES)
