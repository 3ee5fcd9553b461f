"""Which routers and tunnels were measured to fill a line. No database here."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from pydantic import ValidationError

from backend.bench.categories import UNKNOWN, Category
from backend.bench.tunnels import tunnels
from backend.public.ranking.ranks import Board, Entry, Figure, figure_of, grouped, on_newest_series

Verdict = Literal["suffices", "one-way", "borderline", "link-limited", "short"]
VERDICTS: tuple[Verdict, ...] = ("suffices", "one-way", "borderline", "link-limited", "short")
DIRECTIONS = ("download", "upload")
_ESP_TUNNELS = ("ipsec", "gre-ipsec")


@dataclass(frozen=True)
class Needs:
    line_bps: float
    encrypted: bool = False
    through_nat: bool = False
    ipv6: bool = False
    layer_2: bool = False


@dataclass(frozen=True)
class Candidate:
    """One model with one tunnel, set up one way, on one firmware series."""

    figures: Mapping[str, Figure]
    verdicts: Mapping[str, Verdict]
    """Both by direction. One that was not measured is missing."""

    @property
    def newest(self) -> Entry:
        return next(iter(self.figures.values())).newest

    @property
    def verdict(self) -> Verdict:
        found = set(self.verdicts.values())
        if "suffices" in found and len(found) > 1:
            return "one-way"
        return max(found, key=VERDICTS.index)

    @property
    def needs_udp_for_nat(self) -> bool:
        """IPsec crosses a NAT only inside UDP (RFC 3948), and this was not measured so."""
        category = self.newest.board.category
        return category.tunnel in _ESP_TUNNELS and category.outer_transport != "udp"

    @property
    def slowest_bps(self) -> float:
        return min(each.standing.median for each in self.figures.values())


def find(entries: Iterable[Entry], needs: Needs) -> list[Candidate]:
    """Those that suffice come first, and the fastest first among equals."""
    evidence = (each for each in entries if is_evidence(each) and _meets(each, needs))
    candidates = []
    for group in grouped(evidence, _set_up).values():
        by_direction = grouped(on_newest_series(group), lambda each: _way(each.board.category))
        figures = {
            way: figure_of(by_direction[way], "throughput") for way in DIRECTIONS if way in by_direction
        }
        candidates.append(Candidate(figures, {way: _judge(each, needs) for way, each in figures.items()}))
    return sorted(
        candidates, key=lambda each: (VERDICTS.index(each.verdict), -each.slowest_bps, each.newest.id)
    )


def is_bulk_transfer(category: Category) -> bool:
    """TCP in full-size packets, of data that no compressor is known to have shrunk."""
    is_uncompressed = category.compression in ("none", UNKNOWN) or category.compression.endswith("-random")
    return category.traffic == "tcp" and category.payload == "full" and is_uncompressed


def is_evidence(entry: Entry) -> bool:
    """A loopback run crosses no port, and a virtual router is as fast as its host."""
    category = entry.board.category
    return (
        not entry.board.virtual
        and category.topology != "loopback"
        and category.tunnel != "none"
        and is_bulk_transfer(category)
        and _way(category) in DIRECTIONS
        and "throughput" in entry.votes
    )


def _meets(entry: Entry, needs: Needs) -> bool:
    """What is not known to meet a need does not meet it."""
    if needs.encrypted and entry.board.category.security != "modern":
        return False
    if not (needs.through_nat or needs.ipv6 or needs.layer_2):
        return True
    if not (tunnel := tunnels().get(entry.board.category.tunnel)):
        return False
    known = {name: value for name, value in entry.options.items() if name in tunnel.options.model_fields}
    try:
        options = tunnel.options.model_validate(known)
    except ValidationError:
        return False
    return (
        (not needs.through_nat or tunnel.crosses_nat(options))
        and (not needs.ipv6 or tunnel.carries_ipv6(options))
        and (not needs.layer_2 or tunnel.is_layer_2(options))
    )


def _judge(figure: Figure, needs: Needs) -> Verdict:
    low, high = figure.standing.bounds
    if low >= needs.line_bps:
        return "suffices"
    is_held_back = figure.standing.is_lower_bound or figure.newest.board.category.medium == "wifi"
    if is_held_back and figure.standing.median < needs.line_bps:
        return "link-limited"
    return "borderline" if high >= needs.line_bps else "short"


def _way(category: Category) -> str:
    return category.direction.removesuffix("-simultaneous")


def _set_up(entry: Entry) -> tuple[int, Board]:
    """The board less its direction. Runs in both directions at once stay apart from the others."""
    category = entry.board.category
    wayless = category._replace(direction=category.direction.removeprefix(_way(category)))
    return entry.model_id, entry.board._replace(category=wayless)
