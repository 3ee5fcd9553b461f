"""Lists of results, and a result's trials, for taking away. An export has every page of its list."""

from contextlib import nullcontext
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse

from backend.bench.errors import UserError
from backend.bench.plans import tunnel_label
from backend.bench.results import reports
from backend.bench.results.metrics import (
    METRICS,
    RTT,
    TABLE_FIELDS,
    THROUGHPUT,
    CoreLoad,
    rates_are_lower_bounds,
)
from backend.common.refusals import plain_refusal
from backend.common.tables import Column, Table, exported
from backend.results import naming
from backend.results.export import to_summary
from backend.results.models import Result
from backend.results.naming import reproducers
from backend.results.time_limits import in_good_time, long_read

MAX_EXPORTED_RESULTS = 10_000
_QUICKLY_EXPORTED_RESULTS = 500
_STORED = (
    *("id", "measured_at", "virtual", "tunnel", "traffic", "direction", "simultaneous", "streams"),
    *("payload_bytes", "status", "measured_by", "bottleneck", "path_verified"),
    *("origin", "evidence", "credit", "licence"),
)
_WORDED = {
    "setup": "Tunnel",
    "workload": "Traffic",
    "topology": "Topology",
    "figure": "Result",
    "interval": "95% interval",
    "model": "Model",
    "firmware": "Firmware",
}


def exported_results(request: HttpRequest, results: QuerySet[Result]) -> HttpResponse | None:
    if not request.GET.get("format"):
        return None
    few = results.order_by().values("visibility")[: MAX_EXPORTED_RESULTS + 1]
    try:
        count = in_good_time(few.count)
        if count > MAX_EXPORTED_RESULTS:
            raise UserError(
                f"A table holds up to {MAX_EXPORTED_RESULTS:,} results. Filter them, or take the open-data dump."
            )
        with long_read() if count > _QUICKLY_EXPORTED_RESULTS else nullcontext():
            chosen = results.prefetch_related("model", "firmware")[:MAX_EXPORTED_RESULTS]
            return exported(request, _results_table(in_good_time(lambda: list(chosen.all()))))
    except UserError as error:
        return plain_refusal(error)


def _results_table(stored: list[Result]) -> Table:
    reproduced = reproducers(stored)
    rows = [_result_row(row) | {"reproduced_by": reproduced.get(row.pk)} for row in stored]
    columns = [Column(key, title) for key, title in _WORDED.items()]
    columns += map(Column, [*TABLE_FIELDS, "is_lower_bound", *_STORED, "reproduced_by", "caveats"])
    names = "; ".join(sorted({f"{row['credit']} ({row['licence']})" for row in rows}))
    return Table("results", columns, rows, names and f"Results: {names}.")


def _result_row(row: Result) -> dict[str, Any]:
    result = to_summary(row)
    # A failed result may hold numbers, and a spreadsheet would take them for measurements.
    figures = {name: getattr(row, name) for name in TABLE_FIELDS} if reports.is_usable(result) else {}
    is_senders = row.measured_by == "sender" and figures.get("throughput_bps") is not None
    return figures | {
        **{name: getattr(row, name) for name in _STORED},
        "setup": tunnel_label(row.tunnel, row.options, row.settings),
        "workload": naming.traffic(result),
        "topology": row.topology,
        "figure": (naming.figure(result) or row.status) + " (sender's)" * is_senders,
        "interval": (figures and naming.interval(result)) or None,
        "model": f"{result.model}{' (virtual)' * row.virtual}",
        "firmware": str(result.firmware),
        "is_lower_bound": rates_are_lower_bounds(row),
        "caveats": [each.text for each in result.caveats],
    }


def result_tables(result: reports.Result) -> list[Table]:
    left_out = {"load", "raw_output", *(each.samples for each in METRICS.values())}
    shown = [name for name in reports.Trial.model_fields if name not in left_out]
    titled = [
        Column("number", "Trial"),
        Column("status", "Status"),
        *(Column(each.field, each.label, each.format) for each in (THROUGHPUT, RTT)),
    ]
    columns = [*titled, *(Column(name) for name in shown if name not in {each.key for each in titled})]
    cores = [
        {"place": place, "core": number} | dict(core)
        for place, load in result.load.items()
        for number, core in enumerate(load.cores)
    ]
    return [
        Table("trials", columns, [dict(trial) for trial in result.trials]),
        Table("cpu", [*map(Column, ["place", "core", *CoreLoad.model_fields])], cores),
    ]
