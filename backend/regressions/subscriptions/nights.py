"""Opens a subscription's nights, by its window or by hand."""

from datetime import datetime, timedelta

from django.utils import timezone

from backend.bench.errors import UserError
from backend.bench.windows import Opening
from backend.common.locks import Lock, exclusively
from backend.regressions.models import Night, Subscription
from backend.regressions.subscriptions.runs import OPEN_STATES

BY_HAND = timedelta(hours=4)
# A start that is nearer than this to the last one is the same night, seen through an edited window or zone.
SAME_NIGHT = timedelta(hours=12)


def open_night(subscription: Subscription) -> Night | None:
    """The one that is open now; the newer, if one was opened by hand. A paused subscription has none."""
    now = timezone.now()
    return subscription.nights.filter(
        subscription__is_active=True, opened_at__lte=now, closes_at__gt=now
    ).first()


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
        if night and (not night.runs.exists() or night.runs.filter(job__state__in=OPEN_STATES).exists()):
            night.closes_at = now + BY_HAND
            night.save(update_fields=["closes_at"])
            return night
        subscription.nights.filter(date=None, closes_at__gt=now).update(closes_at=now)
        return subscription.nights.create(opened_at=now, closes_at=now + BY_HAND)


def check_soon(subscription: Subscription) -> None:
    Subscription.objects.filter(pk=subscription.pk).update(check_due_at=None, early_checks=0)
