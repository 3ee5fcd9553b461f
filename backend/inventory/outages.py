"""Tells operators of a site with no worker, and forgets workers that are gone."""

from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef, Q
from django.db.models.functions import Now
from django.urls import reverse

from backend.accounts.mail import alert_operators
from backend.inventory.models import SiteOutage, Worker
from backend.inventory.workers import SiteStatus, sites, sites_with_devices

# Long enough for an upgrade or a reboot.
TELL_AFTER = timedelta(minutes=10)
FORGET_AFTER = timedelta(days=1)


def tell_of_outages() -> None:
    in_use = sites_with_devices()
    unserved = [site for site in sites() if site.name in in_use and not site.is_served]
    SiteOutage.objects.exclude(site__in=[site.name for site in unserved]).delete()
    for site in unserved:
        SiteOutage.objects.get_or_create(site=site.name)
        due = SiteOutage.objects.filter(site=site.name, is_told=False, since__lt=Now() - TELL_AFTER)
        with transaction.atomic():
            if due.update(is_told=True):
                _tell(site)


def forget_old_workers() -> None:
    """One that has stopped or crashed goes when a successor runs on its host, or else after a day."""
    successors = Worker.objects.filter(
        site=OuterRef("site"), host=OuterRef("host"), started_at__gte=OuterRef("seen_at")
    ).exclude(pk=OuterRef("pk"))
    gone = Worker.objects.with_condition().filter(condition__in=["missing", "stopped"])  # type: ignore[misc]
    gone.filter(Exists(successors) | Q(seen_at__lt=Now() - FORGET_AFTER)).delete()


def _tell(site: SiteStatus) -> None:
    text = (
        f"No worker has served the site {site.name} for {TELL_AFTER.seconds // 60} minutes. {site.problem}\n\n"
        "Its jobs wait, and go on by themselves once a worker is back."
    )
    alert_operators(f"The site {site.name} has no worker", text, reverse("lab"))
