"""What every list of jobs says of those that wait."""

from collections.abc import Iterable

from django import template
from django.utils import timezone
from django.utils.html import format_html

from backend.common.formatting import moment
from backend.inventory.services.redaction import Redactor
from backend.jobs import placement
from backend.jobs.models import Job
from backend.jobs.scheduler.forecast import Expected, LazyForecast
from backend.jobs.scheduler.preemption import Pause, pause_of

register = template.Library()
register.filter(placement.where)
register.filter(placement.open_model)


@register.filter
def redacted(text: str, redactor: Redactor) -> str:
    return redactor.apply(text)


@register.filter
def with_forecast(jobs: Iterable[Job]) -> list[tuple[Job, Expected | None, Pause | None]]:
    forecast = LazyForecast()
    return [(job, forecast.of(job), pause_of(job)) for job in jobs]


@register.filter
def expected_start(expected: Expected) -> str:
    if expected.starts_at is None:
        return "not known yet"
    if expected.starts_at <= timezone.now():
        return "within a minute"
    return format_html("about {}", moment(expected.starts_at))
