"""Takes every subscription's judging one step further. Each step is a function of the database alone."""

import logging

from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce
from django.utils import timezone

from backend.bench.errors import UserError
from backend.common.locks import Lock, exclusively
from backend.regressions.alerts.announcements import announce
from backend.regressions.alerts.summaries import address_of
from backend.regressions.detection import reruns
from backend.regressions.detection.bisection import bisect
from backend.regressions.detection.confirmation import confirm, look_for_fix
from backend.regressions.detection.detector import detect
from backend.regressions.detection.readings import readings
from backend.regressions.detection.reruns import MustWait, NeedsOperator
from backend.regressions.detection.states import OPEN_STATES, State, update
from backend.regressions.models import OPEN_RUN, Announcement, Night, Recheck, Regression, Run, Subscription
from backend.regressions.subscriptions.checks import call_operator
from backend.regressions.subscriptions.nights import OutOfService, open_night, queue_run

logger = logging.getLogger(__name__)

Event = Announcement.Event
MOST_RECHECKS = 3


def advance() -> None:
    """One query when there is nothing to do."""
    for pk in list(_due().values_list("pk", flat=True)):
        try:
            with exclusively(Lock.JUDGING):
                if subscription := _due().filter(pk=pk).first():
                    _advance(subscription)
        except Exception:
            logger.exception("Subscription %s could not be judged", pk)


def _due() -> QuerySet[Subscription]:
    nights = Night.objects.open().filter(subscription=OuterRef("pk"))
    runs = Run.objects.filter(night__subscription=OuterRef("pk"))
    regressions = _unsettled().filter(subscription=OuterRef("pk"))
    rechecks = Recheck.objects.filter(later__subscription=OuterRef("pk"))
    has_work = Exists(regressions.filter(Q(rests_in=None) | ~Q(rests_in=OuterRef("tonight")))) | Exists(
        rechecks.filter(Q(run=None) | ~Q(run__night=OuterRef("tonight")))
    )
    return Subscription.objects.alias(
        tonight=Subquery(nights.values("pk")[:1]),
        tonight_since=Coalesce(Subquery(nights.values("opened_at")[:1]), timezone.now()),
    ).filter(
        Exists(runs.filter(is_judged=False).exclude(OPEN_RUN))
        | (Q(tonight__isnull=False) & ~Exists(runs.filter(OPEN_RUN)) & has_work)
        | Exists(_untold(regressions).filter(confirmed_at__lt=OuterRef("tonight_since")))
    )


def _unsettled() -> QuerySet[Regression]:
    """An improvement is never fixed, so it needs nothing once it has been told."""
    is_undecided = Exists(Regression.objects.filter(pk=OuterRef("pk"), findings__is_confirmed=None))
    return Regression.objects.filter(
        Q(is_improvement=False) | Q(is_bisected=False) | is_undecided, state__in=OPEN_STATES
    )


def _untold(regressions: QuerySet[Regression]) -> QuerySet[Regression]:
    """One whose results are withdrawn is never told, so it is not waited for."""
    shown = regressions.filter(state=State.CONFIRMED, pk__in=Regression.objects.public().values("pk"))
    return shown.exclude(announcements__event=Event.CONFIRMED)


def _advance(subscription: Subscription) -> None:
    # Asked first: a job that ends between the two questions must not pass for one that has been judged.
    open_runs = list(subscription.runs.filter(OPEN_RUN))
    unjudged = subscription.runs.filter(is_judged=False).exclude(OPEN_RUN)
    ended = [run for run in unjudged if run not in open_runs]
    for run in ended:
        _judge(run)
    if ended:
        _unsettled().filter(subscription=subscription).update(rests_in=None)

    night = open_night(subscription)
    # One job at a time, so that the night's own builds go first and members' jobs get their turn.
    if not (night and open_runs):
        waiting = _unsettled().filter(subscription=subscription)
        waiting = waiting.exclude(pk__in=[run.regression_id for run in open_runs if run.regression_id])
        waiting = waiting.exclude(rests_in=night) if night else waiting
        # Suspicions before bisecting, and regressions before improvements.
        has_queued = any(_step(each, night) for each in waiting.order_by("is_improvement", "-state", "pk"))
        if night and not has_queued:
            _recheck(night)

    for regression in _untold(subscription.regressions.all()):
        if not (night and regression.confirmed_at and night.opened_at <= regression.confirmed_at):
            announce(regression, Event.CONFIRMED)


def _judge(run: Run) -> None:
    this_run = Run.objects.filter(pk=run.pk)
    this_run.update(is_judged=True)
    has_evidence = bool(run.build and not run.regression_id and readings(this_run, with_trials=False))
    if recheck := Recheck.objects.filter(run=run).first():
        if has_evidence:
            detect(recheck.later)
        if has_evidence or recheck.tries >= MOST_RECHECKS:
            recheck.delete()
    elif run.build and has_evidence:
        detect(run.build)


def _step(regression: Regression, night: Night | None) -> bool:
    """Returns whether it queued a job."""
    has_queued = False
    for stage in (confirm, bisect, look_for_fix):
        if not has_queued and (stage is confirm or regression.state == State.CONFIRMED):
            try:
                has_queued = stage(regression, night)
            except MustWait as reason:
                is_stuck = isinstance(reason, NeedsOperator) and regression.state == State.SUSPECTED
                if is_stuck and regression.awaits != Regression.Awaited.OPERATOR:
                    link = address_of("regression", regression.pk)
                    call_operator(regression.subscription, [f"{regression} is stuck. {reason}\n{link}"])
                update(
                    regression, message=str(reason), awaits=Regression.Awaited.OPERATOR if is_stuck else ""
                )
    is_final = regression.state == State.FIXED or (
        regression.state == State.CONFIRMED and regression.is_bisected
    )
    if is_final and not regression.announcements.exists():
        announce(regression, Event.CONFIRMED)
    if regression.state == State.FIXED:
        announce(regression, Event.FIXED)
    if not has_queued:
        update(regression, rests_in=night)
    return has_queued


def _recheck(night: Night) -> None:
    """Each is tried once in a night."""
    for recheck in Recheck.objects.filter(later__subscription=night.subscription).exclude(run__night=night):
        try:
            if not reruns.why_not(recheck.earlier):
                recheck.run = queue_run(night, recheck.earlier, Run.Purpose.CONFIRM)
                recheck.tries += 1
                recheck.save()
                return
        except OutOfService:
            return
        except UserError as refusal:
            logger.info("%s is given up: %s", recheck, refusal)
        recheck.delete()
