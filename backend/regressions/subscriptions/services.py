"""What operators do to subscriptions. Each needs Lock.NIGHTS, and a row that was read under it."""

from datetime import time

from backend.accounts import audit
from backend.accounts.models import User
from backend.bench.errors import UserError
from backend.regressions.models import Subscription
from backend.regressions.subscriptions.forms import SubscriptionForm
from backend.regressions.subscriptions.nights import cancel_late_runs, cancel_unstarted, check_soon

_ALIKE = ("testbed", "plan", "channels", "window_start", "window_end", "time_zone", "image_source")
_SCHEDULE = {"window_start", "window_end", "time_zone"}


def add(form: SubscriptionForm, by: User) -> Subscription:
    alike = Subscription.objects.filter(**{name: getattr(form.instance, name) for name in _ALIKE})
    if twin := alike.first():
        raise UserError(f"{twin} has this testbed, plan, window and channels already.")
    form.instance.owner = by
    subscription = form.save()
    audit.record(by, "added", subscription)
    return subscription


def edit(form: SubscriptionForm, by: User) -> Subscription:
    subscription = form.save()
    if form.changed_data:
        changes = (f"{form[name].label}: {_shown(form.cleaned_data[name])}" for name in form.changed_data)
        audit.record(by, "edited", subscription, "; ".join(changes))
    if "profile" in form.changed_data:
        _drop_other_profiles(subscription)
    if "channels" in form.changed_data:
        unwanted = subscription.runs.exclude(build__channel__in=subscription.channels)
        cancel_unstarted(unwanted, "Its subscription's channels were changed before it started.")
    if set(form.changed_data) - _SCHEDULE:
        _start_afresh(subscription)
    return subscription


def choose_profile(subscription: Subscription, profile: str, by: User) -> None:
    if profile not in dict(subscription.profile_choices):
        raise UserError("Choose one of the profiles that this page offers.")
    subscription.profile = profile
    subscription.save(update_fields=["profile"])
    audit.record(by, "edited", subscription, f"Profile: {profile}")
    _drop_other_profiles(subscription)
    _start_afresh(subscription)


def set_active(subscription: Subscription, is_active: bool, by: User) -> None:
    if Subscription.objects.filter(pk=subscription.pk, is_active=not is_active).update(is_active=is_active):
        audit.record(by, "resumed" if is_active else "paused", subscription)
        check_soon(subscription)
        cancel_late_runs()


def delete(subscription: Subscription, by: User) -> None:
    if subscription.runs.exists():
        raise UserError(
            "It has runs, which need it as their record, so it cannot be deleted. Pause it instead."
        )
    audit.record(by, "deleted", subscription)
    subscription.delete()


def _drop_other_profiles(subscription: Subscription) -> None:
    """An image for the wrong profile may break the router, so none stays to be flashed or bisected."""
    others = subscription.builds.exclude(image=None).exclude(image__profile=subscription.profile)
    cancel_unstarted(subscription.runs.filter(build__in=others), "Its image is for another profile.")
    others.update(image=None, message="Its image was for another profile.")


def _start_afresh(subscription: Subscription) -> None:
    subscription.builds.update(refused_at=None, request_hash="")
    Subscription.objects.filter(pk=subscription.pk).update(message="", profile_choices=[], mailed=[])
    check_soon(subscription)


def _shown(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, time):
        return f"{value:%H:%M}"
    return (", ".join(value) if isinstance(value, list) else str(value)) or "none"
