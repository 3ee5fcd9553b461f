"""Queues a subscription's jobs, and takes back those whose night is over."""

import hashlib
import json

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from backend.bench.errors import UserError
from backend.bench.plans import Plan
from backend.inventory.models import PLACES, Device, Testbed
from backend.jobs.models import Job
from backend.jobs.placement import devices_in
from backend.jobs.services import cancel_job, queue_job
from backend.regressions.models import Build, Night, Regression, Run

NEVER_STARTED = "It had not started when its window closed or its subscription was paused."
_WIRING = (
    *(f"{place}_id" for place in PLACES),
    "router_wan_address",
    "router_lan_address",
    "server_address",
    "server_lan_address",
    "client_address",
    "client_on_wifi",
    "target_address",
    "link_speed_bps",
)


class OutOfService(UserError):
    """It passes, and the operators know of it already."""


def why_out_of_service(testbed: Testbed) -> str | None:
    for device in devices_in(testbed, Device.State.QUARANTINED, Device.State.MAINTENANCE):
        return f"The night is skipped while {device} is {device.get_state_display().lower()}."
    return None


@transaction.atomic
def queue_run(
    night: Night,
    build: Build | None,
    purpose: str,
    *,
    plan: Plan | None = None,
    regression: Regression | None = None,
) -> Run:
    """With no build, nothing is flashed. Raises UserError if the job may not be queued."""
    subscription = night.subscription
    if why := why_out_of_service(subscription.testbed):
        raise OutOfService(why)
    if build and not build.has_image:
        raise UserError(f"The lab has no image of {build}.")
    job = queue_job(
        subscription.testbed,
        plan or subscription.bench_plan(),
        None,  # the lab's own, so it is charged to no member's quota or share
        image=build.image if build else None,
        returns_to_pinned=bool(build) and subscription.returns_to_pinned,
    )
    return Run.objects.create(
        night=night,
        purpose=purpose,
        build=build,
        job=job,
        regression=regression,
        wiring=wiring_of(subscription.testbed),
    )


def wiring_of(testbed: Testbed) -> str:
    return hashlib.sha256(json.dumps([getattr(testbed, name) for name in _WIRING]).encode()).hexdigest()


def follow_rewiring() -> None:
    """A testbed may be edited while a job waits for it. What counts is the wiring that it runs on."""
    for run in Run.objects.filter(job__state__in=Job.OPEN_STATES).select_related("job__testbed"):
        if (wiring := wiring_of(run.job.testbed)) != run.wiring:
            Run.objects.filter(pk=run.pk).update(wiring=wiring)


def cancel_late_runs() -> None:
    is_late = Q(night__closes_at__lte=timezone.now()) | Q(night__subscription__is_active=False)
    cancel_unstarted(Run.objects.filter(is_late), NEVER_STARTED)


@transaction.atomic
def cancel_unstarted(runs: QuerySet[Run], why: str) -> None:
    """Such a job ends as cancelled with no `started_at`, and says nothing about its build."""
    waiting = Job.objects.filter(run__in=runs, state=Job.State.QUEUED, started_at=None)
    for job in waiting.select_for_update(of=["self"], no_key=True):
        cancel_job(job)
        Job.objects.filter(pk=job.pk).update(message=why)
