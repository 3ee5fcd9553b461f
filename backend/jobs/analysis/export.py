"""A job's saved results: in the report's form, and each beside its baseline."""

from django.db.models import Count
from django.utils import timezone

from backend.bench.results.overheads import CaseResult, compare
from backend.bench.results.reports import Report, Result
from backend.jobs.models import Job
from backend.results.export import to_result, to_summary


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
