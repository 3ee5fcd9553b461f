"""What a row of a board says of the results behind it. No database here."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

from backend.bench.categories import Category
from backend.bench.schema import Scalar
from backend.bench.standings import Standing, Vote, agree, standing
from backend.results.models import EPOCH

Metric = Literal["throughput", "packet_rate", "latency"]
Trust = Literal["reproduced", "disputed", "verified", "unconfirmed"]

METRICS: tuple[Metric, ...] = ("throughput", "packet_rate", "latency")
SENDER_SIDE = "sender-side"
NEWEST_RESULTS = 5
NEWEST_CREDITS = 20


class Board(NamedTuple):
    """What all results in one ranking share."""

    category: Category
    virtual: bool
    tuned: bool
    offered_bps: float | None = None
    """Only for UDP at a set rate, whose latency depends on that rate."""

    @property
    def metrics(self) -> tuple[Metric, ...]:
        """At a set rate, throughput and packet rate tell what was asked for, not what the router can do."""
        return ("latency",) if self.category.traffic in ("udp", "ping") else METRICS


@dataclass(slots=True)
class Entry:
    """What ranking needs of one result."""

    id: str
    board: Board
    model_id: int
    firmware_series: str
    firmware: str
    measured_at: datetime | None
    origin: str
    credit: str
    licence: str
    votes: Mapping[Metric, Vote]
    """For at least one of the board's metrics, and for no other."""
    evidence: str = "typed"
    path_verified: bool | None = None
    cipher: str | None = None
    payload_bytes: int | None = None
    options: Mapping[str, Scalar] = field(default_factory=dict)
    caveats: Mapping[str, str] = field(default_factory=dict)
    facets: tuple[Scalar | None, ...] = ()


class SharedCaveat(NamedTuple):
    code: str
    text: str
    """As the newest result that has it words it."""
    results: int


class Basis(NamedTuple):
    """All that is told of a set of results. Its lists start with what the newest result has."""

    standings: Mapping[Metric, Standing]
    trust: Mapping[Metric, Trust]
    caveats: Sequence[SharedCaveat]
    newest: Sequence[tuple[str, Mapping[Metric, tuple[float, bool]]]]
    """Ids, with each figure and whether it is a lower bound."""
    measured_at: datetime | None
    firmware: Sequence[str]
    sources: Sequence[tuple[str, str]]
    """Pairs of an origin and a kind of evidence."""
    ciphers: Sequence[str]
    payload_sizes_bytes: Sequence[int]
    credits: Sequence[str]
    credit_count: int

    @property
    def origins(self) -> list[str]:
        return distinct(origin for origin, _ in self.sources)


class Figure(NamedTuple):
    """Of one model's results on one board and firmware series. Each of them has a vote for `metric`."""

    board: Board
    model_id: int
    firmware_series: str
    metric: Metric
    basis: Basis

    @property
    def standing(self) -> Standing:
        return self.basis.standings[self.metric]

    @property
    def trust(self) -> Trust:
        return self.basis.trust[self.metric]

    @property
    def is_senders(self) -> bool:
        return self.metric != "latency" and any(each.code == SENDER_SIDE for each in self.basis.caveats)


def basis_of(entries: Iterable[Entry]) -> Basis:
    ordered = sorted(entries, key=lambda each: (each.measured_at or EPOCH, each.id), reverse=True)
    if len({(each.board, each.model_id, each.firmware_series) for each in ordered}) != 1:
        raise ValueError("A figure is of one model, board and firmware series.")
    votes = {
        name: cast
        for name in METRICS
        if (cast := [each.votes[name] for each in ordered if name in each.votes])
    }
    standings = {name: standing(cast) for name, cast in votes.items()}
    # Anyone can write `path_verified` into an upload.
    is_verified = all(each.origin == "lab" and each.path_verified for each in ordered)
    credits = list(dict.fromkeys([(each.credit, each.licence) for each in ordered]))
    return Basis(
        standings,
        {
            name: _trust(cast, standings[name].voters, is_verified)
            for name, cast in votes.items()
            if len(cast) == len(ordered)
        },
        _shared_caveats(ordered),
        [
            (each.id, {name: (vote.value, vote.is_lower_bound) for name, vote in each.votes.items()})
            for each in ordered[:NEWEST_RESULTS]
        ],
        ordered[0].measured_at,
        distinct([each.firmware for each in ordered]),
        list(dict.fromkeys([(each.origin, each.evidence) for each in ordered])),
        distinct([each.cipher for each in ordered if each.cipher != "none"]),
        sorted({each.payload_bytes for each in ordered if each.payload_bytes}),
        [f"{credit} ({licence})" for credit, licence in credits[:NEWEST_CREDITS]],
        len(credits),
    )


def distinct(texts: Iterable[str | None]) -> list[str]:
    return [each for each in dict.fromkeys(texts) if each]


def _trust(votes: Sequence[Vote], voters: int, is_verified: bool) -> Trust:
    if voters > 1:
        return "reproduced" if agree(votes) else "disputed"
    return "verified" if is_verified else "unconfirmed"


def _shared_caveats(entries: Sequence[Entry]) -> list[SharedCaveat]:
    texts: dict[str, list[str]] = {}
    for entry in entries:
        for code, text in entry.caveats.items():
            texts.setdefault(code, []).append(text)
    own = [SharedCaveat(code, each[0], len(each)) for code, each in texts.items()]
    if len(entries) > 1 and (unequal := _unequal_conditions(entries)):
        text = f"These results share a category, but differ in: {', '.join(unequal)}."
        return [SharedCaveat("conditions-differ", text, len(entries)), *own]
    return own


def _unequal_conditions(entries: Sequence[Entry]) -> list[str]:
    values: dict[str, set[Scalar | None]] = {
        "payload size": {each.payload_bytes for each in entries},
        "cipher": {each.options.get("cipher", each.cipher) for each in entries},
    }
    for name, value in dict.fromkeys([pair for each in entries for pair in each.options.items()]):
        values.setdefault(name, set()).add(value)
    return [name for name, found in values.items() if len(found - {None}) > 1]
