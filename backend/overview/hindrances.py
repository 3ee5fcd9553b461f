"""What keeps jobs from running, in the words of the rules that hold them back."""

from collections.abc import Iterator
from datetime import UTC

from django.utils import timezone

from backend.bench.errors import UserError
from backend.inventory.models import Device, Testbed
from backend.jobs.booked import why_booked
from backend.jobs.models import Job
from backend.jobs.shortages import shortages
from backend.jobs.waiting import NO_FREE_WORKER, Survey
from backend.regressions.models import Night, Subscription


def of_testbed(testbed: Testbed, survey: Survey) -> str | None:
    """What any job would meet there now, whether or not one waits."""
    if (needs := survey.equipment.testbeds.get(testbed.pk)) is None:
        return None
    obstacles, now = survey.obstacles, survey.now.timestamp()
    if reason := obstacles.outages[needs] or why_refused(testbed):
        return reason
    if hold := obstacles.calendar.against_job(needs, now):
        return why_booked(hold, needs, now)
    site = obstacles.sites.get(needs.site)
    return f"{NO_FREE_WORKER} The site {site.name} has none." if site and not site.is_served else None


def why_refused(equipment: Device | Testbed) -> str | None:
    try:
        equipment.require_usable()
    except UserError as error:
        return str(error)
    return None


def of_jobs(survey: Survey) -> dict[int, str]:
    """By id, for the first job of each line that waits for more than its turn."""
    return {each.work.pk: each.reason for each in survey.jobs() if each.reason and each.needs is None}


def of_subscriptions() -> Iterator[tuple[Subscription, str]]:
    now = timezone.now()
    nights = Night.objects.filter(opened_at__lte=now, closes_at__gt=now).order_by("opened_at")
    open_now = dict(nights.values_list("subscription", "message"))
    for subscription in Subscription.objects.filter(is_active=True).select_related("testbed"):
        if subscription.pk not in open_now:
            opens_at = next(iter(subscription.window.openings(now))).opens_at
            if opens_at > now:
                yield (
                    subscription,
                    f"Waiting for its window, which opens at {opens_at.astimezone(UTC):%H:%M} UTC.",
                )
        elif open_now[subscription.pk]:
            yield subscription, open_now[subscription.pk]


def missing_packages(job: Job) -> list[str]:
    if job.wanted_model_id and not job.started_at:
        return []
    try:
        lacking = shortages(job.testbed, job.bench_plan())
    except UserError:
        return []  # the job fails, and says why
    # A flash changes what the router has.
    kept = [each for each in lacking if not (job.image_id and each.place == "router")]
    return [f"{each.device} lacks {', '.join(each.packages)}." for each in kept]
