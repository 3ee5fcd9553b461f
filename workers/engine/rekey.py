"""Changes the lab's keys in the authorized_keys of a device and of its jump host."""

from hashlib import sha256

import asyncssh

from backend.bench.authorized_keys import KeyChange
from backend.bench.progress import LogEntry
from backend.bench.testbeds import Access
from workers.engine.errors import DeviceError
from workers.engine.login import jump_name
from workers.engine.observer import Observer
from workers.engine.ssh import Connection

FILES = ("/etc/dropbear/authorized_keys", "$HOME/.ssh/authorized_keys")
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


async def change_keys(
    access: Access,
    key: asyncssh.SSHKey,
    observer: Observer,
    change: KeyChange,
    next_key: asyncssh.SSHKey | None,
) -> None:
    """`key` must be among the wanted ones. A login with `next_key` then shows that it was taken."""
    name = access.name or "the device"
    # As the user who logs in, whose file it is. A jump host has no sudo.
    hops = {name: access.model_copy(update={"namespace": None})}
    if access.jump:
        hops[jump_name(name)] = Access(**access.jump.model_dump())
    for hop_name, hop in hops.items():
        async with Connection(hop, key, hop_name, as_root=False) as connection:
            await _change_files(connection, observer, change)
    # A key with a forced command would pass a bare login.
    async with Connection(hops[name], next_key or key, as_root=False) as connection:
        await connection.run(":", TIMEOUT_S)


async def _change_files(connection: Connection, observer: Observer, change: KeyChange) -> None:
    files = {file: await _read(connection, file) for file in FILES}
    if not any(map(change.concerns, files.values())):
        raise DeviceError(
            f"{connection.name} keeps the lab's key in neither of the usual files. Change its keys by hand."
        )
    for file, before in files.items():
        after = change.of_file(before)
        if after == before:
            continue
        if (await connection.run(_IS_IN_RAM.format(file=file), TIMEOUT_S)).status == 0:
            raise DeviceError(
                f"{connection.name} keeps {file} in RAM, so a reboot would undo the change. Where its keys "
                "are set, such as on its web page, make these the lab's only ones:\n"
                + "\n".join(change.wanted)
            )
        script = _REPLACE.format(
            file=file, before=sha256(before).hexdigest(), after=sha256(after).hexdigest()
        )
        await connection.pipe(script, TIMEOUT_S, [after], max_bytes=MAX_FILE_BYTES)
        # Another device's errand may have made the same change to a host that they share.
        if await _read(connection, file) != after:
            raise DeviceError(
                f"On {connection.name}, {file} could not be changed, and is as it was. "
                "Check that its folder is writable and has room."
            )
        observer.log(LogEntry(place="device", kind="note", text=f"Changed {file} on {connection.name}."))


async def _read(connection: Connection, file: str) -> bytes:
    return await connection.pipe(f'cat "{file}"', TIMEOUT_S, [], max_bytes=MAX_FILE_BYTES)
