"""Builds of firmware: their order, and names that tell them apart."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple, TypeVar

from backend.bench.grouping import grouped
from backend.bench.results.categories import lineage, series_newness
from backend.inventory.models import Firmware

# OpenWrt began to count its revisions anew with this series.
_FIRST_OF_TODAYS_REVISIONS = (17, 1)
_VERSIONED = re.compile(r" ([\d.]+|snapshot)$")
Series = tuple[float, ...]


class Build(NamedTuple):
    """As much of a firmware as orders and names it."""

    pk: int
    distribution: str
    version: str
    revision: str
    target: str
    image_sha256: str
    description: str


ItemT = TypeVar("ItemT")
BuildT = TypeVar("BuildT", Build, Firmware)


def builds_by_id(ids: Iterable[int]) -> dict[int, Build]:
    """A build may be deleted before the figures of its results are."""
    wanted = set(ids)
    rows = Firmware.objects.filter(pk__any=wanted).order_by().values_list(*Build._fields)
    found = {row[0]: Build._make(row) for row in rows}
    return found | {pk: Build(pk, "Unknown", "", "", "", "", "") for pk in wanted - found.keys()}


def oldest_first(builds: Iterable[BuildT]) -> list[BuildT]:
    """Each distribution's together, OpenWrt's last. Those with neither version nor revision come before all."""
    lineages = grouped(set(builds), lambda each: lineage(each.distribution))
    ordered = [each for name in sorted(lineages, key=series_newness) for each in _by_version(lineages[name])]
    return sorted(ordered, key=lambda each: bool(each.version or each.revision))


def in_one_lineage(builds: Iterable[ItemT], series_of: Callable[[ItemT], str]) -> list[ItemT]:
    """Of builds that are oldest first, the last distribution's that has several with a version. Or none."""
    versioned = [each for each in builds if _VERSIONED.search(series_of(each))]
    lineages = grouped(versioned, lambda each: lineage(series_of(each))).values()
    return next((own for own in reversed(lineages) if len(own) > 1), [])


@lru_cache(maxsize=4096)
def newness_in_series(version: str, revision: str) -> Series:
    patch, *candidate = _within_series(version)
    return patch, *(candidate or [0]), _revision(revision) or 0


def _by_version(distinct: list[BuildT]) -> list[BuildT]:
    """A snapshot of the main branch follows the newest series that its revision is past."""
    revisions: dict[Series, list[int | None]] = {}
    for build in distinct:
        if series := _series(build.version):
            revisions.setdefault(series, []).append(_revision(build.revision))
    lacking_revisions = {series for series, own in revisions.items() if None in own}
    starts = {
        series: 0 if series < _FIRST_OF_TODAYS_REVISIONS else min(filter(None, own), default=0)
        for series, own in revisions.items()
    }

    def place(build: BuildT) -> tuple[Series, float, Series, int, int]:
        revision = _revision(build.revision)
        if series := _series(build.version):
            by_revision = 0 if series in lacking_revisions else revision or 0
            return series, by_revision, _within_series(build.version), revision or 0, build.pk
        if revision is None:
            return (math.inf,), 0, (), 0, build.pk
        passed = [series for series, start in starts.items() if start <= revision]
        return max(passed, default=()), math.inf, (), revision, build.pk

    return sorted(distinct, key=place)


def build_labels(builds: Iterable[Build]) -> dict[int, str]:
    """By id, in the same order. Custom builds reuse versions, and those get as much more as it takes."""
    labels = {build: build_name(build) for build in builds}
    lengthenings: list[Callable[[Build], str]] = [
        lambda build: f"{build_name(build)} {build.revision}".strip(),
        lambda build: build_name(build, in_full=True),
        lambda build: f"{build_name(build, in_full=True)} #{build.pk}",
    ]
    for longer in lengthenings:
        counts = Counter(labels.values())
        if len(counts) < len(labels):
            labels = {
                build: label if counts[label] == 1 else longer(build) for build, label in labels.items()
            }
    return {build.pk: label for build, label in labels.items()}


def build_name(build: Build | Firmware, *, in_full: bool = False) -> str:
    details = (
        [build.revision, build.target, build.image_sha256[:8], build.description and f"({build.description})"]
        if in_full
        else []
    )
    return " ".join(filter(None, [build.distribution, build.version, *details]))


@lru_cache(maxsize=4096)
def _series(version: str) -> Series:
    number = re.match(r"v?(\d{1,9})(?:\.(\d{1,9}))?", version)
    return (int(number[1]), int(number[2] or 0)) if number else ()


@lru_cache(maxsize=4096)
def _within_series(version: str) -> Series:
    if "snapshot" in version.lower():
        return (math.inf,)
    patch = re.match(r"v?\d+\.\d+\.(\d{1,9})", version)
    candidate = re.search(r"rc(\d{1,9})", version.lower())
    return int(patch[1]) if patch else 0, int(candidate[1]) if candidate else math.inf


@lru_cache(maxsize=4096)
def _revision(revision: str) -> int | None:
    number = re.match(r"r(\d{1,9})", revision)
    return int(number[1]) if number else None
