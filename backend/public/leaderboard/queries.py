"""Reads the boards' figures, and what the filters can choose from."""

from collections.abc import Collection, Sequence
from typing import Any

from django.db.models import Exists, OuterRef, QuerySet

from backend.bench.results.categories import Category
from backend.bench.results.pools import Merit, Support
from backend.common.queries import fetch, fixed_query
from backend.inventory.models import HardwareModel
from backend.public.leaderboard.entries import board_of
from backend.public.leaderboard.figures import METRICS, Board, Metric
from backend.public.leaderboard.ranks import Mark
from backend.public.leaderboard.stored import NO_FACET, board_id
from backend.public.lookups import numbers
from backend.public.models.ranking import BoardStock, KnownBoard, KnownFacet
from backend.results.models import ModelTally

_MARK = ", ".join(Mark._fields)
_MODEL_CHOICES = ("soc", "architecture")


def marks_on(
    board: Board, metric: Metric, facets: Sequence[int] = (), model_ids: Collection[int] | None = None
) -> list[Mark]:
    """Each model's headline: the best supported with this metric and these facets, and of those the newest."""
    series, values = _each_series(board, metric, facets, model_ids)
    order = "model_id, merit DESC, newness DESC"
    rows = fetch(f"SELECT DISTINCT ON (model_id) {_MARK} FROM ({series}) AS each ORDER BY {order}", values)
    return list(map(Mark._make, rows))


def newer_marks(
    board: Board, metric: Metric, facets: Sequence[int], model_ids: Collection[int]
) -> list[Mark]:
    """Of the series that are newer than each model's headline, the best supported first."""
    series, values = _each_series(board, metric, facets, model_ids)
    rows = fetch(
        f"""
        SELECT {_MARK} FROM (
            SELECT *, first_value(newness) OVER (PARTITION BY model_id ORDER BY merit DESC, newness DESC) AS headline
            FROM ({series}) AS each
        ) AS every WHERE newness > headline ORDER BY merit DESC, newness DESC
        """,
        values,
    )
    return list(map(Mark._make, rows))


def headlines_of(model_id: int) -> list[tuple[Board, Support, Mark]]:
    """Its throughput on each board."""
    rows = fetch(
        f"""
        SELECT DISTINCT ON (board_id) category, virtual, tuned, offered_bps, merit, {_MARK}
        FROM public_modelstock JOIN public_boardfigure USING (board_id, model_id)
        JOIN public_knownboard AS board ON board.id = board_id
        WHERE facet_id = {NO_FACET} AND model_id = %s AND is_unfiltered AND metric = {METRICS.index("throughput")}
        ORDER BY board_id, merit DESC, newness DESC
        """,
        [model_id],
    )
    return [(board_of(*row[:4]), Merit.support_of(row[4]), Mark(*row[5:])) for row in rows]


def _each_series(
    board: Board, metric: Metric, facets: Sequence[int], model_ids: Collection[int] | None
) -> tuple[str, dict[str, Any]]:
    """A query for one figure of each model and series: that of all the results which the facets leave."""
    where = f"board_id = %(board)s AND metric = {METRICS.index(metric)}"
    if model_ids is not None:
        where += " AND model_id = ANY(%(models)s::bigint[])"
    figures = f"merit, newness, {_MARK} FROM public_boardfigure WHERE {where}"
    sql = f"SELECT {figures} AND is_unfiltered"
    if facets:
        sql = f"""
            SELECT DISTINCT ON (model_id, newness) {figures} AND facets @> %(facets)s::bigint[]
            ORDER BY model_id, newness DESC, results DESC
        """
    return sql, {"board": board_id(board), "facets": numbers(facets), "models": numbers(model_ids or ())}


def usable_models() -> QuerySet[HardwareModel]:
    return HardwareModel.objects.filter(pk__in=ModelTally.objects.filter(usable__gt=0).values("pk"))


def filter_choices() -> dict[str, set[str]]:
    """The values that ranked results have, by the name of the leaderboard's filter."""
    categories = [Category.from_key(key) for (key,) in _categories()]
    kinds, facets = _kinds_of_model(), _facets()
    return {
        **{name: {getattr(each, name) for each in categories} for name in ("tunnel", "compression")},
        **{name: {row[index] for row in kinds} for index, name in enumerate(_MODEL_CHOICES)},
        **{
            wanted: {value for name, value in facets if name == wanted}
            for wanted in ("firmware_series", "cipher", "firewall")
        },
    }


_categories = fixed_query(
    lambda: (
        KnownBoard.objects.filter(pk__in=BoardStock.objects.filter(facet_id=NO_FACET).values("board_id"))
        .values_list("category")
        .distinct()
    )
)
_facets = fixed_query(
    lambda: KnownFacet.objects.filter(Exists(BoardStock.objects.filter(facet_id=OuterRef("pk")))).values_list(
        "name", "value"
    )
)
_kinds_of_model = fixed_query(lambda: usable_models().order_by().values_list(*_MODEL_CHOICES).distinct())
