"""Picks the one board that a set of filters leads to, and ranks it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from backend.inventory.models import HardwareModel
from backend.public.ranking.forms import BoardFilter
from backend.public.ranking.queries import Stock, entries_of, models_named, on_board, stocks_of
from backend.public.ranking.ranks import Board, Metric, Row, rank
from backend.public.ranking.wording import differences
from backend.results.models import Result

NO_RATE_RANKING = (
    "UDP at a set rate and ping have no ranking by throughput or packet rate: they carry what they were told to. "
    "Sort by latency, or choose UDP at its highest rate."
)


@dataclass(frozen=True)
class Leaderboard:
    virtual: bool = False
    board: Board | None = None
    metric: Metric = "throughput"
    metrics: Sequence[Metric] = ()
    rows: Sequence[Row] = ()
    models: Mapping[int, HardwareModel] = field(default_factory=dict)
    others: Sequence[Stock] = ()
    """The other boards that the filters leave, the most alike first."""
    boards_opposite: int = 0
    """How many virtual boards the filters leave beside hardware ones, or the other way round."""
    notice: str | None = None


def leaderboard(form: BoardFilter) -> Leaderboard:
    """`form` must be valid."""
    asked = form.cleaned_data
    results = Result.objects.usable().filter(form.matching())
    named = models_named(asked["q"])
    stocks = stocks_of(results.filter(model__in=named) if asked["q"] else results)
    virtual = asked["virtual"]
    if virtual is None:
        is_unfiltered = not any(each not in (None, "") for each in asked.values())
        virtual = is_unfiltered and bool(stocks) and all(each.board.virtual for each in stocks)
    own = sorted((each for each in stocks if each.board.virtual == virtual), key=_most_data_first)
    opposite = len(stocks) - len(own)
    if asked["tuned"] is not None and not asked["category"]:
        own = [each for each in own if each.board.tuned == asked["tuned"]]
    chosen = next((each for each in own if _is_asked_for(each, asked)), None)
    if not chosen:
        has_set_rate = asked["traffic"] in ("udp", "ping") or any(
            each.board.category.key == asked["category"] and len(each.board.metrics) == 1 for each in own
        )
        notice = NO_RATE_RANKING if has_set_rate and asked["sort"] != "latency" else None
        return Leaderboard(virtual, others=own, boards_opposite=opposite, notice=notice)

    board, metric = chosen.board, asked["sort"] or chosen.metrics[0]
    # A search finds a model's place in the ranking. It does not make a ranking of its own.
    rows = rank(entries_of(on_board(results, board)), board, metric)
    models = named.in_bulk([row.figure.newest.model_id for row in rows])
    rows = [row for row in rows if row.figure.newest.model_id in models]
    own.remove(chosen)
    own.sort(key=lambda each: len(differences(board, each.board)))
    return Leaderboard(virtual, board, metric, chosen.metrics, rows, models, own, opposite)


def parameters_of(board: Board) -> dict[str, str]:
    """The query parameters that open this board and no other."""
    rate = (
        {"offered_bps": repr(board.offered_bps).removesuffix(".0")} if board.offered_bps is not None else {}
    )
    switches = {"virtual": str(board.virtual).lower(), "tuned": str(board.tuned).lower()}
    return {"category": board.category.key} | switches | rate


def _is_asked_for(stock: Stock, asked: Mapping[str, Any]) -> bool:
    board = stock.board
    has = {"category": board.category.key, "tuned": board.tuned, "offered_bps": board.offered_bps}
    return asked["sort"] in (None, *stock.metrics) and all(asked[name] in (None, has[name]) for name in has)


def _most_data_first(stock: Stock) -> tuple[Any, ...]:
    """Stock before tuned. Results count last, since one person can send any number of them."""
    category = stock.board.category
    unusual = (
        category.tunnel == "none",
        category.traffic != "tcp",
        category.payload != "full",
        category.security != "modern",
    )
    tie_break = (category.key, stock.board.offered_bps or 0)
    return stock.board.tuned, -stock.models, -stock.votes, unusual, -stock.results, tie_break
