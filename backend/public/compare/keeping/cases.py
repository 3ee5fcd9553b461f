"""The keeper of what comparisons read: each changed group's figures, and then all that is summed up from them."""

from collections.abc import Collection, Iterator
from typing import Any

from pydantic_core import to_json

from backend.bench.grouping import grouped
from backend.public.compare.figures import METRICS, Sample
from backend.public.compare.keeping.coverage import Entry, count_cases, cover_models
from backend.public.compare.keeping.sweeps import keep_sweeps
from backend.public.compare.keeping.tracks import keep_tracks
from backend.public.compare.stored import MEDIANS, packed, term_id
from backend.public.lookups import among, digest
from backend.public.models.comparing import CaseFigures, CaseTerm
from backend.public.writing import copy_into, take_out
from backend.results.aggregates.refresh import Group

_COLUMNS = (*Entry._fields, "group_id", *MEDIANS, "is_firm", "standings", "details")


def keep_comparisons(groups: Collection[Group], samples: list[Sample]) -> None:
    found = grouped(samples, lambda each: (each.model_id, each.circumstances.category, each.firmware_series))
    by_group = {digest(group): found.get(group, []) for group in groups}
    replaced = among(["group_id"], [(each,) for each in by_group])
    old = [Entry(*row) for row in take_out(CaseFigures, replaced, Entry._fields)]
    rows = [row for group_id, own in by_group.items() for row in _rows(group_id, own)]
    copy_into(CaseFigures, _COLUMNS, rows)
    new = [Entry(*row[: len(Entry._fields)]) for row in rows]
    _note_terms(samples)
    orders, reordered = cover_models(old, new, {each.model_id for each in samples if each.workload.virtual})
    lost, gained = keep_tracks({each.track for each in [*old, *new]}, orders, reordered)
    count_cases(old, new, lost, gained)
    keep_sweeps(by_group, replaced)


def _note_terms(samples: list[Sample]) -> None:
    terms = {
        term_id(term): term for term in {term for each in samples for term in (each.setup, each.workload)}
    }
    rows = [CaseTerm(pk, to_json(term).decode()) for pk, term in terms.items()]
    CaseTerm.objects.bulk_create(rows, ignore_conflicts=True, batch_size=1000)


def _rows(group_id: int, samples: list[Sample]) -> Iterator[tuple[Any, ...]]:
    for family in grouped(samples, lambda each: (each.setup, each.workload.at_any_size)).values():
        builds = grouped(family, lambda each: each.firmware_id)
        # A case that has the very same samples for a build as for the series is stored once.
        series = {each[0][0].workload: each for each in _cases(family)}
        for firmware_id, own in builds.items():
            for case in _cases(own) if len(builds) > 1 else list(series.values()):
                workload = case[0][0].workload
                if is_whole := series.get(workload) == case:
                    del series[workload]
                yield _row(group_id, firmware_id, is_whole, *case)
        for case in series.values():
            yield _row(group_id, None, True, *case)


def _cases(family: list[Sample]) -> list[tuple[list[Sample], list[list[Sample]]]]:
    """The samples of each workload, with those of the sizes whose newest sample is among them."""
    sizes = grouped(family, lambda each: each.circumstances.payload_bytes)
    return [
        (own, [alike for size, alike in sizes.items() if size and alike[0].workload == workload])
        for workload, own in grouped(family, lambda each: each.workload).items()
    ]


def _row(
    group_id: int,
    firmware_id: int | None,
    spans_series: bool,
    samples: list[Sample],
    sizes: list[list[Sample]],
) -> tuple[Any, ...]:
    first = samples[0]
    headlines, details = packed(samples, sizes)
    entry = Entry(
        first.model_id,
        term_id(first.setup),
        term_id(first.workload),
        firmware_id,
        first.firmware_series,
        spans_series,
        first.setup.tunnel,
    )
    medians = [headlines[each.key].standing.median if each.key in headlines else None for each in METRICS]
    standings = {key: (each.merit.number, each.standing) for key, each in headlines.items()}
    is_firm = any(each.is_firm for each in headlines.values())
    return *entry, group_id, *medians, is_firm, to_json(standings).decode(), details
