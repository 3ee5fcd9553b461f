"""Opens a subscription's nights, queues their jobs, and takes back those whose night is over.

Doing so twice, or twice at once, does no harm.
"""

import logging
from datetime import datetime, timedelta
from itertools import filterfalse

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from backend.bench.errors import UserError
from backend.bench.openwrt.versions import line_of
from backend.bench.plans import Plan
from backend.bench.windows import Opening
from backend.common.locks import Lock, exclusively
from backend.inventory.models import PLACES, Device, Testbed
from backend.jobs.firmware.compatibility import NotFlashed, why_not_flashable
from backend.jobs.models import Job
from backend.jobs.placement import devices_in
from backend.jobs.services import cancel_job, queue_job
from backend.regressions.detection.readings import digest
from backend.regressions.models import OPEN_RUN, Build, Night, Regression, Run, Subscription
from backend.regressions.subscriptions.checks import call_operator

BY_HAND = timedelta(hours=4)
# A start that is nearer than this to the last one is the same night, seen through an edited window or zone.
SAME_NIGHT = timedelta(hours=12)
MAX_FAILURES = 3
_ROUTER, _TESTBED = "router", "testbed"
_REFUSALS = (Job.FlashFailure.REFUSED, Job.FlashFailure.COMPAT_VERSION)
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

logger = logging.getLogger(__name__)


def open_night(subscription: Subscription) -> Night | None:
    """The newer, if one was opened by hand."""
    return subscription.nights.open().first()


def next_opening(subscription: Subscription, now: datetime) -> Opening:
    """The first that has not been a night yet. It may have begun; those that have closed are lost."""
    latest = list(subscription.nights.exclude(date=None)[:3])

    def is_covered(opening: Opening) -> bool:
        return any(
            opening.date == each.date or opening.opens_at < each.opened_at + SAME_NIGHT for each in latest
        )

    return next(filterfalse(is_covered, subscription.window.openings(now)))


def start_due_night(subscription: Subscription) -> None:
    """Needs Lock.NIGHTS."""
    now = timezone.now()
    opening = next_opening(subscription, now)
    if opening.opens_at > now:
        return
    _, is_new = subscription.nights.get_or_create(
        date=opening.date, defaults={"opened_at": opening.opens_at, "closes_at": opening.closes_at}
    )
    if is_new:
        check_soon(subscription)


def run_now(subscription: Subscription) -> Night:
    """Check upstream at once, and open a night by hand. While that night has work to do, it is the only one."""
    with exclusively(Lock.NIGHTS):
        if not Subscription.objects.filter(pk=subscription.pk, is_active=True).exists():
            raise UserError("This subscription is paused. Resume it first.")
        check_soon(subscription)
        subscription.builds.update(refused_at=None)
        now = timezone.now()
        night = subscription.nights.filter(date=None, closes_at__gt=now).first()
        if night and (not night.runs.exists() or night.runs.filter(OPEN_RUN).exists()):
            night.closes_at = now + BY_HAND
            night.save(update_fields=["closes_at"])
            return night
        subscription.nights.filter(date=None, closes_at__gt=now).update(closes_at=now)
        return subscription.nights.create(opened_at=now, closes_at=now + BY_HAND)


def check_soon(subscription: Subscription) -> None:
    Subscription.objects.filter(pk=subscription.pk).update(check_due_at=None, early_checks=0)


def tend_nights() -> None:
    cancel_late_runs()
    # A testbed may be edited while a job waits for it. What counts is the wiring that it runs on.
    for run in Run.objects.filter(OPEN_RUN).select_related("job__testbed"):
        if (wiring := wiring_of(run.job.testbed)) != run.wiring:
            Run.objects.filter(pk=run.pk).update(wiring=wiring)
    for pk in Subscription.objects.filter(is_active=True).values_list("pk", flat=True):
        try:
            with exclusively(Lock.NIGHTS):
                _tend(pk)
        except Exception:
            logger.exception("Could not tend subscription %s; the others go on.", pk)


