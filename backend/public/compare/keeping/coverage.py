"""What was measured where, which is what the choices of a comparison go by.

Counting afresh would read all figures of a model or a case for each change. So a count moves by the difference
between the figures that were replaced and those that replace them, in the same transaction.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from django.db import connection

from backend.bench.grouping import grouped
from backend.common.queries import rows_of
from backend.public.compare.builds import builds_by_id, oldest_first
from backend.public.compare.keeping.tracks import TrackKey
from backend.public.lookups import among
from backend.public.models.comparing import CaseCoverage, CaseFigures, CaseTerm, ModelCoverage, TunnelCoverage
from backend.public.writing import copy_into, take_out

_MODEL_COLUMNS = ("model_id", "virtual", "tunnels", "builds")
_COUNT_TUNNELS = """
    INSERT INTO public_tunnelcoverage (tunnel, hardware_count, model_count)
    SELECT tunnel, count(*) FILTER (WHERE NOT virtual), count(*)
    FROM public_modelcoverage, unnest(tunnels) AS tunnel GROUP BY tunnel
"""
_COUNT_CASES = """
    INSERT INTO public_casecoverage AS known (tunnel, setup_id, workload_id, firmware_series, model_count)
    SELECT * FROM unnest(%s::text[], %s::bigint[], %s::bigint[], %s::text[], %s::integer[])
    ON CONFLICT (setup_id, workload_id, firmware_series)
    DO UPDATE SET model_count = known.model_count + excluded.model_count
    RETURNING id, model_count
"""


class Entry(NamedTuple):
    """What a row of figures adds to the counts."""

    model_id: int
    setup_id: int
    workload_id: int
    firmware_id: int | None
    firmware_series: str
    spans_series: bool
    tunnel: str

    @property
    def track(self) -> TrackKey:
        return self.model_id, self.setup_id, self.workload_id


def cover_models(
    old: list[Entry], new: list[Entry], virtual: Collection[int]
) -> tuple[dict[int, list[int]], set[int]]:
    """Returns each touched model's builds, oldest first, and the models whose earlier builds have changed places."""
    old, new = ([each for each in side if each.firmware_id] for side in (old, new))
    touched = {each.model_id for each in [*old, *new]}
    taken = take_out(ModelCoverage, among(["model_id"], [(pk,) for pk in touched]), _MODEL_COLUMNS)
    before: dict[int, tuple[Any, ...]] = {pk: (pk, pk in virtual, [], []) for pk in touched}
    before |= {row[0]: row for row in taken}
    tunnels = _remaining("tunnel", {pk: row[2] for pk, row in before.items()}, old, new)
    builds = _remaining("firmware_id", {pk: row[3] for pk, row in before.items()}, old, new)
    changed = [pk for pk, row in before.items() if builds[pk] != set(row[3])]
    facts = builds_by_id(each for pk in changed for each in builds[pk])
    orders = {pk: row[3] for pk, row in before.items()}
    orders |= {pk: [each.pk for each in oldest_first(facts[each] for each in builds[pk])] for pk in changed}
    rows = [
        (pk, row[1], sorted(tunnels[pk]), orders[pk], len(tunnels[pk]), len(orders[pk]))
        for pk, row in before.items()
        if orders[pk]
    ]
    copy_into(ModelCoverage, [*_MODEL_COLUMNS, "tunnel_count", "build_count"], rows)
    if any(tunnels[pk] != set(row[2]) for pk, row in before.items()):
        TunnelCoverage.objects.all().delete()
        with connection.cursor() as cursor:
            cursor.execute(_COUNT_TUNNELS)
    return orders, {pk for pk in changed if _has_moved(before[pk][3], orders[pk])}


def _remaining(
    column: str, known: dict[int, list[Any]], old: list[Entry], new: list[Entry]
) -> dict[int, set[Any]]:
    """Each model's values of a column. One that the changed groups have lost may still be in another."""
    had, has = ({(each.model_id, getattr(each, column)) for each in side} for side in (old, new))
    if doubtful := had - has:
        elsewhere = CaseFigures.objects.filter(among(["model_id", column], doubtful))
        doubtful -= set(rows_of(elsewhere.values_list("model_id", column).distinct()))
    gained = grouped(has, lambda pair: pair[0])
    return {
        pk: {each for each in values if (pk, each) not in doubtful} | {each for _, each in gained.get(pk, [])}
        for pk, values in known.items()
    }


def _has_moved(before: list[int], after: list[int]) -> bool:
    """A snapshot's place depends on which releases stand beside it."""
    both = set(before) & set(after)
    return [each for each in before if each in both] != [each for each in after if each in both]


def count_cases(
    old: list[Entry], new: list[Entry], lost: Iterable[TrackKey], gained: Iterable[TrackKey]
) -> None:
    tunnels = {each.setup_id: each.tunnel for each in [*old, *new]}
    moves: Counter[tuple[int, int, str]] = Counter()
    for sign, entries, tracks in ((-1, old, lost), (1, new, gained)):
        for each in entries:
            moves[each.setup_id, each.workload_id, each.firmware_series] += sign * each.spans_series
        for _, setup_id, workload_id in tracks:
            moves[setup_id, workload_id, ""] += sign
    if not (rows := [(tunnels[key[0]], *key, move) for key, move in moves.items() if move]):
        return
    with connection.cursor() as cursor:
        cursor.execute(_COUNT_CASES, [list(column) for column in zip(*rows, strict=True)])
        emptied = [pk for pk, count in cursor.fetchall() if not count]
    if emptied:
        cases = CaseCoverage.objects
        cases.filter(pk__in=emptied).delete()
        unused = CaseTerm.objects.exclude(pk__in=cases.values("setup_id").distinct())
        unused.exclude(pk__in=cases.values("workload_id").distinct()).delete()
