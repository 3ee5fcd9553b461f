"""The kinds of traffic."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from backend.bench.plans.sweeps import Sweep, combinations, lower
from backend.bench.schema import Strict
from backend.bench.units import format_rate

Direction = Literal["upload", "download"]
TrafficKind = Literal["tcp", "udp", "udp-search", "ping"]
Payload = Literal["random", "compressible"]

DIRECTIONS: tuple[Direction, ...] = ("upload", "download")
# Linux takes no MSS under 88, iperf3 none over 9216, and TCP's timestamps use 12 bytes of it.
SMALLEST_SEGMENT_BYTES = 76
LARGEST_PAYLOAD_BYTES = 9204
# What fills Ethernet's smallest frame.
SMALLEST_DATAGRAM_BYTES = 18

FIELDS_BY_KIND: dict[TrafficKind, set[str]] = {
    "tcp": {"direction", "streams", "payload_bytes", "payload", "with_ping"},
    "udp": {"direction", "rate_bps", "payload_bytes", "payload", "with_ping"},
    "udp-search": {"direction", "payload_bytes", "payload"},
    "ping": {"payload_bytes"},
}


class Traffic(Strict):
    """One kind of traffic. A ping goes there and back, so it has no direction."""

    kind: TrafficKind
    direction: Direction | None = None
    simultaneous: bool = False
    streams: int | None = None
    payload_bytes: int | None = None
    payload: Payload | None = None
    rate_bps: int | None = None
    with_ping: bool = False

    @property
    def protocol(self) -> Literal["tcp", "udp", "icmp"]:
        return "tcp" if self.kind == "tcp" else "icmp" if self.kind == "ping" else "udp"

    def __str__(self) -> str:
        name = "ping" if self.kind == "ping" else f"{self.protocol.upper()} {self.direction}"
        parts = [
            name + (f" at {format_rate(self.rate_bps)}" if self.rate_bps else ""),
            self.kind == "udp-search" and "highest rate",
            self.simultaneous and "both ways at once",
            (self.streams or 1) > 1 and f"{self.streams} streams",
            self.payload_bytes and f"{self.payload_bytes} B",
            self.payload == "compressible" and "compressible",
            self.with_ping and "with ping",
        ]
        return ", ".join(str(part) for part in parts if part)


class TrafficChoice(Strict):
    """`tcp`, `ping`, or `{kind: tcp, direction: upload, streams: [1, 4]}`."""

    kind: Annotated[TrafficKind, BeforeValidator(lower)]
    direction: Sweep[Literal[Direction, "simultaneous"]] | None = Field(
        default=None, description="`simultaneous` is both at once. If left out, one after the other."
    )
    streams: Sweep[Annotated[int, Field(ge=1, le=16, strict=True)]] | None = Field(
        default=None, description="Parallel TCP connections"
    )
    payload_bytes: (
        Sweep[Annotated[int, Field(ge=SMALLEST_DATAGRAM_BYTES, le=LARGEST_PAYLOAD_BYTES, strict=True)] | None]
        | None
    ) = Field(
        default=None,
        description="Of each packet. If left out or null: all that fits, but 64 for a search and 56 for a ping.",
    )
    payload: Sweep[Payload] | None = Field(default=None, description="Random, if left out")
    rate_bps: Sweep[Annotated[int, Field(ge=100_000, le=10**11, strict=True)]] | None = Field(
        default=None, description="The payload rate at which UDP is sent"
    )
    with_ping: Sweep[bool] | None = Field(default=None, description="Also measure the round trip under load")

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"kind": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _check_fields(self) -> Self:
        allowed = FIELDS_BY_KIND[self.kind]
        for name, value in self:
            if value and name not in {"kind", *allowed}:
                raise ValueError(f"{self.kind} takes no {name}, only: {', '.join(sorted(allowed))}")
        if self.kind == "udp" and not self.rate_bps:
            raise ValueError("udp needs a rate_bps. To find the highest rate, use udp-search")
        if self.kind == "udp-search" and "simultaneous" in (self.direction or []):
            raise ValueError("udp-search tries one direction at a time, so it cannot be simultaneous")
        if self.kind == "tcp" and any(
            size and size < SMALLEST_SEGMENT_BYTES for size in self.payload_bytes or []
        ):
            raise ValueError(
                f"Linux sends no TCP segments under {SMALLEST_SEGMENT_BYTES} bytes. For smaller packets, use udp"
            )
        return self

    def variants(self) -> Iterator[Traffic]:
        is_ping = self.kind == "ping"
        sweeps: dict[str, Sequence[object] | None] = {
            "payload_bytes": self.payload_bytes,
            "rate_bps": self.rate_bps,
            "payload": self.payload or (None if is_ping else ["random"]),
            "streams": self.streams or (None if is_ping else [1]),
            "with_ping": self.with_ping,
            "direction": self.direction or (None if is_ping else DIRECTIONS),
        }
        for values in combinations(sweeps):
            if values.get("direction") == "simultaneous":
                for direction in DIRECTIONS:
                    yield Traffic(kind=self.kind, simultaneous=True, **values | {"direction": direction})
            else:
                yield Traffic(kind=self.kind, **values)
