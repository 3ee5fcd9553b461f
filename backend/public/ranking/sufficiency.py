"""Which routers and tunnels were measured to fill a line. No database here."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

from backend.bench.categories import UNKNOWN, Category
from backend.public.ranking.figures import Board
from backend.public.ranking.ranks import Mark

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


class Way(NamedTuple):
    board: Board
    mark: Mark
    verdict: Verdict


class Candidate(NamedTuple):
    """One model with one tunnel, set up one way, on one firmware series."""

    verdict: Verdict
    slowest_bps: float
    ways: Mapping[str, Way]
    """By direction. One that was not measured is missing."""


def find(evidence: Iterable[tuple[Board, str, Mark]], line_bps: float) -> dict[Verdict, list[Candidate]]:
    """The fastest first. `evidence` has each model's newest mark on each board, with its series' newness."""
    set_up_of = cache(_set_up)
    newest: dict[tuple[int, Board], tuple[str, dict[str, Way]]] = {}
    for board, newness, mark in evidence:
        set_up, way = set_up_of(board)
        known = newest.get(key := (mark.model_id, set_up))
        if known is None or known[0] < newness:
            known = newest[key] = newness, {}
        if known[0] == newness:
            known[1][way] = Way(board, mark, _judge(board, mark, line_bps))
    found: dict[Verdict, list[Candidate]] = {verdict: [] for verdict in VERDICTS}
    for _, ways in newest.values():
        verdict = _overall({each.verdict for each in ways.values()})
        found[verdict].append(Candidate(verdict, min([each.mark.median for each in ways.values()]), ways))
    for own in found.values():
        own.sort(key=lambda each: -each.slowest_bps)
    return found


def is_bulk_transfer(category: Category) -> bool:
    """TCP in full-size packets, of data that no compressor is known to have shrunk."""
    is_uncompressed = category.compression in ("none", UNKNOWN) or category.compression.endswith("-random")
    return category.traffic == "tcp" and category.payload == "full" and is_uncompressed


def is_evidence(board: Board, needs: Needs) -> bool:
    """A loopback run crosses no port, and a virtual router is as fast as its host."""
    category = board.category
    return (
        not board.virtual
        and category.topology != "loopback"
        and category.tunnel != "none"
        and is_bulk_transfer(category)
        and _way(category) in DIRECTIONS
        and (category.security == "modern" or not needs.encrypted)
    )


def needs_udp_for_nat(category: Category) -> bool:
    """IPsec crosses a NAT only inside UDP (RFC 3948), and this was not measured so."""
    return category.tunnel in _ESP_TUNNELS and category.outer_transport != "udp"


def _judge(board: Board, mark: Mark, line_bps: float) -> Verdict:
    if mark.low >= line_bps:
        return "suffices"
    if (mark.is_lower_bound or board.category.medium == "wifi") and mark.median < line_bps:
        return "link-limited"
    return "borderline" if mark.high >= line_bps else "short"


def _overall(verdicts: set[Verdict]) -> Verdict:
    if len(verdicts) == 1:
        return verdicts.pop()
    return "one-way" if "suffices" in verdicts else max(verdicts, key=VERDICTS.index)


def _way(category: Category) -> str:
    return category.direction.removesuffix("-simultaneous")


def _set_up(board: Board) -> tuple[Board, str]:
    """The board less its direction, and the direction. Runs in both at once stay apart from the others."""
    way = _way(board.category)
    wayless = board.category._replace(direction=board.category.direction.removeprefix(way))
    return board._replace(category=wayless), way
