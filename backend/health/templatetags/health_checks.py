"""The health panel of a device's or a testbed's page."""

from typing import Any

from django import template
from django.conf import settings

from backend.bench.devices.inspection.findings import WORST_FIRST
from backend.health.checks import acts
from backend.health.checks.problems import open_problems
from backend.health.checks.reading import CheckOut
from backend.inventory.models import Device, Errand, Testbed

HISTORY_SHOWN = 20

register = template.Library()


@register.inclusion_tag("health/checks.html", takes_context=True)
def health_panel(context: template.Context, subject: Device | Testbed) -> dict[str, Any]:
    user = context["user"]
    checks = [CheckOut.of(each, user) for each in subject.checks.all()[:HISTORY_SHOWN]]
    is_device = isinstance(subject, Device)
    kind = Errand.Kind.INSPECT if is_device else Errand.Kind.BASELINE
    devices = [] if isinstance(subject, Device) else list(subject.places.values())
    problems = list(open_problems().filter(device__in=devices))
    outcomes = {each.outcome for each in checks[:1]} | {each.outcome for each in problems}
    return {
        "user": user,
        "subject": subject,
        "is_device": is_device,
        "checks": checks,
        "interval_s": settings.INSPECT_INTERVAL_S if is_device else settings.BASELINE_INTERVAL_S,
        "device_problems": problems,
        "outcome": next((each for each in WORST_FIRST if each in outcomes), None),
        "errand": subject.errands.filter(kind=kind).first() if user.is_operator else None,
        "may_accept": user.is_operator and acts.may_accept(subject),
    }
