"""A device's firmware, as operators set it, and one firmware against another."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from backend.accounts.access import MemberRequest, members_only, operators_only
from backend.bench.errors import UserError
from backend.common.pages import posted, refusal_as_message, refusal_on_form
from backend.inventory.forms import DeviceImageForm
from backend.inventory.models import Device, Image, Testbed
from backend.inventory.services.devices import release_device
from backend.jobs.firmware import pins
from backend.jobs.forms import FirmwareComparisonForm
from backend.jobs.models import Job
from backend.jobs.services import queue_comparison


@members_only
def firmware_comparison_add(request: MemberRequest) -> HttpResponse:
    form = FirmwareComparisonForm(posted(request), user=request.user)
    if form.is_valid():
        with refusal_on_form(form):
            values = form.cleaned_data
            jobs = queue_comparison(
                values["testbed"],
                values["plan"].to_bench(),
                request.user,
                values["first"],
                values["second"],
                rounds=values["rounds"],
                priority=values["priority"] or Job.Priority.NORMAL,
                notify=values["notify"],
            )
            messages.success(request, f"Queued the jobs {', '.join(str(job.pk) for job in jobs)}.")
            return redirect("job", jobs[0].pk)
    form.initial.update({name: form.choice(name, request.GET.get(name)) for name in ("testbed", "plan")})
    context = {
        "form": form,
        "has_router": Testbed.objects.in_service().filter(router__is_flashable=True).exists(),
        "has_images": Image.objects.filter(is_kept=True).count() > 1,
    }
    return render(request, "jobs/firmware_comparison_form.html", context)


@operators_only
@require_POST
def device_allow_flashing(request: MemberRequest, pk: int) -> HttpResponse:
    with refusal_as_message(request):
        pins.allow_flashing(get_object_or_404(Device, pk=pk), True, request.user)
    return redirect("device", pk)


@operators_only
@require_POST
def device_forbid_flashing(request: MemberRequest, pk: int) -> HttpResponse:
    pins.allow_flashing(get_object_or_404(Device, pk=pk), False, request.user)
    return redirect("device", pk)


@operators_only
@require_POST
def device_pin(request: MemberRequest, pk: int) -> HttpResponse:
    with refusal_as_message(request):
        pins.pin(get_object_or_404(Device, pk=pk), _chosen_image(request), request.user)
    return redirect("device", pk)


@operators_only
@require_POST
def device_unpin(request: MemberRequest, pk: int) -> HttpResponse:
    pins.pin(get_object_or_404(Device, pk=pk), None, request.user)
    return redirect("device", pk)


@operators_only
@require_POST
def device_flash(request: MemberRequest, pk: int) -> HttpResponse:
    with refusal_as_message(request):
        pins.flash_now(get_object_or_404(Device, pk=pk), _chosen_image(request), request.user)
    return redirect("device", pk)


@operators_only
@require_POST
def device_release(request: MemberRequest, pk: int) -> HttpResponse:
    with refusal_as_message(request):
        release_device(get_object_or_404(Device, pk=pk), request.user)
    return redirect("device", pk)


def _chosen_image(request: MemberRequest) -> Image:
    form = DeviceImageForm(request.POST)
    if not form.is_valid():
        raise UserError("Choose one of the kept images.")
    image: Image = form.cleaned_data["image"]
    return image
