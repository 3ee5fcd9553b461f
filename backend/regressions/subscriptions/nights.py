"""Opens a subscription's nights, and decides what each measures. Doing so twice, or twice at once, does no harm."""

import logging
from datetime import datetime, timedelta

from django.db.models import QuerySet
from django.utils import timezone

from backend.bench.errors import UserError
from backend.bench.openwrt.versions import line_of
from backend.bench.windows import Opening
from backend.common.locks import Lock, exclusively
from backend.jobs.firmware.compatibility import NotFlashed, why_not_flashable
from backend.jobs.models import Job
from backend.regressions.models import Build, Night, Run, Subscription
from backend.regressions.subscriptions.checks import call_operator
from backend.regressions.subscriptions.runs import (
    OutOfService,
    cancel_late_runs,
    follow_rewiring,
    queue_run,
    why_out_of_service,
)

BY_HAND = timedelta(hours=4)
# A start that is nearer than this to the last one is the same night, seen through an edited window or zone.
SAME_NIGHT = timedelta(hours=12)
MAX_FAILURES = 3
_ROUTER, _TESTBED = "router", "testbed"
_REFUSALS = (Job.FlashFailure.REFUSED, Job.FlashFailure.COMPAT_VERSION)

logger = logging.getLogger(__name__)


def open_night(subscription: Subscription) -> Night | None:
    """The newer, if one was opened by hand."""
    return subscription.nights.open().first()


def next_opening(subscription: Subscription, now: datetime) -> Opening:
    """The first that has not been a night yet. It may have begun; those that have closed are lost."""
    latest = list(subscription.nights.exclude(date=None)[:3])
    return next(
        opening
        for opening in subscription.window.openings(now)
        if not any(_is_covered(opening, night) for night in latest)
    )


def _is_covered(opening: Opening, night: Night) -> bool:
    return opening.date == night.date or opening.opens_at < night.opened_at + SAME_NIGHT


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
        if night and (not night.runs.exists() or night.runs.filter(job__state__in=Job.OPEN_STATES).exists()):
            night.closes_at = now + BY_HAND
            night.save(update_fields=["closes_at"])
            return night
        subscription.nights.filter(date=None, closes_at__gt=now).update(closes_at=now)
        return subscription.nights.create(opened_at=now, closes_at=now + BY_HAND)


def check_soon(subscription: Subscription) -> None:
    Subscription.objects.filter(pk=subscription.pk).update(check_due_at=None, early_checks=0)


def tend_nights() -> None:
    cancel_late_runs()
    follow_rewiring()
    for pk in Subscription.objects.filter(is_active=True).values_list("pk", flat=True):
        try:
            with exclusively(Lock.NIGHTS):
                _tend(pk)
        except Exception:
            logger.exception("Could not tend subscription %s; the others go on.", pk)


def is_done_with(build: Build, night: Night) -> bool:
    """Whether this night will not measure it, even if it is the newest."""
    return _nightly_jobs(build).filter(state=Job.State.FINISHED).exists() or bool(_why_given_up(build, night))


def _why_given_up(build: Build, night: Night) -> str | None:
    """A night that is opened by hand tries again, since the operator may have mended the cause."""
    jobs = _nightly_jobs(build)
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


def _nightly_jobs(build: Build) -> QuerySet[Job]:
    return Job.objects.filter(run__build=build, run__purpose=Run.Purpose.NIGHTLY)


def _tend(pk: int) -> None:
    subscription = Subscription.objects.filter(pk=pk, is_active=True).first()
    if subscription is None:
        return
    start_due_night(subscription)
    night = open_night(subscription)
    if night and not _is_busy(subscription) and not _awaits_check(subscription, night):
        _queue_next(night)
    elif night and not night.runs.exists() and (why := why_out_of_service(subscription.testbed)):
        subscription.nights.filter(pk=night.pk).exclude(message=why).update(message=why)


def _is_busy(subscription: Subscription) -> bool:
    """One job at a time, so that none piles up and members' jobs get their turn."""
    return Run.objects.filter(night__subscription=subscription, job__state__in=Job.OPEN_STATES).exists()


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
        if (build.pk if build else None) in tried or (build and not _is_wanted(build, night)):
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


def _is_wanted(build: Build, night: Night) -> bool:
    return build.has_image and not is_done_with(build, night)


def _newest(subscription: Subscription) -> list[Build | None]:
    """Oldest first. None stands for the installed firmware."""
    if not subscription.channels:
        return [None]
    builds = subscription.builds.filter(channel__in=subscription.channels, image__isnull=False)
    in_order = sorted(builds, key=lambda build: build.place)
    # The snapshots of each branch count as a channel of their own.
    newest = {(build.channel, line_of(build.version)): build for build in in_order}
    return [*sorted(newest.values(), key=lambda build: build.place)]
