"""The files in fixtures/published, read as results, stored, and read back.

A result is made of four layers, each laid over the one before: the file's `every_result`, its set's `result`, its
series' `result`, and one row, whose cells the set's `varied` and `figures` name. Caveats add up.
"""

import functools
import json
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import groupby
from typing import Any, NamedTuple

import yaml
from django.db import transaction

from backend.bench.results import reports
from backend.bench.results.metrics import rates_are_lower_bounds
from backend.bench.results.reports import is_usable
from backend.bench.schema import Strict
from backend.bench.tunnels import tunnels
from backend.common.installation.paths import FIXTURES
from backend.results.ingest import ingest
from backend.results.models import Result

# Ids derive from it, so it never changes.
_NAMESPACE = uuid.UUID("0c6f5a52-7d0e-4b0b-9a53-3f1f6f0d8e41")
LICENCE = "The figures keep their authors' own terms"

Layer = dict[str, Any]


class _Series(Strict):
    key: str
    name: str
    result: Layer
    rows: list[list[Any]]


class _Set(Strict):
    credit: str | None = None
    result: Layer = {}
    varied: list[str]
    figures: list[str]
    series: list[_Series]


class _File(Strict):
    title: str
    credit: str
    when: str
    summary: str
    caveats: dict[str, str]
    every_result: Layer
    sets: list[_Set]


@dataclass(frozen=True)
class PublishedResult:
    series: str
    credit: str
    result: reports.Result


@dataclass(frozen=True)
class Study:
    slug: str
    """Also the name of the preset that repeats it."""
    title: str
    credit: str
    when: str
    summary: str
    entries: list[PublishedResult]


@functools.cache
def studies() -> dict[str, Study]:
    """The largest first."""
    found = []
    for path in sorted((FIXTURES / "published").glob("*.yaml")):
        file = _File(**yaml.safe_load(path.read_bytes()))
        entries = list(_entries(path.stem, file))
        found.append(Study(path.stem, file.title, file.credit, file.when, file.summary, entries))
    return {study.slug: study for study in sorted(found, key=lambda study: -len(study.entries))}


@transaction.atomic
def load_published() -> list[Result]:
    """Loading again changes nothing, and a result that was withdrawn stays so."""
    stored = []
    for study in studies().values():
        for credit, entries in groupby(study.entries, key=lambda entry: entry.credit):
            results = [entry.result for entry in entries]
            report = reports.Report(created_at=results[0].measured_at, results=results)
            stored += ingest(report, origin=Result.Origin.PUBLISHED, credit=credit, licence=LICENCE)
    return stored


def _entries(slug: str, file: _File) -> Iterator[PublishedResult]:
    for part in file.sets:
        for series in part.series:
            for row in series.rows:
                cells = [_cell(*each) for each in zip(part.varied + part.figures, row, strict=True)]
                fields = functools.reduce(_laid_over, [file.every_result, part.result, series.result, *cells])
                # Without the figures, so that a corrected one replaces the stored one.
                identity = json.dumps([slug, series.key, *row[: len(part.varied)]], sort_keys=True)
                result = _result(fields | {"id": uuid.uuid5(_NAMESPACE, identity)}, file.caveats)
                yield PublishedResult(series.name, part.credit or file.credit, result)


def _cell(column: str, value: Any) -> Layer:
    if value is None:
        return {}
    if column.endswith("_mbps"):
        return {column.replace("_mbps", "_bps"): float(Decimal(str(value)) * 10**6)}
    if column == "payload_bytes" and value == "full":
        return {"conditions": {"full_packets": True}}
    if column == "router_usr_sys_softirq":
        core = dict(zip(("usr_percent", "sys_percent", "softirq_percent"), value, strict=True))
        return {"load": {"router": {"cores": [core | {"busy_percent": sum(filter(None, value))}]}}}
    if column == "client_cpu_percent":
        return {"load": {"client": {"cores": [{"busy_percent": value}]}}}
    outer, _, inner = column.partition(".")
    return {outer: {inner: value} if inner else value}


def _laid_over(below: Layer, above: Layer) -> Layer:
    merged = dict(below)
    for name, value in above.items():
        if isinstance(value, dict):
            merged[name] = _laid_over(below.get(name, {}), value)
        else:
            merged[name] = below.get(name, []) + value if name == "caveats" else value
    return merged


def _result(fields: Layer, caveat_texts: dict[str, str]) -> reports.Result:
    tunnel = tunnels()[fields["tunnel"]]
    # The calculated overhead is that of today's programs, so a file states it where it holds.
    traits = tunnel.traits(tunnel.options(**fields.get("options", {}))).model_dump(exclude={"overhead_bytes"})
    derived = {
        "status": "failed" if "message" in fields else "ok",
        "conditions": traits | fields.get("conditions", {}),
        "caveats": [{"code": code, "text": caveat_texts[code]} for code in fields["caveats"]],
    }
    return reports.Result(**fields | derived)


class Stored(NamedTuple):
    series: str
    result: Result

    @property
    def rate_bps(self) -> float | None:
        """None for a failure, whose figure says nothing of the tunnel's speed."""
        return self.result.throughput_bps if is_usable(self.result) else None

    @property
    def is_lower_bound(self) -> bool:
        return rates_are_lower_bounds(self.result)


def stored_results(study: Study) -> list[Stored]:
    """In the study's order, without any that were withdrawn. The file only says which they are, and their series."""
    published = (
        Result.objects.settled().filter(origin=Result.Origin.PUBLISHED).select_related("model", "firmware")
    )
    rows = published.in_bulk([entry.result.id for entry in study.entries])
    return [Stored(entry.series, rows[entry.result.id]) for entry in study.entries if entry.result.id in rows]
