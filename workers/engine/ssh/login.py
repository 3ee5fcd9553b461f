"""Logs in to an SSH server whose host key is pinned, or says why that cannot be done."""

import asyncio
import errno
import socket
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

import asyncssh

from backend.bench.devices.testbeds import Access, Hop, Login, check_public_key, fingerprint, key_type
from workers.engine.errors import DeviceError, HostKeyChanged, KeyRefused, Unreachable
from workers.engine.ssh.jump import RelayFailed, Tunnel, through

CONNECT_TIMEOUT_S = 20
# Patient, because the connection may share a saturated link and a CPU at 99%.
KEEPALIVE_S = 10
KEEPALIVES_MISSED = 3
MAX_HOST_KEY_BYTES = 4096
# RSA last: a Dropbear that has no RSA key still offers rsa-sha2-256, and hangs up if that is chosen.
HOST_KEY_TYPES = ("ssh-ed25519", *(f"ecdsa-sha2-nistp{bits}" for bits in (256, 384, 521)), "ssh-rsa")
_RSA_ALGORITHMS = ("rsa-sha2-512", "rsa-sha2-256", "ssh-rsa")
_HOST_KEY_ALGORITHMS = (*HOST_KEY_TYPES[:-1], *_RSA_ALGORITHMS)
_REFUSED = (
    "the connection was refused. OpenWrt's firewall rejects SSH on the WAN port: give the router's LAN address, "
    "with the client as its jump host if only the client is on that LAN. Otherwise check the port, and that "
    "its SSH server runs"
)
_BY_HAND = "add the public key to /etc/dropbear/authorized_keys (OpenWrt) or ~/.ssh/authorized_keys (Linux)"
# Nothing from the account that the worker happens to run under.
_OWN_SETTINGS_ONLY: dict[str, Any] = {"config": None, "agent_path": None, "x509_trusted_certs": None}


class _Credentials(asyncssh.SSHClient):
    """Hands the key over only when it is asked for, and so learns whether the server wants any."""

    def __init__(self, key: asyncssh.SSHKey) -> None:
        self._key = key
        self.was_asked = False

    def public_key_auth_requested(self) -> asyncssh.SSHKey | None:
        was_asked, self.was_asked = self.was_asked, True
        return None if was_asked else self._key


def lets_anyone_in(client: asyncssh.SSHClientConnection) -> bool:
    """As OpenWrt does until root has a password. Only for a login that was given no password."""
    credentials = client.get_owner()
    return isinstance(credentials, _Credentials) and not credentials.was_asked


def hops(access: Access) -> dict[Hop, Access]:
    """Each SSH server on the way, in order, outside any namespace and with a name."""
    name = access.name or "the device"
    own: dict[Hop, Access] = {}
    if access.jump:
        own["jump"] = Access(**access.jump.model_dump()).model_copy(update={"name": jump_name(name)})
    own["device"] = access.model_copy(update={"name": name})
    return {hop: each.model_copy(update={"namespace": None}) for hop, each in own.items()}


def jump_name(name: str) -> str:
    return f"the jump host of {name}"


class _CutOff(Exception):
    """The server answered, but there was no login."""


