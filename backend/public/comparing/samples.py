"""Reads results for comparing. Many share their conditions, which are therefore parsed and worded once."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from operator import itemgetter
from typing import Any

from django.db.models import TextField
from django.db.models.expressions import RawSQL
from pydantic_core import from_json, to_json

from backend.bench.bottlenecks import is_lower_bound
from backend.bench.standings import Vote
from backend.config.queries import rows_of
from backend.public.comparing.confounders import device_conditions, own_conditions, source_conditions
from backend.public.comparing.figures import (
    LATENCY,
    PACKET_RATE,
    STATED_IDLE_LATENCY,
    THROUGHPUT,
    Conditions,
    Sample,
)
from backend.public.comparing.setups import Circumstances, Setup, Workload, setup_of, workload_of
from backend.results.models import Result, ResultQuerySet

# UDP that arrives at the rate at which it was sent shows only that the router kept up.
KEPT_UP_SHARE = 0.98
_REMEMBERED = 4096
_PARTS = {
    "id_text": "results_result.id::text",
    "devices": "results_result.conditions -> 'devices'",
    "cores": "nullif(results_result.load #>> '{router,cores}', '[]')",
    "other_conditions": "results_result.conditions - 'devices'",
}
_OWN = ("id_text", "model_id", "firmware_id", "firmware_series", "sort_date")
_SOURCE = ("voter", "credit", "licence", "origin", "measured_by", "bottleneck", "caveats", "devices", "cores")
_FIGURES = (
    *("throughput_bps", "throughput_low_bps", "throughput_high_bps", "packet_rate_pps"),
    *("rtt_ms", "rtt_low_ms", "rtt_high_ms"),
)
_CIRCUMSTANCES = (*Circumstances._fields[:-1], "other_conditions")
_COLUMNS = (*_OWN, *_SOURCE, *_FIGURES, *_CIRCUMSTANCES)


def samples_of(results: ResultQuerySet) -> list[Sample]:
    """Of those that are usable and have a figure, newest first. One query."""
    parts = {name: RawSQL(sql, [], output_field=TextField()) for name, sql in _PARTS.items()}
    rows = rows_of(results.usable().annotate(**parts).order_by().values_list(*_COLUMNS))
    return list(_samples(rows))


def samples_from(results: Iterable[Result]) -> list[Sample]:
    """As `samples_of`, for usable results that were read already."""

    def row_of(result: Result) -> tuple[Any, ...]:
        values = vars(result) | {
            "id_text": str(result.pk),
            "devices": result.conditions.get("devices"),
            "cores": result.load.get("router", {}).get("cores") or None,
            "other_conditions": result.conditions,
        }
        found = [values[name] for name in _COLUMNS]
        return tuple(to_json(each).decode() if isinstance(each, dict | list) else each for each in found)

    return list(_samples([row_of(each) for each in results]))


def _samples(rows: list[tuple[Any, ...]]) -> Iterator[Sample]:
    # Here, since PostgreSQL would sort such wide rows on disk.
    rows.sort(key=itemgetter(_COLUMNS.index("id_text")))
    rows.sort(key=itemgetter(_COLUMNS.index("sort_date")), reverse=True)
    figures_at = len(_OWN) + len(_SOURCE)
    circumstances_at = figures_at + len(_FIGURES)
    for row in rows:
        pk, model_id, firmware_id, series, sort_date = row[: len(_OWN)]
        voter, credit, licence, origin, measured_by, bottleneck, caveats, devices, cores = row[
            len(_OWN) : figures_at
        ]
        circumstances, setup, workload, own = _understood(*row[circumstances_at:])
        if not (votes := _votes(voter, circumstances, bottleneck, *row[figures_at:circumstances_at])):
            continue
        yield Sample(
            pk,
            model_id,
            firmware_id,
            series,
            sort_date,
            circumstances,
            setup,
            workload,
            votes,
            {
                **source_conditions(credit, origin, measured_by),
                **own,
                **_of_devices(devices, circumstances.traffic, circumstances.topology),
            },
            f"{credit} ({licence})",
            origin,
            [each["text"] for each in from_json(caveats)],
            measured_by == "sender",
            bottleneck,
            cores,
        )


@lru_cache(maxsize=_REMEMBERED)
def _understood(*columns: Any) -> tuple[Circumstances, Setup, Workload, Conditions]:
    found = Circumstances._make([*columns[:-3], *map(from_json, columns[-3:])])
    return found, setup_of(found), workload_of(found), own_conditions(found)


@lru_cache(maxsize=_REMEMBERED)
def _of_devices(devices: str | None, traffic: str, topology: str) -> Conditions:
    return device_conditions(from_json(devices or "{}"), traffic, topology)


def _votes(voter: str, of: Circumstances, bottleneck: str | None, *figures: Any) -> dict[str, Vote]:
    rate_bps, low, high, rate_pps, rtt_ms, rtt_low_ms, rtt_high_ms = figures
    offered_bps = of.conditions.get("offered_bps") if of.traffic == "udp" else None
    kept_up = bool(offered_bps and (rate_bps or 0) >= KEPT_UP_SHARE * offered_bps)
    is_bound = is_lower_bound(bottleneck) or kept_up
    votes = {}
    if rate_bps is not None:
        votes[THROUGHPUT.key] = Vote(voter, rate_bps, low, high, is_bound)
    if rate_pps is not None:
        # Only datagrams are all of one size, which makes the throughput's interval the packet rate's too.
        if of.traffic == "tcp" or not rate_bps or low is None or high is None:
            low = high = None
        else:
            low, high = low * rate_pps / rate_bps, high * rate_pps / rate_bps
        votes[PACKET_RATE.key] = Vote(voter, rate_pps, low, high, is_bound)
    if rtt_ms is not None:
        votes[LATENCY.key] = Vote(voter, rtt_ms, rtt_low_ms, rtt_high_ms)
    if votes and (idle_ms := of.conditions.get("idle_rtt_ms")) is not None:
        votes[STATED_IDLE_LATENCY.key] = Vote(voter, idle_ms)
    return votes
