import logging
from typing import Any

from django.conf import settings
from structlog.contextvars import bound_contextvars

from backend.common.broker import nudge_worker
from backend.jobs.leases import Claim, ClaimLost, claim_next
from backend.jobs.models import Job
from workers.tasks import heartbeat, shutdown
from workers.tasks.attempt import Attempt
from workers.tasks.errands import ErrandAttempt
from workers.tasks.health import HealthAttempt
from workers.tasks.jobs import JobAttempt
from workers.tasks.recovery import RestartAttempt

logger = logging.getLogger(__name__)


def run_next() -> None:
    """Run one job or errand to its end, if any may start."""
    if shutdown.is_requested():
        nudge_worker(settings.LAB_SITE)  # pass the message on to a worker that stays
        return
    claim = claim_next(settings.LAB_SITE, heartbeat.NAME)
    if claim is None:
        return
    work = {"job_id" if isinstance(claim.work, Job) else "errand_id": claim.work.pk}
    with bound_contextvars(site=settings.LAB_SITE, worker=heartbeat.NAME, **work, attempt=claim.work.attempt):
        logger.info("%s: attempt %d starts", claim.work, claim.work.attempt)
        try:
            attempt_for(claim).run()
        except ClaimLost:
            logger.warning("%s: the lease was lost, so the rest is left to the sweep", claim.work)


def attempt_for(claim: Claim[Any]) -> Attempt[Any]:
    if isinstance(claim.work, Job):
        return JobAttempt(claim)
    if claim.work.kind in HealthAttempt.KINDS:
        return HealthAttempt(claim)
    return RestartAttempt(claim) if claim.work.kind in RestartAttempt.KINDS else ErrandAttempt(claim)
