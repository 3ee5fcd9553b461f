"""Sums up each case of a model over its builds and series."""

from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from backend.bench.analysis.differences import difference
from backend.bench.grouping import grouped
from backend.bench.results.categories import series_newness
from backend.bench.results.standings import Standing
from backend.common.queries import rows_of
from backend.public.compare.builds import in_one_lineage
from backend.public.compare.figures import METRICS, Metric
from backend.public.compare.history import MOST_STEPS
from backend.public.compare.stored import MEDIANS
from backend.public.compare.wording import Change
from backend.public.lookups import among
from backend.public.models.comparing import CaseFigures, CaseTrack
from backend.public.writing import copy_into, take_out

TrackKey = tuple[int, int, int]
_KEY = ("model_id", "setup_id", "workload_id")
_COLUMNS = (*_KEY, "builds", *MEDIANS, "is_firm", "best_series", "last_builds", "got_worse", "recent_builds")
_newness = lru_cache(maxsize=1024)(series_newness)


class _Figures(NamedTuple):
    firmware_id: int
    firmware_series: str
    spans_series: bool
    is_firm: bool
    standings: dict[str, list[Any]]
    """By metric, a merit and a standing."""

    def standing(self, key: str) -> Standing:
        return Standing(*self.standings[key][1])


def keep_tracks(
    keys: set[TrackKey], orders: Mapping[int, list[int]], reordered: Collection[int]
) -> tuple[set[TrackKey], set[TrackKey]]:
    """`orders` has each model's builds, oldest first. Returns the tracks that have ended, and those that are new."""
    if reordered:
        keys = keys | set(
            rows_of(CaseTrack.objects.filter(model_id__in=reordered, builds__gt=1).values_list(*_KEY))
        )
    chosen = among(_KEY, keys)
    old = set(take_out(CaseTrack, chosen, _KEY))
    rows = rows_of(CaseFigures.objects.filter(chosen).values_list(*_KEY, *_Figures._fields))
    places = {pk: {build: place for place, build in enumerate(order)} for pk, order in orders.items()}
    tracks = grouped(rows, lambda row: row[:3])
    summaries = (
        (
            *key,
            *_summary([_Figures._make([*row[3:-1], from_json(row[-1])]) for row in own], places[key[0]]),
        )
        for key, own in tracks.items()
    )
    copy_into(CaseTrack, _COLUMNS, summaries)
    return old - tracks.keys(), tracks.keys() - old


def _summary(rows: list[_Figures], places: Mapping[int, int]) -> tuple[Any, ...]:
    builds = sorted((each for each in rows if each.firmware_id), key=lambda each: places[each.firmware_id])
    series = sorted(
        (each for each in rows if each.spans_series), key=lambda each: _newness(each.firmware_series)
    )
    medians, names, last, worse, recent = zip(
        *(_of_metric(each, builds, series) for each in METRICS), strict=True
    )
    is_firm = any(each.is_firm for each in series)
    return len(builds), *medians, is_firm, list(names), list(last), list(worse), to_json(recent).decode()


def _of_metric(
    metric: Metric, builds: list[_Figures], series: list[_Figures]
) -> tuple[float | None, str | None, int | None, bool, list[int]]:
    key = metric.key
    if not (measured := [each for each in series if key in each.standings]):
        return None, None, None, False, []
    best = max(reversed(measured), key=lambda each: each.standings[key][0])
    median = best.standing(key).median
    steps = in_one_lineage(
        (each for each in builds if key in each.standings), lambda each: each.firmware_series
    )
    if not steps:
        return median, best.firmware_series, None, False, []
    gap = difference(steps[-1].standing(key), steps[-2].standing(key))
    got_worse = gap is not None and Change(metric, gap).tone == "worse"
    # The oldest step shown needs the build before it.
    recent = [each.firmware_id for each in steps[-MOST_STEPS - 1 :]]
    return median, best.firmware_series, recent[-1], got_worse, recent
