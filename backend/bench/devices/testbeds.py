"""A testbed as the engine sees it, which is also the testbed file's format.

client -- router ==tunnel== server -- target
"""

import base64
import binascii
import hashlib
import re
from contextlib import suppress
from ipaddress import IPv4Address, ip_address
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from backend.bench.schema import Name, Strict

Place = Literal["client", "router", "server", "target"]
PLACES: tuple[Place, ...] = ("router", "server", "client", "target")
# Work on one device, outside any testbed, calls it "device".
PlaceOrDevice = Place | Literal["device"]
Hop = Literal["jump", "device"]

_HOST_NAME = re.compile(r"(?=.{1,253}$)(\w([\w-]{0,61}\w)?\.)*[A-Za-z]([\w-]{0,61}\w)?\.?", re.ASCII)
_WORD = re.compile(r"\w[\w.-]{0,63}", re.ASCII)
_PUBLIC_KEY = re.compile(r"((?:ssh|ecdsa)-[\w-]+)\s+([A-Za-z0-9+/]+=*)", re.ASCII)


def check_address(text: str) -> str:
    text = text.strip()
    try:
        return str(ip_address(text))
    except ValueError:
        if _HOST_NAME.fullmatch(text):
            return text.lower()
    raise ValueError(
        "must be an IP address or a host name alone; the user and the port have their own fields"
    )


def check_word(text: str) -> str:
    """A user or namespace name."""
    if not _WORD.fullmatch(text):
        raise ValueError(
            "may hold only letters, digits, '_', '.' and '-', and must not start with the last two"
        )
    return text


def check_public_key(text: str) -> str:
    """Return `TYPE BASE64`, from a .pub file's line or from a line of known_hosts."""
    if match := _PUBLIC_KEY.search(text):
        with suppress(binascii.Error):
            blob = base64.b64decode(match[2], validate=True)
            if blob[4:].startswith(match[1].encode()) and len(blob) > 32:
                return f"{match[1]} {match[2]}"
    raise ValueError("must be a whole public key, such as 'ssh-ed25519 AAAA...', not a fingerprint")


def fingerprint(public_key: str) -> str:
    """As `ssh-keygen -l` and `dropbearkey -y` print it."""
    digest = hashlib.sha256(base64.b64decode(public_key.split()[1])).digest()
    return "SHA256:" + base64.b64encode(digest).decode().rstrip("=")


def key_type(public_key: str) -> str:
    return public_key.split()[0]


def check_test_address(value: object) -> IPv4Address:
    try:
        address = IPv4Address(str(value).strip())
    except ValueError:
        raise ValueError("must be an IPv4 address without a prefix length, such as 198.18.2.1") from None
    if address.is_loopback or address.is_multicast or address.is_unspecified or address.is_reserved:
        raise ValueError("must be the address of the port that is wired into the testbed")
    return address


def _check_link_speed(speed_bps: int) -> int:
    if speed_bps < 100_000:
        raise ValueError(f"is in bit/s. For {speed_bps} Mbit/s, write {speed_bps * 10**6:_}")
    return speed_bps


Word = Annotated[str, AfterValidator(check_word)]
PublicKey = Annotated[str, AfterValidator(check_public_key)]
WiredAddress = Annotated[IPv4Address, BeforeValidator(check_test_address)]


class OtherHostKeys(Strict):
    """Read over a connection that the confirmed key had authenticated. They count only beside that key."""

    learned_with: str = Field(pattern=r"^SHA256:[A-Za-z0-9+/]{43}$")
    keys: tuple[PublicKey, ...] = Field(max_length=10)


class Login(Strict):
    """One SSH server. A user other than root needs passwordless sudo, except on a jump host."""

    address: Annotated[str, AfterValidator(check_address)]
    port: int = Field(default=22, ge=1, le=65535)
    user: Word = "root"
    host_key: PublicKey | None = None
    other_host_keys: OtherHostKeys | None = None

    @property
    def host_keys(self) -> tuple[str, ...]:
        """All that are pinned, the confirmed one first."""
        if not self.host_key:
            return ()
        others = self.other_host_keys
        is_current = others and others.learned_with == fingerprint(self.host_key)
        return (self.host_key, *(others.keys if others and is_current else ()))

    @property
    def fingerprints(self) -> list[str]:
        return [fingerprint(each) for each in self.host_keys]


class Jump(Login):
    """With a namespace, the connection to the device starts there, which takes root or sudo."""

    namespace: Word | None = None


class Access(Login):
    """How a device is reached."""

    name: Name | None = None
    jump: Jump | None = None
    namespace: Word | None = None


class Host(Access):
    """One end of the traffic."""

    test_address: WiredAddress


class Client(Host):
    wifi: bool = False


class Server(Host):
    lan_address: WiredAddress | None = None
    """Faces the target."""


class Router(Access):
    wan_address: WiredAddress | None = None
    lan_address: WiredAddress | None = None


class Cable(NamedTuple):
    """Two neighbours with their test addresses. `near` is the one on the client's side."""

    near: Place
    near_address: IPv4Address
    far: Place
    far_address: IPv4Address


class Testbed(Strict):
    format: Literal[1] = 1
    name: Name = "testbed"
    key_file: str | None = None
    link_speed_bps: Annotated[int, Field(gt=0, le=10**13), AfterValidator(_check_link_speed)] | None = None
    router: Router
    server: Server | None = None
    client: Client | None = None
    target: Host | None = None

    @model_validator(mode="after")
    def _check_wiring(self) -> Self:
        if not self.server and (self.client or self.target or self.router.wan_address):
            raise ValueError("the server is missing. Only a router that is measured alone needs none")
        if self.server and not self.router.wan_address:
            raise ValueError("a testbed with a server needs the router's wan_address")
        if self.client and not self.router.lan_address:
            raise ValueError("a testbed with a client needs the router's lan_address")
        if self.target and not (self.server and self.server.lan_address):
            raise ValueError("a testbed with a target needs the server's lan_address")
        addresses = [address for each in self.cables for address in (each.near_address, each.far_address)]
        if len(set(addresses)) < len(addresses):
            raise ValueError("each test address must be different")
        devices = [(each.address, each.port, each.jump, each.namespace) for each in self.places.values()]
        if len(set(devices)) < len(devices):
            raise ValueError("one device cannot take two places; put one of them in a network namespace")
        return self

    @property
    def places(self) -> dict[Place, Access]:
        return {place: access for place in PLACES if (access := getattr(self, place))}

    @property
    def cables(self) -> list[Cable]:
        """From the client's side to the target's."""
        router, server, cables = self.router, self.server, []
        if self.client and router.lan_address:
            cables.append(Cable("client", self.client.test_address, "router", router.lan_address))
        if server and router.wan_address:
            cables.append(Cable("router", router.wan_address, "server", server.test_address))
        if server and server.lan_address and self.target:
            cables.append(Cable("server", server.lan_address, "target", self.target.test_address))
        return cables
