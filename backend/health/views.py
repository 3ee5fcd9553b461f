from collections.abc import Callable
from contextlib import suppress

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.debug import sensitive_post_parameters

from backend.accounts.access import MemberRequest, operators_only
from backend.accounts.models import User
from backend.bench.errors import UserError
from backend.common.pages import View, posted, refusal_on_form
from backend.health.forms import PlugForm
from backend.health.services import checks, plugs
from backend.health.services.restarts import allow_restarts, restart
from backend.inventory.models import Device, Errand, Testbed
from backend.inventory.services.devices import end_maintenance, quarantine_by_hand, start_maintenance
from backend.inventory.views import device_button, testbed_button


def _check(subject: Device | Testbed, request: MemberRequest) -> None:
    checks.check_now(subject, request.user)


def _accept(subject: Device | Testbed, request: MemberRequest) -> None:
    checks.accept(subject, request.user)
    messages.success(request, "Accepted as normal. A quarantined device must still be released.")


def _with_reason(act: Callable[[Device, str, User], None]) -> View:
    return device_button(lambda device, by: act(device, by.POST.get("reason", ""), by.user))


device_inspect = device_button(_check, anchor="#health")
device_accept_ports = device_button(_accept)
testbed_baseline = testbed_button(_check, anchor="#health")
testbed_accept_baseline = testbed_button(_accept)
device_quarantine = _with_reason(quarantine_by_hand)
device_start_maintenance = _with_reason(start_maintenance)
device_end_maintenance = device_button(lambda device, by: end_maintenance(device, by.user))
device_reboot = device_button(lambda device, by: restart(device, Errand.Kind.REBOOT, by.user))
device_power_cycle = device_button(lambda device, by: restart(device, Errand.Kind.POWER_CYCLE, by.user))
device_allow_restarts = device_button(lambda device, by: allow_restarts(device, True, by.user))
device_forbid_restarts = device_button(lambda device, by: allow_restarts(device, False, by.user))
device_remove_plug = device_button(lambda device, by: plugs.remove_plug(device, by.user))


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
