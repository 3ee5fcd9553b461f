"""A job's saved results, in the report's form."""

from django.utils import timezone

from backend.bench.results.reports import Report, Result
from backend.jobs.models import Job
from backend.results.export import to_result


def results_by_case(job: Job) -> dict[int, Result]:
    links = job.job_results.select_related("result__model", "result__firmware")
    return {link.case_number: to_result(link.result) for link in links.prefetch_related("result__trials")}


def job_report(job: Job) -> Report:
    """What has been measured so far, whatever the job's state."""
    results = list(results_by_case(job).values())
    return Report(created_at=job.ended_at or timezone.now(), plan=job.bench_plan(), results=results)