def is_done_with(build: Build, night: Night) -> bool:
    """Whether this night will not measure it, even if it is the newest."""
    return build.nightly_jobs.filter(state=Job.State.FINISHED).exists() or bool(_why_given_up(build, night))


def _why_given_up(build: Build, night: Night) -> str | None:
    """A night that is opened by hand tries again, since the operator may have mended the cause."""
    jobs = build.nightly_jobs
    if jobs.filter(state=Job.State.FINISHED).exists():
        return None
    failed = jobs.filter(state=Job.State.FAILED).exclude(started_at=None, flash_failure="")
    failures = list(failed.values_list("flash_failure", flat=True))
    if Job.FlashFailure.NEVER_RETURNED in failures:
        return f"{build} is given up, since the router did not come back from it."
    if night.date and (len(failures) >= MAX_FAILURES or set(failures) & set(_REFUSALS)):
        why = "the router refused it" if set(failures) & set(_REFUSALS) else "its jobs keep failing"
        return f'{build} is given up, since {why}. "Run now" tries it again.'
    return None


def _tend(pk: int) -> None:
    subscription = Subscription.objects.filter(pk=pk, is_active=True).first()
    if subscription is None:
        return
    start_due_night(subscription)
    night = open_night(subscription)
    # One job at a time, so that none piles up and members' jobs get their turn.
    if night and not subscription.runs.filter(OPEN_RUN).exists() and not _awaits_check(subscription, night):
        _queue_next(night)
    elif night and not night.runs.exists() and (why := why_out_of_service(subscription.testbed)):
        subscription.nights.filter(pk=night.pk).exclude(message=why).update(message=why)


def _awaits_check(subscription: Subscription, night: Night) -> bool:
    """A night begins with a look upstream, or it might flash a snapshot that has been replaced."""
    checked_at = subscription.checked_at
    return bool(subscription.channels) and (checked_at is None or checked_at < night.opened_at)


def _queue_next(night: Night) -> None:
    tried = set(night.runs.filter(purpose=Run.Purpose.NIGHTLY).values_list("build", flat=True))
    subscription = night.subscription
    newest = _newest(subscription)
    obstacles: dict[int | str, str] = {
        build.pk: why for build in newest if build and (why := _why_given_up(build, night))
    }
    outage, told = [], subscription.told_obstacles
    for build in newest:
        if (build.pk if build else None) in tried or (
            build and (not build.has_image or is_done_with(build, night))
        ):
            continue
        try:
            queue_run(night, build, Run.Purpose.NIGHTLY)
            # These are mended, so they are news if they come back.
            told = [each for each in told if each not in (_ROUTER, _TESTBED)]
            break
        except OutOfService as error:
            outage = [str(error)]
        except NotFlashed as error:
            is_routers_fault = why_not_flashable(subscription.testbed.router)
            obstacles[_ROUTER if is_routers_fault or not build else build.pk] = str(error)
        except UserError as error:
            obstacles[_TESTBED] = str(error)
    if news := [code for code in obstacles if code not in told]:
        call_operator(subscription, [obstacles[code] for code in news])
    if told + news != subscription.told_obstacles:
        Subscription.objects.filter(pk=subscription.pk).update(told_obstacles=told + news)
    if (message := "\n".join(dict.fromkeys([*obstacles.values(), *outage]))) != night.message:
        subscription.nights.filter(pk=night.pk).update(message=message)


def _newest(subscription: Subscription) -> list[Build | None]:
    """Oldest first. None stands for the installed firmware."""
    if not subscription.channels:
        return [None]
    builds = subscription.builds.filter(channel__in=subscription.channels, image__isnull=False)
    in_order = sorted(builds, key=lambda build: build.place)
    # The snapshots of each branch count as a channel of their own.
    newest = {(build.channel, line_of(build.version)): build for build in in_order}
    return [*sorted(newest.values(), key=lambda build: build.place)]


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
    wiring = wiring_of(subscription.testbed)
    return night.runs.create(purpose=purpose, build=build, job=job, regression=regression, wiring=wiring)


def wiring_of(testbed: Testbed) -> str:
    return digest([getattr(testbed, name) for name in _WIRING])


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
