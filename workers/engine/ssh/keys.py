"""The keys of a device and of its jump host: the lab's in their authorized_keys, and their own host keys."""

from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

import asyncssh

from backend.bench.devices.authorized_keys import KeyChange
from backend.bench.devices.testbeds import Access, OtherHostKeys, check_public_key, fingerprint, key_type
from workers.engine.errors import DeviceError, KeyRefused
from workers.engine.observer import Observer
from workers.engine.ssh.connection import Connection
from workers.engine.ssh.login import HOST_KEY_TYPES, hops, lets_anyone_in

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
LISTING_TIMEOUT_S = 30
MAX_LISTING_BYTES = 2**16
_PUBLIC_HALVES = """
for file in /etc/dropbear/*host*key; do PATH=$PATH:/usr/sbin dropbearkey -y -f "$file"; done
cat /etc/ssh/*host*key.pub
"""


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


async def with_all_host_keys(access: Access, key: asyncssh.SSHKey) -> Access:
    """Adds those of other types, so that a build which lacks one type still has a pinned key."""
    own = hops(access)
    async with Connection(own["device"], key) as connection:
        learned: dict[str, object] = {"other_host_keys": await _other_keys(connection)}
    if access.jump:
        # A jump host may allow nothing but forwarding.
        with suppress(DeviceError):
            async with Connection(own["jump"], key, as_root=False) as connection:
                others = await _other_keys(connection)
            learned["jump"] = access.jump.model_copy(update={"other_host_keys": others})
    return access.model_copy(update=learned)


async def _other_keys(connection: Connection) -> OtherHostKeys | None:
    """A key counts if the device names it over a pinned connection, and its server offers it too.

    Whoever sits in between could answer a scan, and a key file that no server uses may be anyone's. A type that
    is missing today stays pinned: the next build may have it again.
    """
    login = connection.access
    confirmed, *known = login.host_keys
    others = {key_type(each): each for each in known}
    listing = await connection.pipe(_PUBLIC_HALVES, LISTING_TIMEOUT_S, [], max_bytes=MAX_LISTING_BYTES)
    named = _keys_in(listing.decode(errors="replace"))
    for kind in HOST_KEY_TYPES:
        of_kind = {each for each in named if key_type(each) == kind}
        if of_kind - set(login.host_keys) and (offered := await connection.server.offers(kind)):
            others |= {kind: offered} if offered in of_kind - {confirmed} else {}
    keys = tuple(others[kind] for kind in sorted(others))
    return OtherHostKeys(learned_with=fingerprint(confirmed), keys=keys) if keys else None


def _keys_in(listing: str) -> set[str]:
    found = set()
    for line in listing.splitlines():
        with suppress(ValueError):
            found.add(check_public_key(line))
    return found
