"""When a subscription is checked upstream, and what a check leaves behind."""

from dataclasses import dataclass, field
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from backend.accounts.mail import alert_operators
from backend.bench.errors import UserError
from backend.bench.openwrt.answers import AmbiguousProfile, NotYet
from backend.bench.openwrt.profiles import Router
from backend.inventory.models import Device
from backend.jobs.firmware.compatibility import why_not_flashable
from backend.regressions.models import Subscription

# The first wait, which doubles with each early check.
WHILE_BUILDING_S = 10
LONGEST_WHILE_BUILDING_S = 300
AFTER_NOT_YET_S = 60
AFTER_A_LOST_WORKER_S = 600
_EVERY_VERSION = ""


@dataclass
class Outcome:
    troubles: list[tuple[str, UserError]] = field(default_factory=list)
    """Each with the version that it concerns, or with nothing if it concerns all."""
    settled: set[str] = field(default_factory=set)
    """The versions whose newest build has an image."""
    is_building: bool = False

    def note(self, error: UserError, version: str = _EVERY_VERSION) -> None:
        self.troubles.append((version, error))


def due() -> QuerySet[Subscription]:
    is_due = Q(check_due_at=None) | Q(check_due_at__lte=timezone.now())
    return Subscription.objects.filter(is_due, is_active=True).exclude(channels=[])


def router_of(device: Device, profile: str = "") -> Router:
    """Raises UserError unless upstream's builds may go to it."""
    facts = device.probed
    if facts is None:
        raise UserError(f"The router {device} has not been probed. Probe it on its page first.")
    if not (facts.openwrt and facts.firmware.target):
        raise UserError(f"The router {device} does not run OpenWrt, or does not name its target.")
    if reason := why_not_flashable(device):
        raise UserError(reason)
    target, board_name = facts.firmware.target, facts.model.board_name
    return Router(target, board_name, facts.rootfs_type, facts.efi, profile or None, facts.gpt)


def unset_servers(image_source: str = Subscription.ImageSource.ASU) -> list[str]:
    needed = ["DOWNLOAD_URL", *(["ASU_URL"] if image_source == Subscription.ImageSource.ASU else [])]
    return [f"TUNNELBENCH_{name}" for name in needed if not getattr(settings, name)]


def require_servers(image_source: str) -> None:
    if unset := [f"`{name}`" for name in unset_servers(image_source)]:
        raise UserError(
            f"Set {' and '.join(unset)}, and start tunnelbench again. docs/how-to/nightly.md has OpenWrt's addresses."
        )


def begin(subscription: Subscription) -> None:
    subscription.check_due_at = timezone.now() + _at_most_the_interval(AFTER_A_LOST_WORKER_S)
    Subscription.objects.filter(pk=subscription.pk).update(check_due_at=subscription.check_due_at)


@transaction.atomic
def finish(subscription: Subscription, outcome: Outcome) -> None:
    """If another check was asked for meanwhile, this one's word is out of date and is dropped."""
    rows = Subscription.objects.filter(pk=subscription.pk, check_due_at=subscription.check_due_at)
    errors = [error for _, error in outcome.troubles]
    choices = {each for error in errors if isinstance(error, AmbiguousProfile) for each in error.candidates}
    lasting = {
        _EVERY_VERSION if isinstance(error, AmbiguousProfile) else version: str(error)
        for version, error in outcome.troubles
        if not isinstance(error, NotYet)
    }
    # An outage between two refusals does not make the second one news.
    mended = outcome.settled | ({_EVERY_VERSION} if outcome.settled else set())
    wait_s = _early_wait_s(subscription.early_checks, outcome)
    is_current = rows.update(
        checked_at=timezone.now(),
        check_due_at=timezone.now() + _at_most_the_interval(wait_s or settings.WATCH_INTERVAL_S),
        early_checks=subscription.early_checks + 1 if wait_s else 0,
        message="\n".join(dict.fromkeys(map(str, errors))),
        profile_choices=sorted(choices),
        mailed=sorted(set(subscription.mailed) - mended | set(lasting)),
    )
    news = [text for version, text in lasting.items() if version not in subscription.mailed]
    if is_current and news:
        call_operator(subscription, news)


def _early_wait_s(early_checks: int, outcome: Outcome) -> int | None:
    factor: int = 2 ** min(early_checks, 16)
    if outcome.is_building:
        return min(WHILE_BUILDING_S * factor, LONGEST_WHILE_BUILDING_S)
    return AFTER_NOT_YET_S * factor if any(isinstance(each, NotYet) for _, each in outcome.troubles) else None


def _at_most_the_interval(seconds: int) -> timedelta:
    return timedelta(seconds=min(seconds, settings.WATCH_INTERVAL_S))


def call_operator(subscription: Subscription, troubles: list[str]) -> None:
    alert_operators(
        f"The subscription of {subscription.testbed} needs an operator",
        "\n\n".join(dict.fromkeys(troubles)) + "\n",
        subscription.get_absolute_url(),
        first_choice=subscription.owner_id,
    )
