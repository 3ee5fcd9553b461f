"""How much each board has, by which the leaderboard chooses one and offers the others."""

from collections.abc import Collection, Mapping, Sequence
from itertools import compress
from operator import itemgetter
from typing import NamedTuple

from django.db import connection

from backend.bench.grouping import grouped
from backend.bench.results.categories import PLAIN_LINE, Category
from backend.common.queries import fetch
from backend.public.leaderboard.entries import board_of
from backend.public.leaderboard.figures import METRICS, Board, Metric
from backend.public.leaderboard.stored import NO_FACET
from backend.public.lookups import among, numbers
from backend.public.models.ranking import ModelStock

_COUNTS = ("votes", "results", "vouched_for", *(f"with_{metric}" for metric in METRICS))
_COLUMNS = ", ".join(_COUNTS)
_SUMS = ", ".join(f"sum({name})::integer AS {name}" for name in _COUNTS)
# What the figures of one model on one board add to a stock. A sum would count a voter once for each series.
_OF_A_MODEL = ", ".join(
    [
        "max(votes) AS votes, max(results) AS results, bool_or(is_vouched_for)::integer AS vouched_for",
        *(f"bool_or(metric = {number})::integer AS with_{name}" for number, name in enumerate(METRICS)),
    ]
)


class Stock(NamedTuple):
    board: Board
    models: int
    votes: int
    results: int
    vouched_for: int
    """Models whose figure is more than one unreviewed account's word."""
    metrics: tuple[Metric, ...]
    """Those that it can be ranked by."""
    is_exact: bool = True
    """If not, its counts may be too high."""


def stocks_of(
    fields: dict[str, str], facets: Sequence[int] = (), model_ids: Collection[int] | None = None
) -> list[Stock]:
    """Of each board with these category fields that has something to rank, with these facets and models."""
    found = _of_boards(fields, facets or [NO_FACET], model_ids)
    return _with_all_facets(found, facets, model_ids) if len(facets) > 1 else list(found.values())


def restock(pairs: Collection[tuple[int, int]]) -> None:
    """Of pairs of a board's and a model's id. Each board's sums move by what the models' stocks do."""
    chosen = among(["board_id", "model_id"], pairs)
    negated = ", ".join(f"-{name} AS {name}" for name in _COUNTS)
    moves = ", ".join(f"{name} = known.{name} + excluded.{name}" for name in ("model_count", *_COUNTS))
    adding = f"""
        INSERT INTO public_boardstock AS known (facet_id, board_id, model_count, {_COLUMNS})
        SELECT facet_id, board_id, sum(models), {_SUMS} FROM changed GROUP BY facet_id, board_id
        ON CONFLICT (facet_id, board_id) DO UPDATE SET {moves}
    """
    table = ModelStock._meta.db_table
    with connection.cursor() as cursor:
        cursor.execute(
            f"""
            WITH changed AS (
                DELETE FROM {table} WHERE {chosen.sql} RETURNING facet_id, board_id, -1 AS models, {negated}
            ) {adding} RETURNING facet_id, board_id, model_count
            """,
            chosen.params,
        )
        emptied = [row[:2] for row in cursor.fetchall() if not row[2]]
        gone = among(["facet_id", "board_id"], emptied)
        cursor.execute(f"DELETE FROM public_boardstock WHERE {gone.sql}", gone.params)
        cursor.execute(
            f"""
            WITH changed AS (
                INSERT INTO {table} (facet_id, board_id, model_id, {_COLUMNS})
                SELECT facet_id, board_id, model_id, {_OF_A_MODEL}
                FROM public_boardfigure, unnest(facets || {NO_FACET}::bigint) AS facet_id
                WHERE {chosen.sql} GROUP BY facet_id, model_id, board_id
                RETURNING facet_id, board_id, 1 AS models, {_COLUMNS}
            ) {adding}
            """,
            chosen.params,
        )


def _of_boards(
    fields: dict[str, str], facets: Sequence[int], model_ids: Collection[int] | None
) -> dict[int, Stock]:
    """There are too many combinations to keep a stock for each, so of several facets the strictest counts."""
    stocks = "SELECT * FROM public_boardstock WHERE facet_id = ANY(%(facets)s::bigint[])"
    if model_ids is not None:
        stocks = f"""
            SELECT board_id, count(*) AS model_count, {_SUMS} FROM public_modelstock
            WHERE facet_id = ANY(%(facets)s::bigint[]) AND model_id = ANY(%(models)s::bigint[])
            GROUP BY board_id, facet_id
        """
    if len(facets) > 1:
        least = ", ".join(f"min({name}) AS {name}" for name in ("model_count", *_COUNTS))
        stocks = (
            f"SELECT board_id, {least} FROM ({stocks}) AS each GROUP BY 1 HAVING count(*) = {len(facets)}"
        )
    equal = "".join(
        f" AND split_part(category || '/{PLAIN_LINE}', '/', {Category._fields.index(name) + 1}) = %({name})s"
        for name in fields
    )
    rows = fetch(
        f"""
        SELECT id, category, virtual, tuned, offered_bps, model_count, {_COLUMNS}
        FROM ({stocks}) AS stock JOIN public_knownboard ON id = board_id {equal}
        """,
        fields | {"facets": numbers(facets), "models": numbers(model_ids or ())},
    )
    return {row[0]: _stock(board_of(*row[1:5]), *row[5:]) for row in rows}


def _with_all_facets(
    stocks: Mapping[int, Stock], facets: Sequence[int], model_ids: Collection[int] | None
) -> list[Stock]:
    """Stops at the first figure of each board and metric. Counting them all would take ten times as long."""
    wanted = [(pk, METRICS.index(name)) for pk, stock in stocks.items() for name in stock.metrics]
    of_models = "" if model_ids is None else "AND model_id = ANY(%(models)s::bigint[])"
    rows = fetch(
        f"""
        SELECT board, number FROM unnest(%(boards)s::bigint[], %(metrics)s::smallint[]) AS wanted (board, number),
        LATERAL (
            SELECT FROM public_boardfigure
            WHERE board_id = board AND metric = number AND facets @> %(facets)s::bigint[] {of_models}
            ORDER BY model_id LIMIT 1
        ) AS first
        """,
        {
            "boards": numbers(pk for pk, _ in wanted),
            "metrics": numbers(number for _, number in wanted),
            "facets": numbers(facets),
            "models": numbers(model_ids or ()),
        },
    )
    return [
        stocks[pk]._replace(metrics=tuple(METRICS[number] for _, number in own), is_exact=False)
        for pk, own in grouped(sorted(rows), itemgetter(0)).items()
    ]


def _stock(board: Board, models: int, votes: int, results: int, vouched_for: int, *with_metric: int) -> Stock:
    return Stock(board, models, votes, results, vouched_for, tuple(compress(METRICS, with_metric)))
