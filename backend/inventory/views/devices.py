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
from backend.inventory.models import Device, Errand
from backend.inventory.services.devices import (
    add_device,
    bring_back,
    change_device,
    confirm_key,
    delete_device,
    install_key,
    lacking_key,
    latest_errand,
    may_release,
    offered_key,
    probe_device,
    retire_device,
    testbeds_with,
    twins,
    whole_reason,
)
from backend.inventory.services.keys import lab_public_key
from backend.inventory.services.packages import readiness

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
            add_device(form.instance, request.user)
            return redirect("device", form.instance.pk)
    return render(request, "inventory/device_form.html", {"form": form})


@operators_only
def device_edit(request: MemberRequest, pk: int) -> HttpResponse:
    device = get_object_or_404(Device, pk=pk)
    context = {"device": device, "name": device.name}
    form = DeviceForm(posted(request), instance=device)
    if form.is_valid():
        with refusal_on_form(form):
            change_device(device, form.changed_fields, request.user)
            messages.success(request, f"Saved {device.name}.")
            return redirect("device", pk)
    return render(request, "inventory/device_form.html", {"form": form, **context})


@operators_only
@require_POST
def device_confirm(request: MemberRequest, pk: int) -> HttpResponse:
    with refusal_as_message(request):
        device = get_object_or_404(Device, pk=pk)
        confirm_key(device, request.POST.get("fingerprint", ""), request.user)
    return redirect("device", pk)


@sensitive_post_parameters()
@operators_only
@require_POST
def device_install_key(request: MemberRequest, pk: int) -> HttpResponse:
    with refusal_as_message(request):
        device = get_object_or_404(Device, pk=pk)
        install_key(
            device, request.POST.get("fingerprint", ""), request.POST.get("password", ""), request.user
        )
    return redirect("device", pk)


@operators_only
@require_POST
def device_probe(request: MemberRequest, pk: int) -> HttpResponse:
    with refusal_as_message(request):
        probe_device(get_object_or_404(Device, pk=pk), request.user)
    return redirect("device", pk)


@operators_only
@require_POST
def device_rescan(request: MemberRequest, pk: int) -> HttpResponse:
    with refusal_as_message(request):
        device = get_object_or_404(Device, pk=pk)
        ask_for(Errand.Kind.SCAN, device, request.user, {"rescan": True})
    return redirect("device", pk)


@operators_only
@require_POST
def device_clean(request: MemberRequest, pk: int) -> HttpResponse:
    with refusal_as_message(request):
        ask_for(Errand.Kind.CLEAN, get_object_or_404(Device, pk=pk), request.user)
    return redirect("device", pk)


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
@require_POST
def device_retire(request: MemberRequest, pk: int) -> HttpResponse:
    with refusal_as_message(request):
        retire_device(get_object_or_404(Device, pk=pk), request.user)
    return redirect("device", pk)


@operators_only
@require_POST
def device_bring_back(request: MemberRequest, pk: int) -> HttpResponse:
    with refusal_as_message(request):
        bring_back(get_object_or_404(Device, pk=pk), request.user)
    return redirect("device", pk)


@operators_only
def device_delete(request: MemberRequest, pk: int) -> HttpResponse:
    device = get_object_or_404(Device, pk=pk)
    if request.method != "POST":
        note = "Its host key and notes go with it. Results stay, and the lab's key stays on the device."
        return render(request, "parts/delete.html", {"name": device.name, "note": note})
    with refusal_as_message(request):
        delete_device(device, request.user)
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
        "testbeds": testbeds_with(device),
        "flashes": list(device.flashes.select_related("image", "errand__requested_by")[:RECENT_FLASHES]),
    }
    if request.user.is_operator:
        errand = latest_errand(device)
        cleaning = (
            device.errands.filter(kind=Errand.Kind.CLEAN).first()
            if device.state == device.State.DIRTY
            else None
        )
        offer = offered_key(device, errand)
        install_form = InstallForm(None, facts) if facts else None
        is_free = device.state == Device.State.READY and not (errand and errand.is_open)
        context |= {
            "errand": errand,
            "cleaning": cleaning,
            "is_changing": errand and errand.is_open,
            "offer": offer,
            "twins": twins(device, offer),
            "image_form": DeviceImageForm(),
            "whole_reason": device.state == Device.State.QUARANTINED and whole_reason(device),
            "may_release": may_release(device),
            "lab_key": lab_public_key(),
            "access": device.to_access(),
            "lacking_key": lacking_key(device),
            "install_form": install_form,
            "may_install": bool(is_free and install_form and install_form.on_offer),
        }
    return render(request, "inventory/device_detail.html", context | overrides)
