"""A plan: tunnels x their options x traffic x repeats. It never holds a command or an address.

Wherever a plan takes one value it takes a list, and then runs each.
"""

import itertools
import math
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, ValidationError, field_validator, model_validator

from backend.bench.documents import describe_problem, suggest
from backend.bench.schema import Name, Scalar, Strict, Text
from backend.bench.tunnels import tunnels

Topology = Literal["forwarding", "endpoint"]
Direction = Literal["upload", "download"]
TrafficKind = Literal["tcp", "ping"]

MAX_CASES = 500
MAX_HOURS = 24
# Allowances for the estimate. A running job's time left comes from its own pace.
START_S = 5
TUNNEL_SETUP_S = 3
TRIAL_OVERHEAD_S = 1


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _as_list(value: Any) -> Any:
    return [_lower(each) for each in (value if isinstance(value, list | tuple) else [value])]


T = TypeVar("T")
Sweep = Annotated[list[T], BeforeValidator(_as_list), Field(min_length=1, max_length=MAX_CASES)]


class TunnelChoice(Strict):
    """`wireguard`, or `{tunnel: openvpn, options: {cipher: [aes-128-gcm, aes-256-gcm]}}`."""

    tunnel: str
    options: dict[str, Sweep[Scalar]] = {}

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"tunnel": value} if isinstance(value, str) else value

    @field_validator("tunnel")
    @classmethod
    def _known(cls, name: str) -> str:
        name = name.strip().lower()
        if name not in tunnels():
            raise ValueError(f"there is no tunnel {name[:40]!r}. {suggest(name, tunnels())}")
        return name

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        known = tunnels()[self.tunnel].options.model_fields
        for name in self.options.keys() - known.keys():
            hint = suggest(name, known) if known else "It has no options."
            raise ValueError(f"{self.tunnel} has no option {name[:40]!r}. {hint}")
        _check_case_count(math.prod(len(values) for values in self.options.values()))
        try:
            list(self.variants())
        except ValidationError as error:
            raise ValueError(f"{self.tunnel} {describe_problem(error.errors()[0])}") from None
        return self

    def variants(self) -> Iterator[dict[str, Scalar]]:
        """Each combination of the options, with the defaults filled in."""
        schema = tunnels()[self.tunnel].options
        for values in itertools.product(*self.options.values()):
            yield schema(**dict(zip(self.options, values, strict=True))).model_dump(mode="json")


class Traffic(Strict):
    """One kind of traffic. A ping goes there and back, so it has no direction."""

    kind: TrafficKind
    direction: Direction | None = None
    streams: int | None = None

    def __str__(self) -> str:
        if self.kind == "ping":
            return "ping"
        return f"TCP {self.direction}" + (f", {self.streams} streams" if self.streams != 1 else "")


class TrafficChoice(Strict):
    """`tcp`, `ping`, or `{kind: tcp, direction: upload, streams: [1, 4]}`."""

    kind: Annotated[TrafficKind, BeforeValidator(_lower)]
    direction: Sweep[Direction] | None = Field(
        default=None, description="Both, one after the other, if left out"
    )
    streams: Sweep[Annotated[int, Field(ge=1, le=16, strict=True)]] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"kind": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _check_ping(self) -> Self:
        if self.kind == "ping" and (self.direction or self.streams):
            raise ValueError("ping takes neither direction nor streams")
        return self

    def variants(self) -> Iterator[Traffic]:
        if self.kind == "ping":
            yield Traffic(kind="ping")
            return
        directions: list[Direction] = self.direction or ["upload", "download"]
        for streams, direction in itertools.product(_distinct(self.streams or [1]), _distinct(directions)):
            yield Traffic(kind=self.kind, direction=direction, streams=streams)


class Case(Strict):
    """One point of a plan. Cases are numbered from 1."""

    number: int
    topology: Topology
    tunnel: str
    options: dict[str, Scalar]
    traffic: Traffic

    @property
    def setup(self) -> tuple[object, ...]:
        """Equal for cases that can share one running tunnel."""
        return self.topology, self.tunnel, *self.options.items()

    def __str__(self) -> str:
        return f"{tunnel_label(self.tunnel, self.options)}, {self.traffic}"


class Plan(Strict):
    format: Literal[1] = 1
    name: Name
    description: Annotated[Text, Field(max_length=2000)] = ""
    topology: Sweep[Topology] = ["forwarding"]
    tunnels: Sweep[TunnelChoice]
    traffic: Sweep[TrafficChoice] = [TrafficChoice(kind="tcp")]
    repeats: int = Field(default=3, ge=1, le=100, strict=True, description="Trials of each case")
    duration_s: int = Field(default=10, ge=1, le=600, strict=True, description="Measured time of a trial")
    warmup_s: int = Field(default=2, ge=0, le=60, strict=True, description="Left out at a TCP trial's start")

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        hours = self.estimate_s / 3600
        if hours > MAX_HOURS:
            raise ValueError(
                f"it would take {hours:.0f} hours, and the limit is {MAX_HOURS}. "
                "Lower repeats or duration_s, or split the plan"
            )
        return self

    @cached_property
    def cases(self) -> list[Case]:
        """In the order they run. A combination that is listed twice runs once."""
        setups = {
            (topology, choice.tunnel, *options.items()): (topology, choice.tunnel, options)
            for topology in _distinct(self.topology)
            for choice in self.tunnels
            for options in choice.variants()
        }
        traffic = _distinct([each for choice in self.traffic for each in choice.variants()])
        _check_case_count(len(setups) * len(traffic))
        return [
            Case(number=number, topology=topology, tunnel=tunnel, options=options, traffic=each)
            for number, ((topology, tunnel, options), each) in enumerate(
                itertools.product(setups.values(), traffic), start=1
            )
        ]

    def traffic_s(self, case: Case) -> int:
        """How long one trial's traffic flows."""
        return self.duration_s + (self.warmup_s if case.traffic.kind == "tcp" else 0)

    def case_estimate_s(self, case: Case) -> int:
        return self.repeats * (self.traffic_s(case) + TRIAL_OVERHEAD_S)

    @property
    def estimate_s(self) -> int:
        setups = len({case.setup for case in self.cases})
        return START_S + setups * TUNNEL_SETUP_S + sum(map(self.case_estimate_s, self.cases))


def tunnel_label(name: str, options: dict[str, Scalar]) -> str:
    """The tunnel's title, with the options that differ from its defaults."""
    tunnel = tunnels().get(name)
    defaults = tunnel.options().model_dump(mode="json") if tunnel else {}
    changed = [f"{key} {value}" for key, value in sorted(options.items()) if defaults.get(key) != value]
    return (tunnel.title if tunnel else name) + (f" ({', '.join(changed)})" if changed else "")


def _distinct(values: list[T]) -> list[T]:
    return list(dict.fromkeys(values))


def _check_case_count(count: int) -> None:
    if count > MAX_CASES:
        raise ValueError(
            f"it has {count} cases, and the limit is {MAX_CASES}. Sweep fewer values, or split the plan"
        )
