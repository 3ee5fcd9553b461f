from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST, require_safe

from backend.accounts.access import MemberRequest, members_only, operators_only
from backend.common.pages import page_of, posted, refusal_as_message, refusal_on_form
from backend.inventory.errands import ask_for
from backend.inventory.forms.devices import DeviceForm, InstallForm
from backend.inventory.forms.images import DeviceImageForm
from backend.inventory.models import Device, Errand, Testbed
from backend.inventory.services import devices
from backend.inventory.services.keys import lab_public_key
from backend.inventory.services.packages import readiness
from backend.inventory.views.actions import action

RECENT_FLASHES = 20


@members_only
@require_safe
def device_list(request: MemberRequest) -> HttpResponse:
    page = page_of(request, Device.objects.with_status().select_related("model", "firmware"))
    return render(request, "inventory/device_list.html", {"page": page})


@members_only
@require_safe
def device_detail(request: MemberRequest, pk: int) -> HttpResponse:
    return _device_page(request, get_object_or_404(Device.objects.with_status(), pk=pk))


@operators_only
def device_add(request: MemberRequest) -> HttpResponse:
    form = DeviceForm(posted(request))
    if form.is_valid():
        with refusal_on_form(form):
            devices.add_device(form.instance, request.user)
            return redirect("device", form.instance.pk)
    return render(request, "inventory/device_form.html", {"form": form})


@operators_only
def device_edit(request: MemberRequest, pk: int) -> HttpResponse:
    device = get_object_or_404(Device, pk=pk)
    context = {"device": device, "name": device.name}
    form = DeviceForm(posted(request), instance=device)
    if form.is_valid():
        with refusal_on_form(form):
            devices.change_device(device, form.changed_fields, request.user)
            messages.success(request, f"Saved {device.name}.")
            return redirect("device", pk)
    return render(request, "inventory/device_form.html", {"form": form, **context})


def _confirm(device: Device, request: MemberRequest) -> None:
    devices.confirm_key(device, request.POST.get("fingerprint", ""), request.user)


def _install_key(device: Device, request: MemberRequest) -> None:
    devices.install_key(
        device, request.POST.get("fingerprint", ""), request.POST.get("password", ""), request.user
    )


device_confirm = action(Device, _confirm)
device_install_key = sensitive_post_parameters()(action(Device, _install_key))
device_probe = action(Device, lambda device, by: devices.probe_device(device, by.user))
device_rescan = action(
    Device, lambda device, by: ask_for(Errand.Kind.SCAN, device, by.user, {"rescan": True})
)
device_clean = action(Device, lambda device, by: ask_for(Errand.Kind.CLEAN, device, by.user))
device_retire = action(Device, lambda device, by: devices.retire_device(device, by.user))
device_bring_back = action(Device, lambda device, by: devices.bring_back(device, by.user))


@operators_only
@require_POST
def device_install(request: MemberRequest, pk: int) -> HttpResponse:
    device = get_object_or_404(Device, pk=pk)
    if not (facts := device.probed):
        messages.error(request, "Probe the device first, to find what it lacks.")
        return redirect("device", pk)
    form = InstallForm(request.POST, facts)
    if form.is_valid():
        with refusal_on_form(form):
            ask_for(Errand.Kind.INSTALL, device, request.user, form.to_request().model_dump())
            return redirect("device", pk)
    return _device_page(request, device, install_form=form, may_install=True)


@operators_only
def device_delete(request: MemberRequest, pk: int) -> HttpResponse:
    device = get_object_or_404(Device, pk=pk)
    if request.method != "POST":
        note = "Its host key and notes go with it. Results stay, and the lab's key stays on the device."
        return render(request, "parts/delete.html", {"name": device.name, "note": note})
    with refusal_as_message(request):
        devices.delete_device(device, request.user)
        messages.success(request, f"Deleted {device.name}.")
        return redirect("devices")
    return redirect("device", pk)


def _device_page(request: MemberRequest, device: Device, **overrides: object) -> HttpResponse:
    facts = device.probed
    context: dict[str, Any] = {
        "device": device,
        "facts": facts,
        "is_leased": device.leases.filter(released_at=None).exists(),
        "readiness": readiness(facts) if facts else [],
        "testbeds": Testbed.objects.with_device(device),
        "flashes": list(device.flashes.select_related("image", "errand__requested_by")[:RECENT_FLASHES]),
    }
    if request.user.is_operator:
        errand = devices.latest_errand(device)
        cleaning = (
            device.errands.filter(kind=Errand.Kind.CLEAN).first()
            if device.state == device.State.DIRTY
            else None
        )
        offer = devices.offered_key(device, errand)
        install_form = InstallForm(None, facts) if facts else None
        is_free = device.state == Device.State.READY and not (errand and errand.is_open)
        context |= {
            "errand": errand,
            "cleaning": cleaning,
            "is_changing": errand and errand.is_open,
            "offer": offer,
            "twins": devices.twins(device, offer),
            "image_form": DeviceImageForm(),
            "whole_reason": device.state == Device.State.QUARANTINED and devices.whole_reason(device),
            "may_release": devices.may_release(device),
            "lab_key": lab_public_key(),
            "access": device.to_access(),
            "lacking_key": devices.lacking_key(device),
            "install_form": install_form,
            "may_install": bool(is_free and install_form and install_form.on_offer),
        }
    return render(request, "inventory/device_detail.html", context | overrides)
