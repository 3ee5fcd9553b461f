"""A job's table of results, for taking away."""

from backend.bench.results.metrics import rates_are_lower_bounds
from backend.bench.results.overheads import CaseResult
from backend.bench.results.reports import is_usable
from backend.common.tables import Column, Table
from backend.jobs.models import Job
from backend.results.naming import figure, interval

_FIGURES = (
    "payload_bytes",
    "throughput_bps",
    "throughput_low_bps",
    "throughput_high_bps",
    "packet_rate_pps",
    "rtt_ms",
    "rtt_low_ms",
    "rtt_high_ms",
    "jitter_ms",
    "loss_percent",
    "bottleneck",
)


def results_table(job: Job, rows: list[CaseResult]) -> Table:
    columns = [
        Column("case"),
        Column("tunnel", "Tunnel"),
        Column("topology", "Topology"),
        Column("traffic", "Traffic"),
        Column("figure", "Result"),
        Column("interval", "95% interval"),
        Column("of_baseline", "Of no tunnel"),
        Column("percent_of_baseline"),
        Column("status", "Status"),
        *map(Column, (*_FIGURES, "is_lower_bound", "trials", "virtual", "caveats", "message", "result_id")),
    ]
    measured = (row.result for row in rows if row.result)
    routers = dict.fromkeys(
        f"{each.model}{' (virtual)' * each.virtual} with {each.firmware}" for each in measured
    )
    note = (
        f"Job {job.pk}" + "".join(f", {each}" for each in routers) + "." + " It has not ended." * job.is_open
    )
    return Table("results", columns, [_row(row) for row in rows], note)


def _row(row: CaseResult) -> dict[str, object]:
    case, result = row.case, row.result
    cells: dict[str, object] = {
        "case": case.number,
        "tunnel": case.label,
        "topology": case.topology,
        "traffic": str(case.traffic),
        "status": result.status if result else "not run",
        "trials": row.trial_count,
    }
    if result:
        cells |= {"virtual": result.virtual, "message": result.message, "result_id": str(result.id)}
        cells["caveats"] = [caveat.text for caveat in result.caveats]
    if result and is_usable(result):
        cells |= {name: getattr(result, name) for name in _FIGURES}
        cells |= {"figure": figure(result), "interval": interval(result) or None}
        cells |= {
            "is_lower_bound": rates_are_lower_bounds(result),
            "of_baseline": row.percent_words,
            "percent_of_baseline": row.percent_of_baseline,
        }
    return cells
