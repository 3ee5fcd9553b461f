"""Picks the one board that a set of filters leads to, and ranks it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from heapq import nsmallest
from itertools import chain
from operator import ne
from typing import Any, NamedTuple

from django.db.models import QuerySet

from backend.bench.results.categories import PLAIN_LINE
from backend.inventory.models import HardwareModel
from backend.public.compare.figures import Beside
from backend.public.leaderboard.boards import METRICS, Board
from backend.public.leaderboard.figures import Figure, distinct, figures_at, models_at
from backend.public.leaderboard.forms import BoardFilter
from backend.public.leaderboard.ranking import (
    Mark,
    Ranking,
    headline_marks,
    metrics_with_figures,
    newer_marks,
)
from backend.public.leaderboard.summaries import BoardSize, board_sizes
from backend.results.aggregates.tables import digest

MOST_OTHER_BOARDS = 60
NO_RATE_RANKING = (
    "UDP at a set rate and ping have no ranking by throughput or packet rate: they carry what they were told to. "
    "Sort by latency, or choose UDP at its highest rate."
)


class Row(NamedTuple):
    rank: int | None
    """One more than the number of rows that are clearly better. An unconfirmed model has none."""
    last_rank: int | None
    """The lowest place that the intervals allow. Above `rank`, the row is in a tie."""
    model: HardwareModel
    figure: Figure
    beside: Sequence[Beside] = ()
    """The figures of newer series first, and then the others of its own."""

    @property
    def places(self) -> list[str]:
        return distinct([str(self.rank), str(self.last_rank)])


@dataclass
class Leaderboard:
    virtual: bool = False
    board: Board | None = None
    metric: str = "throughput"
    metrics: Sequence[str] = ()
    ranking: Ranking | None = None
    marks: Sequence[Mark] = ()
    """Those of the ranking that the search leaves, best first."""
    others: Sequence[BoardSize] = ()
    """Some of the other boards that the filters leave, the most alike first."""
    other_count: int = 0
    boards_opposite: int = 0
    """How many virtual boards the filters leave beside hardware ones, or the other way round."""
    notice: str | None = None
    filter_ids: Sequence[int] = ()

    def rows(self, marks: Sequence[Mark]) -> list[Row]:
        """Reads what is shown of some of its marks."""
        if not (self.board and self.ranking):
            return []
        models = models_at(marks)
        newer = newer_marks(self.board, self.metric, self.filter_ids, models)
        figures = figures_at(chain(marks, *newer.values()))
        rows = []
        for mark in (each for each in marks if each.model_id in models):
            figure = figures[mark.id]
            beside = [figures[each.id].beside_another() for each in newer.get(mark.model_id, [])]
            places = self.ranking.places(mark)
            rows.append(Row(*places, models[mark.model_id], figure, [*beside, *figure.basis.beside]))
        return rows


def leaderboard(form: BoardFilter) -> Leaderboard:
    """`form` must be valid. Call it, and read its rows, within `consistent_read`."""
    asked, filter_ids = form.cleaned_data, form.filter_ids()
    kind = {name: asked[name] for name in ("soc", "architecture") if asked[name]}
    ranked = _ids(HardwareModel.objects.filter(**kind)) if kind else None
    # A search finds a model's place in the ranking. It does not make a ranking of its own.
    named = _ids(HardwareModel.objects.filter(**kind).named(asked["q"])) if asked["q"] else ranked
    sizes = board_sizes(form.category_fields(), filter_ids, named, asked["sort"])
    virtual = asked["virtual"]
    if virtual is None:
        is_unfiltered = not any(each not in (None, "") for each in asked.values())
        virtual = is_unfiltered and bool(sizes) and all(each.board.virtual for each in sizes)
    own = [each for each in sizes if each.board.virtual == virtual]
    found = Leaderboard(virtual, boards_opposite=len(sizes) - len(own), filter_ids=filter_ids)
    if asked["tuned"] is not None and not asked["category"]:
        own = [each for each in own if each.board.tuned == asked["tuned"]]
    own.sort(key=_most_data_first)
    chosen = next((each for each in own if _is_asked_for(each, asked)), None)
    if not chosen:
        has_set_rate = asked["traffic"] in ("udp", "ping") or any(
            each.board.category.key == asked["category"] and each.board.has_set_rate for each in own
        )
        if has_set_rate and (not asked["sort"] or METRICS[asked["sort"]].is_capacity):
            found.notice = NO_RATE_RANKING
        found.others, found.other_count = own[:MOST_OTHER_BOARDS], len(own)
        return found

    found.board, found.metrics = chosen.board, chosen.metrics
    if not chosen.is_exact:
        (found.metrics,) = metrics_with_figures(
            {digest(chosen.board.key): chosen.board.metrics}, filter_ids, named
        ).values()
    found.metric = asked["sort"] or found.metrics[0]
    # A search leaves out of the board's size the models that it does not find.
    unranked = (
        _ids(HardwareModel.objects.filter(confirmed=False)) if chosen.has_unconfirmed or asked["q"] else ()
    )
    found.ranking = Ranking(
        headline_marks(chosen.board, found.metric, filter_ids, ranked), found.metric, unranked
    )
    found.marks = [each for each in found.ranking.marks if named is None or each.model_id in named]
    own.remove(chosen)
    found.others = nsmallest(MOST_OTHER_BOARDS, own, key=lambda each: _distance(chosen.board, each.board))
    found.other_count = len(own)
    return found


def parameters_of(board: Board) -> dict[str, str]:
    """The query parameters that open this board and no other."""
    rate = (
        {"offered_bps": repr(board.offered_bps).removesuffix(".0")} if board.offered_bps is not None else {}
    )
    switches = {"virtual": str(board.virtual).lower(), "tuned": str(board.tuned).lower()}
    return {"category": board.category.key} | switches | rate


def _ids(models: QuerySet[HardwareModel]) -> set[int]:
    return set(models.order_by().values_list("pk", flat=True))


def _distance(board: Board, other: Board) -> int:
    """In how many words they differ. The offered rate is a part of the traffic's."""
    only_in_rate = board.category.traffic == other.category.traffic and board.offered_bps != other.offered_bps
    return sum(map(ne, board.category, other.category)) + (board.tuned != other.tuned) + only_in_rate


def _is_asked_for(size: BoardSize, asked: Mapping[str, Any]) -> bool:
    board = size.board
    has = {"category": board.category.key, "tuned": board.tuned, "offered_bps": board.offered_bps}
    return asked["sort"] in (None, *size.metrics) and all(asked[name] in (None, has[name]) for name in has)


def _most_data_first(size: BoardSize) -> tuple[Any, ...]:
    """Stock before tuned. Results count last, since one person can send any number of them."""
    vouched_for, models, votes, results = size.counts
    unusual, name = _traits(size.board)
    return not size.has_confirmed, size.board.tuned, -vouched_for, -models, -votes, unusual, -results, name


@lru_cache(maxsize=8192)
def _traits(board: Board) -> tuple[tuple[bool, ...], tuple[str, float]]:
    category = board.category
    unusual = (
        category.tunnel == "none",
        category.traffic != "tcp",
        category.payload != "full",
        category.line != PLAIN_LINE,
        category.security != "modern",
    )
    return unusual, (category.key, board.offered_bps or 0)
