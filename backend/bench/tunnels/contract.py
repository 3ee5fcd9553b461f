"""What a tunnel module provides: facts in, steps out."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from ipaddress import IPv4Address
from typing import ClassVar, Generic, Literal, TypeVar

from backend.bench.facts import Facts
from backend.bench.needs import Need
from backend.bench.schema import Strict
from backend.bench.steps import Change, Step, command
from backend.bench.testbeds import Place

Datapath = Literal["kernel", "userspace", "ovs"]
Transport = Literal["ip", "udp", "tcp"]
Security = Literal["none", "integrity", "obsolete", "modern"]


class Traits(Strict):
    """How a tunnel, with given options, carries a packet. Results are ranked together only if these agree."""

    datapath: Datapath | None = None
    outer_transport: Transport | None = None
    security: Security | None = None
    cipher: str | None = None
    compression: str | None = None


@dataclass(frozen=True)
class End:
    place: Place
    facts: Facts
    outer: IPv4Address
    inner: IPv4Address


@dataclass(frozen=True)
class Link:
    """What the engine has chosen for one tunnel. `interface` and `port` are the same on both ends."""

    router: End
    server: End
    interface: str
    port: int
    outer_mtu: int

    @property
    def ends(self) -> tuple[tuple[End, End], ...]:
        """Each end with its peer, the server first: it listens."""
        return (self.server, self.router), (self.router, self.server)

    def bring_up(self, end: End, mtu: int) -> list[Step]:
        return [
            Change(end.place, command("ip address add {}/30 dev {}", end.inner, self.interface)),
            Change(end.place, command("ip link set dev {} mtu {} up", self.interface, mtu)),
        ]


@dataclass(frozen=True)
class Opening:
    """Outer packets that each end's firewall must let in from the other."""

    protocol: int | Literal["tcp", "udp"]
    port: int | None = None


class NoOptions(Strict):
    pass


OptionsT = TypeVar("OptionsT", bound=Strict)


class Tunnel(ABC, Generic[OptionsT]):
    name: ClassVar[str]
    title: ClassVar[str]
    summary: ClassVar[str]
    options: type[OptionsT]
    needs: ClassVar[tuple[Need, ...]]
    """On both ends."""

    @abstractmethod
    def traits(self, options: OptionsT) -> Traits: ...

    @abstractmethod
    def openings(self, link: Link, options: OptionsT) -> list[Opening]: ...

    @abstractmethod
    def up(self, link: Link, options: OptionsT) -> list[Step]:
        """Leave `link.interface` up on both ends, with the inner addresses. May raise Unsupported."""
