from typing import Any

from django import template

from backend.accounts.models import User
from backend.bench.errors import UserError
from backend.health.recovery import plugs, rules
from backend.inventory.models import Device

register = template.Library()

RECENT_STEPS = 15


@register.inclusion_tag("health/recovery_panel.html")
def recovery_panel(device: Device, user: User) -> dict[str, Any]:
    steps = list(device.recovery_steps.select_related("requested_by")[:RECENT_STEPS])
    context: dict[str, Any] = {"device": device, "user": user, "steps": steps}
    if user.is_operator:
        plug = plugs.plug_of(device)
        context |= {
            "plug": plug,
            "pending": next((each for each in steps if each.outcome == "pending" and each.errand_id), None),
            "why_never": rules.why_never_restarted(device),
            "needs_permission": rules.needs_permission(device) and not device.namespace,
        }
        if plug:
            context["plug_fault"] = plugs.why_stale(plug, device)
            try:
                context |= {"outlet": plugs.outlet_of(plug), "sharers": plugs.on_same_outlet(device)}
            except UserError as error:
                context["plug_fault"] = str(error)
    return context
