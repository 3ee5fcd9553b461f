"""The forecast, as pages and the API give it."""

from dataclasses import dataclass, replace

from backend.jobs.forecast import Expected, forecast
from backend.jobs.models import Job


@dataclass(frozen=True)
class Outlook:
    """One forecast, for all the jobs of one answer."""

    by_job: dict[int, Expected]

    @classmethod
    def now(cls) -> "Outlook":
        return cls(forecast())

    def of(self, job: Job) -> Expected | None:
        """To the minute: it is no more exact than that, and a page that polls should not change each second."""
        expected = self.by_job.get(job.pk) if job.state == Job.State.QUEUED else None
        if expected and expected.starts_at:
            return replace(expected, starts_at=expected.starts_at.replace(second=0, microsecond=0))
        return expected
