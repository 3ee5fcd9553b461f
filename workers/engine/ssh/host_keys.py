"""Learns a device's host keys of other types, so that a build which lacks one type still has a pinned key."""

from contextlib import suppress

import asyncssh

from backend.bench.devices.testbeds import Access, OtherHostKeys, check_public_key, fingerprint, key_type
from workers.engine.errors import DeviceError
from workers.engine.ssh.connection import Connection
from workers.engine.ssh.login import HOST_KEY_TYPES, hops

TIMEOUT_S = 30
MAX_LISTING_BYTES = 2**16
_PUBLIC_HALVES = """
for file in /etc/dropbear/*host*key; do PATH=$PATH:/usr/sbin dropbearkey -y -f "$file"; done
cat /etc/ssh/*host*key.pub
"""


async def with_all_host_keys(access: Access, key: asyncssh.SSHKey) -> Access:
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
    listing = await connection.pipe(_PUBLIC_HALVES, TIMEOUT_S, [], max_bytes=MAX_LISTING_BYTES)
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
