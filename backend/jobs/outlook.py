"""What pages and the API say of a waiting job."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from django.db.models import Count, OuterRef, Subquery

from backend.jobs.forecast import Expected, forecast
from backend.jobs.models import Job, JobResult, LogLine


class Outlook:
    """One forecast for all the jobs of one answer, made only if one of them waits."""

    @cached_property
    def _by_job(self) -> dict[int, Expected]:
        return forecast()

    def of(self, job: Job) -> Expected | None:
        """To the minute: it is no more exact than that, and a page that polls should not change each second."""
        expected = self._by_job.get(job.pk) if job.state == Job.State.QUEUED else None
        if expected and expected.starts_at:
            return replace(expected, starts_at=expected.starts_at.replace(second=0, microsecond=0))
        return expected


@dataclass(frozen=True)
class Pause:
    why: str
    trials_saved: int


def pauses(jobs: Iterable[Job]) -> dict[int, Pause]:
    """By id, for those that have started and wait to resume."""
    paused = {job.pk: job for job in jobs if job.state == Job.State.QUEUED and job.started_at}
    # An attempt's ending is the last line that it logs. The job's message is by now the reason for its wait.
    ending = LogLine.objects.filter(job=OuterRef("pk"), kind="note").order_by("-id").values("text")[:1]
    whys = dict(Job.objects.filter(pk__in=paused).values_list("pk", Subquery(ending)))
    links = JobResult.objects.filter(job__in=paused).values_list("job", "case_number")
    counts: dict[int, dict[int, int]] = defaultdict(dict)
    for pk, number, count in links.annotate(count=Count("result__trials")):
        counts[pk][number] = count
    return {
        pk: Pause(whys.get(pk) or "It stopped, and will resume.", _trials(job, counts[pk]))
        for pk, job in paused.items()
    }


def _trials(job: Job, by_case: dict[int, int]) -> int:
    """The two directions of a run in both at once are two cases that share their trials."""
    cases = job.bench_plan().cases
    return sum({case.trial_key: by_case[case.number] for case in cases if case.number in by_case}.values())
