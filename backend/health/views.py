from contextlib import suppress

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.debug import sensitive_post_parameters

from backend.accounts.access import MemberRequest, operators_only
from backend.bench.errors import UserError
from backend.common.pages import button, posted, refusal_on_form
from backend.health.forms import PlugForm
from backend.health.services import checks, plugs, restarts
from backend.inventory.models import Device, Errand, Testbed
from backend.inventory.services.devices import end_maintenance, quarantine_by_hand, start_maintenance


def _check(subject: Device | Testbed, request: MemberRequest) -> None:
    checks.check_now(subject, request.user)


def _accept(subject: Device | Testbed, request: MemberRequest) -> None:
    checks.accept(subject, request.user)
    messages.success(request, "Accepted as normal. A quarantined device must still be released.")


def _reason(request: MemberRequest) -> str:
    return request.POST.get("reason", "")


device_inspect = button(operators_only, Device, _check, anchor="#health")
device_accept_ports = button(operators_only, Device, _accept)
testbed_baseline = button(operators_only, Testbed, _check, anchor="#health")
testbed_accept_baseline = button(operators_only, Testbed, _accept)
device_quarantine = button(
    operators_only, Device, lambda device, by: quarantine_by_hand(device, _reason(by), by.user)
)
device_start_maintenance = button(
    operators_only, Device, lambda device, by: start_maintenance(device, _reason(by), by.user)
)
device_end_maintenance = button(operators_only, Device, lambda device, by: end_maintenance(device, by.user))
device_reboot = button(
    operators_only, Device, lambda device, by: restarts.restart(device, Errand.Kind.REBOOT, by.user)
)
device_power_cycle = button(
    operators_only, Device, lambda device, by: restarts.restart(device, Errand.Kind.POWER_CYCLE, by.user)
)
device_allow_restarts = button(
    operators_only, Device, lambda device, by: restarts.allow_restarts(device, True, by.user)
)
device_forbid_restarts = button(
    operators_only, Device, lambda device, by: restarts.allow_restarts(device, False, by.user)
)
device_remove_plug = button(operators_only, Device, lambda device, by: plugs.remove_plug(device, by.user))


@sensitive_post_parameters()
@operators_only
def device_plug(request: MemberRequest, pk: int) -> HttpResponse:
    device = get_object_or_404(Device, pk=pk)
    plug = plugs.plug_of(device)
    stored = None
    with suppress(UserError):
        stored = plugs.switch_of(plug) if plug else None
    form = PlugForm(posted(request), stored)
    if form.is_valid():
        with refusal_on_form(form):
            plugs.set_plug(device, form.switch, request.user)
            messages.success(request, "Saved the plug. Try a power cycle, to see that it feeds this device.")
            return redirect("device", pk)
    return render(request, "health/plug_form.html", {"device": device, "plug": plug, "form": form})
