"""The keeper of what the leaderboard reads: each changed group's figures, and then what follows from them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from backend.bench.grouping import grouped
from backend.bench.results.pools import Pool, Support, pools_of
from backend.public.compare.figures import Sample
from backend.public.finder.candidates import keep_candidates
from backend.public.leaderboard.entries import entries_of
from backend.public.leaderboard.facets import FACETS, filtered_sets
from backend.public.leaderboard.figures import METRICS, Board, Entry, basis_of
from backend.public.leaderboard.stocks import restock
from backend.public.leaderboard.stored import board_id, facet_id, newness, packed
from backend.public.lookups import among, digest
from backend.public.models.ranking import BoardFigure, FigureBasis, KnownBoard, KnownFacet
from backend.public.writing import copy_into, take_out
from backend.results.aggregates.refresh import Group
from backend.results.evidence import Reproducer
from backend.results.models import Agreement

_FIGURE_COLUMNS = (
    *("group_id", "board_id", "model_id", "newness", "facets", "is_unfiltered", "metric", "results", "votes"),
    *("merit", "median", "low", "high", "is_lower_bound", "basis_id", "is_vouched_for"),
)


@dataclass
class _Rows:
    figures: list[tuple[Any, ...]] = field(default_factory=list)
    bases: list[tuple[int, str, str]] = field(default_factory=list)
    agreements: list[tuple[int, str, Reproducer]] = field(default_factory=list)


def keep_rankings(groups: Collection[Group], samples: list[Sample]) -> None:
    replaced = among(["group_id"], [(digest(each),) for each in groups])
    old = take_out(BoardFigure, replaced, ["board_id", "model_id", "basis_id"])
    take_out(FigureBasis, among(["id"], {row[2:] for row in old}), ["id"])
    Agreement.objects.filter(replaced).delete()
    entries = entries_of(samples)
    by_row = grouped(entries, lambda each: (each.board, each.sample.model_id, each.sample.firmware_series))
    rows = _Rows()
    for key, own in by_row.items():
        _add_rows(rows, *key, own)
    copy_into(BoardFigure, _FIGURE_COLUMNS, rows.figures)
    copy_into(FigureBasis, ["id", "firmware_series", "fields"], rows.bases)
    copy_into(Agreement, ["group_id", "result_id", "reproduced_by"], rows.agreements)
    _note_names(entries)
    restock({row[:2] for row in old} | {(board_id(board), model_id) for board, model_id, _ in by_row})
    keep_candidates(groups)


def _add_rows(rows: _Rows, board: Board, model_id: int, series: str, entries: list[Entry]) -> None:
    where = digest(Group(model_id, board.category.key, series)), board_id(board), model_id, newness(series)
    known: dict[object, int] = {}
    for shared, own in filtered_sets(entries):
        ids = (facet_id(name, value) for name, value in zip(FACETS, shared, strict=True) if value is not None)
        facets, is_unfiltered = f"{{{','.join(map(str, ids))}}}", len(own) == len(entries)
        for metric in board.metrics:
            if not (voting := [each.sample for each in own if metric in each.votes]):
                continue
            pools = pools_of(voting, metric)
            # A lone pool tells the same for each metric.
            if (key := (frozenset([each.id for each in voting]), len(pools) > 1 and metric)) not in known:
                known[key] = digest([where, len(known)])
                rows.bases.append((known[key], series, packed(basis_of(pools, board.metrics))))
            figure, voters = pools[0].standing, {each.votes[metric].voter for each in voting}
            counts = METRICS.index(metric), len(voting), len(voters), pools[0].merit.number
            mark = figure.median, *figure.bounds, figure.is_lower_bound, known[key]
            is_vouched_for = pools[0].is_firm or not all(each.provenance.unreviewed_at for each in voting)
            rows.figures.append((*where, facets, is_unfiltered, *counts, *mark, is_vouched_for))
            if is_unfiltered and metric == board.metrics[0]:
                rows.agreements += [(where[0], *each) for each in _reproduced(pools)]


def _reproduced(pools: list[Pool[Sample]]) -> Iterator[tuple[str, Reproducer]]:
    for pool in pools:
        for each in pool.agreeing if pool.trust == "reproduced" else ():
            yield each.id, "lab" if each.provenance.support < pool.support == Support.LAB else "others"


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
