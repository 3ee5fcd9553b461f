"""Reads results for ranking and comparing. Many share their conditions, which are parsed and worded once."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import lru_cache
from math import inf
from operator import attrgetter
from typing import Any, NamedTuple

from django.db.models import TextField
from django.db.models.expressions import RawSQL
from pydantic_core import from_json, to_json

from backend.bench.results import metrics
from backend.bench.results.metrics import rates_are_lower_bounds
from backend.bench.results.pools import Provenance, Support
from backend.bench.results.standings import Vote
from backend.common.queries import rows_of
from backend.public.compare.builds import newness_in_series
from backend.public.compare.confounders import PARTING, device_conditions, own_conditions, source_conditions
from backend.public.compare.figures import (
    LATENCY,
    PACKET_RATE,
    STATED_IDLE_LATENCY,
    THROUGHPUT,
    Conditions,
    Sample,
)
from backend.public.compare.setups import Circumstances, Setup, Workload, setup_of, workload_of
from backend.results.models import Result, ResultQuerySet

_REMEMBERED = 4096
_PARTS = {
    "id_text": "results_result.id::text",
    "devices": "results_result.conditions -> 'devices'",
    "cores": "nullif(results_result.load #>> '{router,cores}', '[]')",
    "other_conditions": "results_result.conditions - 'devices'",
}


class _Columns(NamedTuple):
    id_text: str
    model_id: int
    firmware_id: int
    firmware_series: str
    firmware__distribution: str
    firmware__version: str
    firmware__revision: str
    measured_at: datetime | None
    sort_date: datetime
    stored_at: datetime
    unreviewed: bool
    voter: str
    credit: str
    licence: str
    origin: str
    evidence: str
    measured_by: str | None
    caveats: str
    devices: str | None
    cores: str | None
    rtt_ms: float | None
    rtt_low_ms: float | None
    rtt_high_ms: float | None


class _Rates(NamedTuple):
    traffic: str
    conditions: dict[str, Any]
    bottleneck: str | None
    throughput_bps: float | None
    throughput_low_bps: float | None
    throughput_high_bps: float | None
    packet_rate_pps: float | None


_COLUMNS = (*_Columns._fields, *_Rates._fields[2:], *Circumstances._fields[:-1], "other_conditions")
_RATES_AT, _CIRCUMSTANCES_AT = _COLUMNS.index("bottleneck"), _COLUMNS.index("category")


def samples_of(results: ResultQuerySet) -> list[Sample]:
    """Of those that are usable and have a figure, newest first. One query."""
    parts = {name: RawSQL(sql, [], output_field=TextField()) for name, sql in _PARTS.items()}
    return _in_order(rows_of(results.usable().annotate(**parts).order_by().values_list(*_COLUMNS)))


def samples_from(results: Iterable[Result]) -> list[Sample]:
    """As `samples_of`, for usable results that were read already, with their firmware."""

    def row_of(result: Result) -> tuple[Any, ...]:
        parts = {
            "id_text": str(result.pk),
            "devices": result.conditions.get("devices"),
            "cores": result.load.get("router", {}).get("cores") or None,
            "other_conditions": result.conditions,
        }
        found = [
            parts[name] if name in parts else attrgetter(name.replace("__", "."))(result) for name in _COLUMNS
        ]
        return tuple(to_json(each).decode() if isinstance(each, dict | list) else each for each in found)

    return _in_order(map(row_of, results))


def _in_order(rows: Iterable[tuple[Any, ...]]) -> list[Sample]:
    # Here, since PostgreSQL would sort such wide rows on disk.
    return sorted(sorted(_samples(rows), key=attrgetter("id")), key=attrgetter("sort_date"), reverse=True)


def _samples(rows: Iterable[tuple[Any, ...]]) -> Iterator[Sample]:
    for values in rows:
        row = _Columns._make(values[:_RATES_AT])
        of, setup, workload, own = _understood(*values[_CIRCUMSTANCES_AT:])
        rates = _Rates(of.traffic, of.conditions, *values[_RATES_AT:_CIRCUMSTANCES_AT])
        if not (votes := _votes(row, rates)):
            continue
        conditions = {
            **source_conditions(row.credit, row.origin, row.measured_by),
            **own,
            **_of_devices(row.devices, of.traffic, of.topology),
        }
        provenance = Provenance(
            case=(setup, workload),
            build_id=row.firmware_id,
            conditions=tuple([(name, conditions[name][0]) for name in PARTING if name in conditions]),
            support=_support(row),
            plainness=max(99 - setup.changes, 0),
            newness=newness_in_series(row.firmware__version, row.firmware__revision),
            preference=(workload.payload_bytes or inf, -(workload.streams or 0), row.sort_date, row.id_text),
            unreviewed_at=row.stored_at if row.unreviewed else None,
        )
        yield Sample(
            id=row.id_text,
            model_id=row.model_id,
            firmware_id=row.firmware_id,
            firmware_series=row.firmware_series,
            firmware=f"{row.firmware__distribution} {row.firmware__version}".strip(),
            measured_at=row.measured_at,
            sort_date=row.sort_date,
            circumstances=of,
            setup=setup,
            workload=workload,
            votes=votes,
            provenance=provenance,
            conditions=conditions,
            credit=f"{row.credit} ({row.licence})",
            origin=row.origin,
            evidence=row.evidence,
            caveats=[(each["code"], each["text"]) for each in from_json(row.caveats)],
            is_senders=row.measured_by == "sender",
            bottleneck=rates.bottleneck,
            router_cores=row.cores,
        )


@lru_cache(maxsize=_REMEMBERED)
def _understood(*columns: Any) -> tuple[Circumstances, Setup, Workload, Conditions]:
    found = Circumstances._make([*columns[:-3], *map(from_json, columns[-3:])])
    return found, setup_of(found), workload_of(found), own_conditions(found)


@lru_cache(maxsize=_REMEMBERED)
def _of_devices(devices: str | None, traffic: str, topology: str) -> Conditions:
    return device_conditions(from_json(devices or "{}"), traffic, topology)


def _support(row: _Columns) -> Support:
    """Outside this site's lab, nobody saw the engine run, so its report is worth its raw output."""
    if row.origin == Result.Origin.LAB:
        return Support.LAB
    return Support.TYPED if row.evidence == Result.Evidence.TYPED else Support.RAW_OUTPUT


def _votes(row: _Columns, rates: _Rates) -> dict[str, Vote]:
    voter, at_least = row.voter, rates_are_lower_bounds(rates)
    votes = {}
    if rates.throughput_bps is not None:
        interval = rates.throughput_low_bps, rates.throughput_high_bps
        votes[THROUGHPUT.key] = Vote(voter, rates.throughput_bps, *interval, at_least)
    if rates.packet_rate_pps is not None:
        votes[PACKET_RATE.key] = Vote(
            voter, rates.packet_rate_pps, *metrics.PACKET_RATE.estimate(rates)[1:], at_least
        )
    if row.rtt_ms is not None:
        votes[LATENCY.key] = Vote(voter, row.rtt_ms, row.rtt_low_ms, row.rtt_high_ms)
    if votes and (idle_ms := rates.conditions.get("idle_rtt_ms")) is not None:
        votes[STATED_IDLE_LATENCY.key] = Vote(voter, idle_ms)
    return votes
