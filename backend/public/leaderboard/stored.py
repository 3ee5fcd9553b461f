"""How boards, facets and bases are written into the derived tables, and read from them."""

from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache

from pydantic_core import from_json, to_json

from backend.bench.results.categories import series_newness
from backend.bench.results.standings import Standing
from backend.bench.schema import Scalar
from backend.public.compare.figures import Beside
from backend.public.leaderboard.figures import Basis, Board, Figure, Metric, SharedCaveat
from backend.public.leaderboard.ranks import Mark
from backend.public.lookups import digest, rows_by_id
from backend.public.models.ranking import FigureBasis

NO_FACET = 0


@lru_cache(maxsize=8192)
def board_id(board: Board) -> int:
    return digest(board)


@lru_cache(maxsize=8192, typed=True)
def facet_id(name: str, value: Scalar) -> int:
    return digest([name, value])


@lru_cache(maxsize=1024)
def newness(series: str) -> str:
    """Sorts by its bytes as `series_newness` does."""
    is_openwrt, number, name = series_newness(series)
    major, minor = (*number, 0)[:2]
    return f"{is_openwrt:d}{major + 1:05}{minor:04}{name}"


def packed(basis: Basis) -> str:
    return to_json(basis, inf_nan_mode="constants").decode()


def figures_at(marks: Iterable[tuple[Board, Mark]], metric: Metric) -> dict[int, Figure]:
    """By `basis_id`. One query."""
    wanted = {mark.basis_id: (board, mark.model_id) for board, mark in marks}
    rows = rows_by_id(FigureBasis, ["firmware_series", "fields"], wanted)
    return {pk: Figure(*wanted[pk], series, metric, _unpacked(fields)) for pk, series, fields in rows}


def _unpacked(fields: str) -> Basis:
    standings, trust, caveats, newest, measured_at, beside, *rest = from_json(fields)
    return Basis(
        {metric: Standing(*each) for metric, each in standings.items()},
        trust,
        [SharedCaveat(*each) for each in caveats],
        newest,
        measured_at and datetime.fromisoformat(measured_at),
        [Beside(*each) for each in beside],
        *rest,
    )
