"""Stored results, in the form that ranking takes."""

from functools import lru_cache
from typing import Any

from django.db.models import QuerySet
from pydantic import ValidationError
from pydantic_core import from_json

from backend.bench.bottlenecks import is_lower_bound
from backend.bench.categories import Category
from backend.bench.schema import Scalar
from backend.bench.standings import Vote
from backend.bench.tunnels import tunnels
from backend.config.queries import rows_of
from backend.public.ranking.facets import ABILITIES, CONDITIONS
from backend.public.ranking.figures import SENDER_SIDE, Board, Entry, Metric
from backend.results.models import Result

_FIELDS = (
    *("id", "model_id", "firmware_series", "measured_at", "origin", "credit", "licence", "evidence"),
    *("category", "virtual", "tuned", "path_verified", "payload_bytes", "options", "conditions"),
    *("voter", "bottleneck", "caveats", "measured_by", "firmware__distribution", "firmware__version"),
    *("throughput_bps", "throughput_low_bps", "throughput_high_bps", "packet_rate_pps"),
    *("rtt_ms", "rtt_low_ms", "rtt_high_ms"),
)


def entries_of(results: QuerySet[Result]) -> list[Entry]:
    """Of those that have a figure to be ranked by. One query."""
    rows = rows_of(results.order_by().values_list(*_FIELDS))
    return [each for row in rows if (each := _entry(dict(zip(_FIELDS, row, strict=True)))).votes]


@lru_cache(maxsize=8192)
def board_of(category: str, virtual: bool, tuned: bool, offered_bps: float | None) -> Board:
    key = Category.from_key(category)
    return Board(key, virtual, tuned, float(offered_bps) if offered_bps and key.traffic == "udp" else None)


def _entry(row: dict[str, Any]) -> Entry:
    conditions = from_json(row["conditions"])
    board = board_of(row["category"], row["virtual"], row["tuned"], conditions.get("offered_bps"))
    options, abilities = _set_up(board.category.tunnel, row["options"])
    caveats = {each["code"]: each["text"] for each in from_json(row["caveats"])}
    if row["measured_by"] == "sender":
        caveats.setdefault(SENDER_SIDE, "The rate is the sender's. Less may have arrived.")
    filtered = (row["firmware_series"], row["origin"], row["payload_bytes"], *map(conditions.get, CONDITIONS))
    return Entry(
        id=str(row["id"]),
        board=board,
        model_id=row["model_id"],
        firmware_series=row["firmware_series"],
        firmware=f"{row['firmware__distribution']} {row['firmware__version']}".strip(),
        measured_at=row["measured_at"],
        origin=row["origin"],
        credit=row["credit"],
        licence=row["licence"],
        votes=_votes(row, board),
        evidence=row["evidence"],
        path_verified=row["path_verified"],
        cipher=conditions.get("cipher"),
        payload_bytes=row["payload_bytes"],
        options=options,
        caveats=caveats,
        facets=(*filtered, *abilities),
    )


@lru_cache(maxsize=1024)
def _set_up(name: str, options_json: str) -> tuple[dict[str, Scalar], tuple[bool | None, ...]]:
    """The options, and the tunnel's abilities with them. What is not known to have one lacks it."""
    stated, unable = from_json(options_json), (None,) * len(ABILITIES)
    if not (tunnel := tunnels().get(name)):
        return stated, unable
    known = {option: value for option, value in stated.items() if option in tunnel.options.model_fields}
    try:
        options = tunnel.options.model_validate(known)
    except ValidationError:
        return stated, unable
    able = tunnel.crosses_nat(options), tunnel.carries_ipv6(options), tunnel.is_layer_2(options)
    return stated, tuple(each or None for each in able)


def _votes(row: dict[str, Any], board: Board) -> dict[Metric, Vote]:
    voter, at_least = row["voter"], is_lower_bound(row["bottleneck"])
    rate_bps, rate_pps = row["throughput_bps"], row["packet_rate_pps"]
    ends_bps = row["throughput_low_bps"], row["throughput_high_bps"]
    votes: dict[Metric, Vote] = {}
    if rate_bps is not None and "throughput" in board.metrics:
        votes["throughput"] = Vote(voter, rate_bps, *ends_bps, at_least)
    if rate_pps is not None and "packet_rate" in board.metrics:
        low, high = (end * rate_pps / rate_bps if rate_bps and end is not None else None for end in ends_bps)
        votes["packet_rate"] = Vote(voter, rate_pps, low, high, at_least)
    if row["rtt_ms"] is not None:
        votes["latency"] = Vote(voter, row["rtt_ms"], row["rtt_low_ms"], row["rtt_high_ms"])
    return votes
