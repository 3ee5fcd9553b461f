"""A job's stored results, each beside its baseline."""

from django.db.models import Count

from backend.bench.results.overheads import Row, compare
from backend.jobs.models import Job
from backend.results.export import to_summary

__all__ = ["Row", "job_rows"]


def job_rows(job: Job) -> list[Row]:
    links = job.job_results.select_related("result__model", "result__firmware").annotate(
        trial_count=Count("result__trials")
    )
    results = {link.case_number: to_summary(link.result) for link in links}
    trial_counts = {link.case_number: link.trial_count for link in links}
    return compare(job.bench_plan(), results, trial_counts)
