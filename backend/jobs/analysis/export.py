"""A job's saved results: each beside its baseline, as a report, and as a table."""

from django.db.models import Count
from django.utils import timezone

from backend.bench.results.metrics import TABLE_FIELDS, rates_are_lower_bounds
from backend.bench.results.overheads import CaseResult, compare
from backend.bench.results.reports import Report, Result, is_usable
from backend.common.tables import Column, Table
from backend.jobs.models import Job
from backend.results.export import to_result, to_summary
from backend.results.naming import figure, interval

_FIGURES = ("payload_bytes", *TABLE_FIELDS, "bottleneck")


def results_by_case(job: Job) -> dict[int, Result]:
    links = job.job_results.select_related("result__model", "result__firmware")
    return {link.case_number: to_result(link.result) for link in links.prefetch_related("result__trials")}


def job_report(job: Job) -> Report:
    """What has been measured so far, whatever the job's state."""
    results = list(results_by_case(job).values())
    return Report(created_at=job.ended_at or timezone.now(), plan=job.bench_plan(), results=results)


def job_rows(job: Job) -> list[CaseResult]:
    links = job.job_results.select_related("result__model", "result__firmware").annotate(
        trial_count=Count("result__trials")
    )
    results = {link.case_number: to_summary(link.result) for link in links}
    trial_counts = {link.case_number: link.trial_count for link in links}
    return compare(job.bench_plan(), results, trial_counts)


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
