"""The keeper of what the leaderboard reads: each changed group's figures, and then what follows from them."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from backend.bench.standings import Standing
from backend.public.grouping import grouped
from backend.public.lookups import among, digest
from backend.public.models.ranking import BoardFigure, FigureBasis, KnownBoard, KnownFacet
from backend.public.ranking.candidates import keep_candidates
from backend.public.ranking.entries import entries_of
from backend.public.ranking.facets import FACETS, filtered_sets
from backend.public.ranking.figures import METRICS, Entry, Metric, basis_of
from backend.public.ranking.stocks import restock
from backend.public.ranking.stored import board_id, facet_id, newness, packed
from backend.public.writing import copy_into, take_out
from backend.results.derived import Group, in_groups
from backend.results.models import Result

_FIGURE_COLUMNS = (
    *("group_id", "board_id", "model_id", "newness", "facets", "is_unfiltered", "metric"),
    *("results", "votes", "median", "low", "high", "is_lower_bound", "basis_id"),
)
_Bases = list[tuple[int, str, str]]


def keep_rankings(groups: Collection[Group]) -> None:
    replaced = among(["group_id"], [(digest(each),) for each in groups])
    old = take_out(BoardFigure, replaced, ["board_id", "model_id", "basis_id"])
    take_out(FigureBasis, among(["id"], {row[2:] for row in old}), ["id"])
    entries = entries_of(Result.objects.usable().filter(in_groups(groups)))
    rows = grouped(entries, lambda each: (each.board, each.model_id, each.firmware_series))
    bases: _Bases = []
    copy_into(BoardFigure, _FIGURE_COLUMNS, [each for own in rows.values() for each in _figures(own, bases)])
    copy_into(FigureBasis, ["id", "firmware_series", "fields"], bases)
    _note_names(entries)
    restock({row[:2] for row in old} | {(board_id(board), model_id) for board, model_id, _ in rows})
    keep_candidates(groups)


def _figures(entries: list[Entry], bases: _Bases) -> Iterator[tuple[Any, ...]]:
    """`entries` are those of one board in one group. Adds to `bases` what the figures refer to."""
    board, model_id, series = entries[0].board, entries[0].model_id, entries[0].firmware_series
    where = digest(Group(model_id, board.category.key, series)), board_id(board), model_id, newness(series)
    known: dict[frozenset[str], tuple[int, Mapping[Metric, Standing]]] = {}
    for shared, own in filtered_sets(entries):
        ids = (facet_id(name, value) for name, value in zip(FACETS, shared, strict=True) if value is not None)
        facets = f"{{{','.join(map(str, ids))}}}"
        for number, metric in enumerate(METRICS):
            if not (voting := [each for each in own if metric in each.votes]):
                continue
            if (members := frozenset([each.id for each in voting])) not in known:
                pk, basis = digest([where, len(known)]), basis_of(voting)
                known[members] = pk, basis.standings
                bases.append((pk, series, packed(basis)))
            pk, standings = known[members]
            figure = standings[metric]
            marks = figure.median, *figure.bounds, figure.is_lower_bound, pk
            yield *where, facets, len(own) == len(entries), number, figure.results, figure.voters, *marks


def _note_names(entries: list[Entry]) -> None:
    boards = [
        KnownBoard(board_id(each), each.category.key, each.virtual, each.tuned, each.offered_bps)
        for each in {entry.board for entry in entries}
    ]
    pairs = {pair for each in {entry.facets for entry in entries} for pair in zip(FACETS, each, strict=True)}
    facets = [
        KnownFacet(facet_id(name, value), name, str(value)) for name, value in pairs if value is not None
    ]
    KnownBoard.objects.bulk_create(boards, ignore_conflicts=True, batch_size=1000)
    KnownFacet.objects.bulk_create(facets, ignore_conflicts=True, batch_size=1000)
