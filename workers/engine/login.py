"""Logs in to an SSH server whose host key is pinned, or says why that cannot be done."""

import asyncio
import errno
import socket
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any, Literal

import asyncssh

from backend.bench.testbeds import Access, Login, check_public_key, fingerprint
from workers.engine.errors import DeviceError, HostKeyChanged, Unreachable

CONNECT_TIMEOUT_S = 20
# Patient, because the connection may share a saturated link and a CPU at 99%.
KEEPALIVE_S = 10
KEEPALIVES_MISSED = 3
MAX_HOST_KEY_BYTES = 4096
# RSA last: a Dropbear that has no RSA key still offers rsa-sha2-256, and hangs up if that is chosen.
_HOST_KEY_ALGORITHMS = (
    "ssh-ed25519",
    *(f"ecdsa-sha2-nistp{bits}" for bits in (256, 384, 521)),
    "rsa-sha2-512",
    "rsa-sha2-256",
    "ssh-rsa",
)
# Nothing from the account that the worker happens to run under.
_OWN_SETTINGS_ONLY: dict[str, Any] = {"config": None, "agent_path": None, "x509_trusted_certs": None}


async def scan_host_key(access: Access, key: asyncssh.SSHKey) -> tuple[Literal["jump", "device"], str]:
    """The key of the first hop that is not pinned, for a person to confirm. Never logs in to that hop."""
    name = access.name or "the device"
    if not access.jump:
        return "device", await _offered_key(access, name, None)
    if not access.jump.host_key:
        return "jump", await _offered_key(access.jump, jump_name(name), None)
    with closing(await log_in(access.jump, key, jump_name(name), None)) as jump:
        return "device", await _offered_key(access, name, jump)


def jump_name(name: str) -> str:
    return f"the jump host of {name}"


async def _offered_key(
    login: Login,
    name: str,
    jump: asyncssh.SSHClientConnection | None,
    algorithms: Sequence[str] = _HOST_KEY_ALGORITHMS,
) -> str:
    try:
        async with asyncio.timeout(CONNECT_TIMEOUT_S):
            options = asyncssh.SSHClientConnectionOptions(
                username=login.user, client_keys=None, known_hosts=None, **_OWN_SETTINGS_ONLY
            )
            offered = await asyncssh.get_server_host_key(
                login.address,
                login.port,
                tunnel=jump or (),
                server_host_key_algs=algorithms,
                config=None,
                options=options,
            )
    # asyncssh passes on whatever error a malformed packet causes in it.
    except Exception as error:
        raise Unreachable(_explain_no_connection(login, name, error)) from None
    if offered is None:
        raise DeviceError(f"{name} offers no host key. Give its SSH server one.")
    if len(offered.public_data) <= MAX_HOST_KEY_BYTES:
        with suppress(ValueError):
            return check_public_key(offered.export_public_key().decode())
    raise DeviceError(f"{name} offers a host key of a kind or size that cannot be pinned. Give it another.")


async def log_in(
    login: Login,
    key: asyncssh.SSHKey,
    name: str,
    jump: asyncssh.SSHClientConnection | None,
    *,
    may_retry: bool = True,
) -> asyncssh.SSHClientConnection:
    if not login.host_key:
        offered = await _offered_key(login, name, jump)
        raise DeviceError(
            f"No host key is pinned for {name}. It offers {fingerprint(offered)}. If the device itself shows "
            f"that fingerprint, pin it:\nhost_key: {offered}"
        )
    try:
        pinned = asyncssh.import_public_key(login.host_key)
    except asyncssh.KeyImportError:
        raise DeviceError(f"The host key given for {name} is damaged. Copy the whole of it again.") from None
    try:
        async with asyncio.timeout(CONNECT_TIMEOUT_S):
            return await asyncssh.connect(
                login.address,
                login.port,
                tunnel=jump or (),
                username=login.user,
                client_keys=[key],
                preferred_auth="publickey",
                known_hosts=([pinned], [], []),
                # asyncssh unpacks a packet whole, so a small one could take hundreds of megabytes.
                compression_algs=None,
                keepalive_interval=KEEPALIVE_S,
                keepalive_count_max=KEEPALIVES_MISSED,
                **_OWN_SETTINGS_ONLY,
            )
    except asyncssh.PermissionDenied:
        raise DeviceError(_explain_refused_key(login, name, key)) from None
    except Exception as error:
        # A server whose new key is of another type fails the key exchange, or just hangs up.
        if isinstance(error, asyncssh.Error | ConnectionResetError | BrokenPipeError):
            offered = await _current_key(login, name, jump, pinned)
            if offered != login.host_key:
                raise HostKeyChanged(_explain_changed_key(name, login.host_key, offered)) from None
            # It answers, and with the right key, so the login was only cut off.
            if may_retry:
                return await log_in(login, key, name, jump, may_retry=False)
        raise Unreachable(_explain_no_connection(login, name, error)) from None


async def _current_key(
    login: Login, name: str, jump: asyncssh.SSHClientConnection | None, pinned: asyncssh.SSHKey
) -> str:
    """Of the pinned type if it has one, since an upgrade may have added a key of another."""
    same_type = [each.decode() for each in pinned.sig_algorithms if b"@" not in each]
    try:
        return await _offered_key(login, name, jump, same_type)
    except Unreachable:
        offered = await _offered_key(login, name, jump)
    # It answers now, so ask again: a server that was only just starting has not changed its key.
    try:
        return await _offered_key(login, name, jump, same_type)
    except Unreachable:
        return offered


def _explain_changed_key(name: str, pinned: str, offered: str) -> str:
    return (
        f"The host key of {name} has changed: {fingerprint(pinned)} is pinned, and it now offers "
        f"{fingerprint(offered)}. Nothing was sent to it. If it was reset or replaced, confirm the new key; "
        "if not, another machine is answering at its address."
    )


def _explain_refused_key(login: Login, name: str, key: asyncssh.SSHKey) -> str:
    cure = "Add the public key to /etc/dropbear/authorized_keys (OpenWrt) or ~/.ssh/authorized_keys (Linux)."
    if key.get_algorithm() != "ssh-rsa":
        cure += " Dropbear before OpenWrt 21.02, and on small-flash routers, accepts only RSA keys."
    return f"{name} refused the key {key.get_fingerprint()} for the user {login.user}. {cure}"


def _explain_no_connection(login: Login, name: str, error: Exception) -> str:
    if isinstance(error, socket.gaierror):
        cause = "that name is not known. Check its spelling, or give an IP address"
    elif isinstance(error, TimeoutError):
        cause = (
            f"no SSH server answered within {CONNECT_TIMEOUT_S} s. Check its power, cable, address and port"
        )
    elif isinstance(error, OSError) and error.errno == errno.ECONNREFUSED:
        cause = "the connection was refused. Check the port, and that its SSH server runs"
    elif isinstance(error, OSError) and error.errno in (errno.EHOSTUNREACH, errno.ENETUNREACH):
        cause = "there is no route to it. Check its power, cable and address"
    elif isinstance(error, asyncssh.ChannelOpenError):
        cause = (
            "its jump host cannot connect to it. Check the address, and that the jump host allows forwarding"
        )
    else:
        cause = f"{str(error)[:200].rstrip('.')}. Check that an SSH server listens on that port"
    return f"Cannot reach {name} at {login.address} port {login.port}: {cause}."