@dataclass(frozen=True)
class SshServer:
    login: Login
    name: str
    jump: Tunnel | None = None

    async def offered_key(self, algorithms: Sequence[str] = _HOST_KEY_ALGORITHMS) -> str:
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                options = asyncssh.SSHClientConnectionOptions(
                    username=self.login.user, client_keys=None, known_hosts=None, **_OWN_SETTINGS_ONLY
                )
                offered = await asyncssh.get_server_host_key(
                    self.login.address,
                    self.login.port,
                    tunnel=self.jump or (),  # type: ignore[arg-type]  # asyncssh closes only tunnels that it opened
                    server_host_key_algs=algorithms,
                    config=None,
                    options=options,
                )
        # asyncssh passes on whatever error a malformed packet causes in it.
        except Exception as error:
            raise Unreachable(self._explain_no_connection(error)) from None
        if offered is None:
            raise DeviceError(f"{self.name} offers no host key. Give its SSH server one.")
        if len(offered.public_data) <= MAX_HOST_KEY_BYTES:
            with suppress(ValueError):
                return check_public_key(offered.export_public_key().decode())
        raise DeviceError(
            f"{self.name} offers a host key of a kind or size that cannot be pinned. Give it another."
        )

    async def offers(self, kind: str) -> str | None:
        """The server's key of one type, as anyone could answer. Raises Unreachable if it does not answer at all."""
        algorithms = _RSA_ALGORITHMS if kind == "ssh-rsa" else [kind]
        try:
            return await self.offered_key(algorithms)
        except Unreachable:
            await self.offered_key()
        # It answers now, so ask again: a server that was only just starting has not lost its key.
        try:
            return await self.offered_key(algorithms)
        except Unreachable:
            return None

    async def log_in(self, key: asyncssh.SSHKey, password: str | None = None) -> asyncssh.SSHClientConnection:
        """The password is sent only if the key is refused, and only to a server that has proved a pinned key."""
        if not self.login.host_key:
            offered = await self.offered_key()
            raise DeviceError(
                f"No host key is pinned for {self.name}. It offers {fingerprint(offered)}. If the device itself shows "
                f"that fingerprint, pin it:\nhost_key: {offered}"
            )
        pinned = sorted(self.login.host_keys, key=lambda each: key_type(each) == "ssh-rsa")
        # A server whose new key is of another type fails the key exchange, or just hangs up.
        with suppress(_CutOff):
            return await self._connect(key, password, pinned)
        # One type may have a new key while another is as pinned. Or the login was only cut off.
        host_key = await self._pinned_key_on_offer(pinned)
        try:
            return await self._connect(key, password, [host_key])
        except _CutOff as error:
            raise Unreachable(str(error)) from None

    async def _connect(
        self, key: asyncssh.SSHKey, password: str | None, host_keys: Sequence[str]
    ) -> asyncssh.SSHClientConnection:
        try:
            trusted = [asyncssh.import_public_key(each) for each in host_keys]
        except asyncssh.KeyImportError:
            raise DeviceError(
                f"The host key given for {self.name} is damaged. Copy the whole of it again."
            ) from None
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                return await asyncssh.connect(
                    self.login.address,
                    self.login.port,
                    tunnel=self.jump or (),
                    username=self.login.user,
                    client_factory=lambda: _Credentials(key),
                    client_keys=None,
                    password=password,
                    preferred_auth=["publickey", *(["password", "keyboard-interactive"] if password else [])],
                    known_hosts=(trusted, [], []),
                    # asyncssh unpacks a packet whole, so a small one could take hundreds of megabytes.
                    compression_algs=None,
                    keepalive_interval=KEEPALIVE_S,
                    keepalive_count_max=KEEPALIVES_MISSED,
                    **_OWN_SETTINGS_ONLY,
                )
        except asyncssh.PermissionDenied:
            refusal = self._explain_refused_password() if password else self._explain_refused_key(key)
            raise KeyRefused(refusal, self.name) from None
        except Exception as error:
            # Messages are stored, and a server's own words could repeat the password.
            cause = (
                Exception("it hung up") if password and isinstance(error, asyncssh.DisconnectError) else error
            )
            is_cut_off = isinstance(error, asyncssh.Error | ConnectionResetError | BrokenPipeError)
            raise (_CutOff if is_cut_off else Unreachable)(self._explain_no_connection(cause)) from None

    async def _pinned_key_on_offer(self, pinned: Sequence[str]) -> str:
        """Asks for each pinned type, since an upgrade may have added a key of another."""
        changed = None
        for kind in dict.fromkeys(map(key_type, pinned)):
            offered = await self.offers(kind)
            if offered and offered in pinned:
                return offered
            changed = changed or offered
        changed = changed or await self.offered_key()
        if changed in pinned:  # it hung up before, as a server does that is busy or starting
            return changed
        raise HostKeyChanged(self._explain_changed_key(changed))

    def _explain_changed_key(self, offered: str) -> str:
        return (
            f"The host key of {self.name} has changed: {fingerprint(self.login.host_keys[0])} is pinned, and it "
            f"now offers {fingerprint(offered)}. Nothing was sent to it. If it was reset or replaced, confirm the "
            "new key; if not, another machine is answering at its address."
        )

    def _explain_refused_key(self, key: asyncssh.SSHKey) -> str:
        cure = f"Install it with the password, on the device's page or with `tunnelbench testbed`, or {_BY_HAND}."
        if key.get_algorithm() != "ssh-rsa":
            cure += " Dropbear before OpenWrt 21.02, and on small-flash routers, accepts only RSA keys."
        return f"{self.name} refused the key {key.get_fingerprint()} for the user {self.login.user}. {cure}"

    def _explain_refused_password(self) -> str:
        return (
            f"{self.name} refused the password of {self.login.user}. Type it again. If its SSH server takes no "
            f"password for that user, as is usual for root on Linux, {_BY_HAND}."
        )

    def _explain_no_connection(self, error: Exception) -> str:
        if isinstance(error, socket.gaierror):
            cause = "that name is not known. Check its spelling, or give an IP address"
        elif isinstance(error, TimeoutError):
            cause = f"no SSH server answered within {CONNECT_TIMEOUT_S} s. Check its power, cable, address and port"
        elif isinstance(error, ConnectionRefusedError) or (
            isinstance(error, asyncssh.ChannelOpenError | RelayFailed) and "onnection refused" in str(error)
        ):
            cause = _REFUSED
        elif isinstance(error, RelayFailed):
            cause = (
                f"its jump host cannot connect to it from the namespace ({error}). Check the address and the "
                "namespace's name. The jump host's user needs root or passwordless sudo, and bash or nc"
            )
        elif isinstance(error, OSError) and error.errno in (errno.EHOSTUNREACH, errno.ENETUNREACH):
            cause = "there is no route to it. Check its power, cable and address"
        elif isinstance(error, asyncssh.ChannelOpenError):
            cause = "its jump host cannot connect to it. Check the address, and that the jump host allows forwarding"
        else:
            cause = f"{str(error)[:200].rstrip('.')}. Check that an SSH server listens on that port"
        return f"Cannot reach {self.name} at {self.login.address} port {self.login.port}: {cause}."


async def scan_host_key(access: Access, key: asyncssh.SSHKey) -> tuple[Hop, str]:
    """The key of the first hop that is not pinned, for a person to confirm. Never logs in to that hop."""
    name = access.name or "the device"
    if not access.jump:
        return "device", await SshServer(access, name).offered_key()
    jump_host = SshServer(access.jump, jump_name(name))
    if not access.jump.host_key:
        return "jump", await jump_host.offered_key()
    with closing(await jump_host.log_in(key)) as jump:
        return "device", await SshServer(access, name, through(jump, access.jump)).offered_key()
