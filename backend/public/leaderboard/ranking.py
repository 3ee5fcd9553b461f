"""Reads a board's figures, and puts them in order with the ties that their intervals leave."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from django.db import connection

from backend.bench.grouping import grouped
from backend.common.lookups import array
from backend.public.headlines import headline_and_newer
from backend.public.leaderboard.boards import METRICS, Board
from backend.results.aggregates.tables import digest

# Two routers that fill the same link differ by a few percent, which says nothing about either.
LOWER_BOUND_MARGIN = 1.05


class Mark(NamedTuple):
    """As much of a figure as decides its place. Without an interval, both ends are the median."""

    model_id: int
    median: float
    low: float
    high: float
    is_lower_bound: bool
    id: int


MARK = ", ".join(Mark._fields)


class Ranking:
    def __init__(self, marks: Iterable[Mark], metric: str, unranked: Container[int] = ()) -> None:
        """`unranked` are models that take no place from another."""
        self._least_is_best, self._unranked = METRICS[metric].better == "lower", unranked
        by_median = sorted(sorted(marks), key=attrgetter("median"), reverse=not self._least_is_best)
        ranked = [each for each in by_median if each.model_id not in unranked]
        self.marks = ranked + [each for each in by_median if each.model_id in unranked]
        """Best first, and the unranked last."""
        self.longest = max((each.high for each in ranked or self.marks), default=0)
        self._lows = sorted([each.low for each in ranked])
        self._highs = sorted(map(_reach, ranked))

    def places(self, mark: Mark) -> tuple[int | None, int | None]:
        """The best and the worst place that the intervals allow."""
        if mark.model_id in self._unranked:
            return None, None
        above = len(self._lows) - bisect_right(self._lows, _reach(mark))
        below = bisect_left(self._highs, mark.low)
        better, worse = (below, above) if self._least_is_best else (above, below)
        return better + 1, len(self._lows) - worse


def _reach(mark: Mark) -> float:
    return max(mark.high, mark.median * LOWER_BOUND_MARGIN) if mark.is_lower_bound else mark.high


def headline_marks(
    board: Board, metric: str, filter_ids: Sequence[int] = (), model_ids: Collection[int] | None = None
) -> list[Mark]:
    """Each model's headline, as `headline_and_newer` chooses it."""
    first = f"SELECT DISTINCT ON (model_id) {MARK} FROM ({{}}) AS each ORDER BY model_id, merit DESC, newness DESC"
    return list(map(Mark._make, _of_each_series(first, board, metric, filter_ids, model_ids)))


def newer_marks(
    board: Board, metric: str, filter_ids: Sequence[int], model_ids: Collection[int]
) -> dict[int, list[Mark]]:
    """By model, those that stand beside its headline."""
    rows = _of_each_series("{}", board, metric, filter_ids, model_ids)
    return {
        pk: [Mark._make(row[2:]) for row in headline_and_newer(own, itemgetter(0, 1))[1]]
        for pk, own in grouped(rows, itemgetter(2)).items()
    }


def _of_each_series(
    around: str, board: Board, metric: str, filter_ids: Sequence[int], model_ids: Collection[int] | None
) -> list[Any]:
    """Runs `around` on one figure of each model and series: that of all the results which the filters leave."""
    figures = (
        f"merit, newness, {MARK} FROM public_boardfigure WHERE board_id = %(board)s AND metric = %(metric)s"
    )
    sql = f"SELECT {figures} {_among(model_ids)} AND is_unfiltered"
    if filter_ids:
        sql = f"""
            SELECT DISTINCT ON (model_id, newness) {figures} {_among(model_ids)}
            AND filter_ids @> %(filters)s::bigint[] ORDER BY model_id, newness DESC, results DESC
        """
    return _fetch(around.format(sql), filter_ids, model_ids, board=digest(board.key), metric=metric)


def metrics_with_figures(
    wanted: Mapping[int, Sequence[str]], filter_ids: Sequence[int], model_ids: Collection[int] | None
) -> dict[int, tuple[str, ...]]:
    """Of `wanted`, which is by board. It stops at the first figure: counting all would take ten times as long."""
    pairs = [(pk, metric) for pk, metrics in wanted.items() for metric in metrics]
    sql = f"""
        SELECT wanted.* FROM unnest(%(boards)s::bigint[], %(metrics)s::text[]) AS wanted (pk, name), LATERAL (
            SELECT FROM public_boardfigure
            WHERE board_id = pk AND metric = name AND filter_ids @> %(filters)s::bigint[] {_among(model_ids)}
            ORDER BY model_id LIMIT 1
        ) AS first
    """
    boards, metrics = (array(each[place] for each in pairs) for place in (0, 1))
    found = set(_fetch(sql, filter_ids, model_ids, boards=boards, metrics=metrics))
    metrics_of = {pk: tuple(each for each in own if (pk, each) in found) for pk, own in wanted.items()}
    return {pk: own for pk, own in metrics_of.items() if own}


def _among(model_ids: Collection[int] | None) -> str:
    return "" if model_ids is None else "AND model_id = ANY(%(models)s::bigint[])"


def _fetch(
    sql: str, filter_ids: Sequence[int], model_ids: Collection[int] | None, **values: Any
) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(sql, values | {"filters": array(filter_ids), "models": array(model_ids or ())})
        return list(cursor.fetchall())
