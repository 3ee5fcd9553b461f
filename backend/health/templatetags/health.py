"""The health and recovery panels of a device's or a testbed's page."""

from typing import Any

from django import template
from django.conf import settings

from backend.accounts.models import User
from backend.bench.devices.inspection import WORST_FIRST
from backend.bench.errors import UserError
from backend.health.api import CheckOut
from backend.health.services import plugs, restarts
from backend.health.services.checks import may_accept, open_problems
from backend.inventory.models import Device, Errand, Testbed

HISTORY_SHOWN = 20
RECENT_STEPS = 15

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
        "may_accept": user.is_operator and may_accept(subject),
    }


@register.inclusion_tag("health/recovery_panel.html")
def recovery_panel(device: Device, user: User) -> dict[str, Any]:
    steps = list(device.recovery_steps.select_related("requested_by")[:RECENT_STEPS])
    context: dict[str, Any] = {"device": device, "user": user, "steps": steps}
    if user.is_operator:
        plug = plugs.plug_of(device)
        context |= {
            "plug": plug,
            "pending": next((each for each in steps if each.outcome == "pending" and each.errand_id), None),
            "why_never": restarts.why_never_restarted(device),
            "needs_permission": restarts.needs_permission(device) and not device.namespace,
        }
        if plug:
            context["plug_fault"] = plugs.why_stale(plug, device)
            try:
                context |= {"switch": plugs.switch_of(plug), "sharers": plugs.on_same_outlet(device)}
            except UserError as error:
                context["plug_fault"] = str(error)
    return context
