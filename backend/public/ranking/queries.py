"""Reads the boards' figures, and what the filters can choose from."""

from collections.abc import Collection, Sequence

from django.db.models import Exists, OuterRef, QuerySet

from backend.bench.categories import Category
from backend.config.queries import fetch, fixed_query
from backend.inventory.models import HardwareModel
from backend.public.lookups import numbers
from backend.public.models.ranking import BoardStock, KnownBoard, KnownFacet
from backend.public.ranking.figures import METRICS, Board, Metric
from backend.public.ranking.ranks import Mark
from backend.public.ranking.stored import NO_FACET, board_id
from backend.results.models import ModelTally

_MARK = ", ".join(Mark._fields)
_MODEL_CHOICES = ("soc", "architecture")


def marks_on(
    board: Board, metric: Metric, facets: Sequence[int] = (), model_ids: Collection[int] | None = None
) -> list[Mark]:
    """Each model's, on the newest series that has this metric and these facets."""
    where, order = "is_unfiltered", "newness DESC"
    if facets:
        where, order = "facets @> %(facets)s::bigint[]", "newness DESC, results DESC"
    if model_ids is not None:
        where += " AND model_id = ANY(%(models)s::bigint[])"
    rows = fetch(
        f"""
        SELECT DISTINCT ON (model_id) {_MARK} FROM public_boardfigure
        WHERE board_id = %(board)s AND metric = {METRICS.index(metric)} AND {where} ORDER BY model_id, {order}
        """,
        {"board": board_id(board), "facets": numbers(facets), "models": numbers(model_ids or ())},
    )
    return list(map(Mark._make, rows))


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
