"""Builds of firmware: their order, and names that tell them apart."""

import math
import re
from collections import Counter
from collections.abc import Iterable

from backend.inventory.models import Firmware

# OpenWrt began to count its revisions anew with this series.
_FIRST_OF_TODAYS_REVISIONS = (17, 1)
Series = tuple[float, ...]


def oldest_first(builds: Iterable[Firmware]) -> list[Firmware]:
    """By version. A snapshot of the main branch follows the newest series that its revision is past."""
    distinct = set(builds)
    numbered = {build: series for build in distinct if (series := _series(build))}
    lacking_revisions = {series for build, series in numbered.items() if _revision(build) is None}
    dated = {series for build, series in numbered.items() if _revision(build)}

    def place(build: Firmware) -> tuple[Series, float, Series, int, int]:
        revision = _revision(build)
        if series := numbered.get(build):
            by_revision = 0 if series in lacking_revisions else revision or 0
            return series, by_revision, _within_series(build), revision or 0, build.pk
        if revision is None:
            return (math.inf,), 0, (), 0, build.pk
        passed = [
            series
            for other, series in numbered.items()
            if series < _FIRST_OF_TODAYS_REVISIONS
            or series not in dated
            or (_revision(other) or math.inf) <= revision
        ]
        return max(passed, default=()), math.inf, (), revision, build.pk

    return sorted(distinct, key=place)


def build_labels(builds: Iterable[Firmware]) -> dict[Firmware, str]:
    """Oldest first. Custom builds reuse versions, and those get as much more as it takes."""
    labels = {build: build_name(build) for build in oldest_first(builds)}
    full = {build: build_name(build, in_full=True) for build in labels}
    revised = {build: f"{label} {build.revision}".strip() for build, label in labels.items()}
    for longer in (revised, full, {build: f"{name} #{build.pk}" for build, name in full.items()}):
        counts = Counter(labels.values())
        labels = {build: label if counts[label] == 1 else longer[build] for build, label in labels.items()}
    return labels


def build_name(build: Firmware, *, in_full: bool = False) -> str:
    details = (
        [build.revision, build.target, build.image_sha256[:8], build.description and f"({build.description})"]
        if in_full
        else []
    )
    return " ".join(filter(None, [build.distribution, build.version, *details]))


def _series(build: Firmware) -> Series:
    number = re.match(r"v?(\d{1,9})(?:\.(\d{1,9}))?", build.version)
    return (int(number[1]), int(number[2] or 0)) if number else ()


def _within_series(build: Firmware) -> Series:
    if "snapshot" in build.version.lower():
        return (math.inf,)
    patch = re.match(r"v?\d+\.\d+\.(\d{1,9})", build.version)
    candidate = re.search(r"rc(\d{1,9})", build.version.lower())
    return int(patch[1]) if patch else 0, int(candidate[1]) if candidate else math.inf


def _revision(build: Firmware) -> int | None:
    number = re.match(r"r(\d{1,9})", build.revision)
    return int(number[1]) if number else None
