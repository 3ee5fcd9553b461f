from collections.abc import Callable
from contextlib import suppress
from typing import cast

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from backend.accounts.access import MemberRequest, View, operators_only
from backend.bench.errors import UserError
from backend.common.pages import posted, refusal_as_message, refusal_on_form
from backend.health.forms import PlugForm
from backend.health.services import checks, plugs, restarts
from backend.health.services.problems import address_of
from backend.inventory.models import Device, Errand, Testbed
from backend.inventory.services.devices import end_maintenance, quarantine_by_hand, start_maintenance


@operators_only
@require_POST
def check_now(request: MemberRequest, pk: int, table: type[Device] | type[Testbed]) -> HttpResponse:
    subject = cast("Device | Testbed", get_object_or_404(table, pk=pk))
    with refusal_as_message(request):
        checks.check_now(subject, request.user)
        return redirect(f"{address_of(subject)}#health")
    return redirect(address_of(subject))


@operators_only
@require_POST
def accept(request: MemberRequest, pk: int, table: type[Device] | type[Testbed]) -> HttpResponse:
    subject = cast("Device | Testbed", get_object_or_404(table, pk=pk))
    with refusal_as_message(request):
        checks.accept(subject, request.user)
        messages.success(request, "Accepted as normal. A quarantined device must still be released.")
    return redirect(address_of(subject))


def _action(act: Callable[[Device, MemberRequest], object]) -> View:
    @operators_only
    @require_POST
    def view(request: MemberRequest, pk: int) -> HttpResponse:
        with refusal_as_message(request):
            act(get_object_or_404(Device, pk=pk), request)
        return redirect("device", pk)

    return view


def _reason(request: MemberRequest) -> str:
    return request.POST.get("reason", "")


device_quarantine = _action(lambda device, by: quarantine_by_hand(device, _reason(by), by.user))
device_start_maintenance = _action(lambda device, by: start_maintenance(device, _reason(by), by.user))
device_end_maintenance = _action(lambda device, by: end_maintenance(device, by.user))
device_reboot = _action(lambda device, by: restarts.restart(device, Errand.Kind.REBOOT, by.user))
device_power_cycle = _action(lambda device, by: restarts.restart(device, Errand.Kind.POWER_CYCLE, by.user))
device_allow_restarts = _action(lambda device, by: restarts.allow_restarts(device, True, by.user))
device_forbid_restarts = _action(lambda device, by: restarts.allow_restarts(device, False, by.user))
device_remove_plug = _action(lambda device, by: plugs.remove_plug(device, by.user))


@sensitive_post_parameters()
@operators_only
def device_plug(request: MemberRequest, pk: int) -> HttpResponse:
    device = get_object_or_404(Device, pk=pk)
    plug = plugs.plug_of(device)
    initial = {}
    with suppress(UserError):
        # Otherwise a new password would quietly move the device to the first outlet.
        initial = plugs.outlet_of(plug).model_dump(include={"kind", "number", "method"}) if plug else {}
    form = PlugForm(posted(request), initial=initial)
    if form.is_valid():
        with refusal_on_form(form):
            plugs.set_plug(device, form.to_outlet(), request.user)
            messages.success(request, "Saved the plug. Try a power cycle, to see that it feeds this device.")
            return redirect("device", pk)
    return render(request, "health/plug_form.html", {"device": device, "plug": plug, "form": form})
