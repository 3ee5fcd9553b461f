"""Models and firmware, each with its results."""

from django.contrib import messages
from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_safe

from backend.accounts.access import MemberRequest, operators_only
from backend.config.pages import page_of, posted
from backend.inventory.models import Firmware, HardwareModel
from backend.results.forms import HardwareModelForm
from backend.results.models import Result


@require_safe
def model_list(request: HttpRequest) -> HttpResponse:
    models = HardwareModel.objects.annotate(result_count=_result_count())
    page = page_of(request, models.order_by("virtual", "vendor", "name", "revision", "id"))
    return render(request, "results/model_list.html", {"page": page})


@require_safe
def model_detail(request: HttpRequest, pk: int) -> HttpResponse:
    model = get_object_or_404(HardwareModel, pk=pk)
    page = page_of(request, Result.objects.settled().filter(model=model).select_related("model", "firmware"))
    return render(request, "results/model_detail.html", {"model": model, "page": page})


@operators_only
def model_edit(request: MemberRequest, pk: int) -> HttpResponse:
    model = get_object_or_404(HardwareModel, pk=pk)
    context = {"model": model, "title": str(model)}
    form = HardwareModelForm(posted(request), instance=model)
    if form.is_valid():
        form.save()
        messages.success(request, f"Saved {model}.")
        return redirect("model", pk)
    return render(request, "results/model_edit.html", {"form": form, **context})


@require_safe
def firmware_list(request: HttpRequest) -> HttpResponse:
    builds = Firmware.objects.annotate(result_count=_result_count())
    page = page_of(request, builds.order_by("distribution", "-id"))
    return render(request, "results/firmware_list.html", {"page": page})


@require_safe
def firmware_detail(request: HttpRequest, pk: int) -> HttpResponse:
    firmware = get_object_or_404(Firmware, pk=pk)
    page = page_of(
        request, Result.objects.settled().filter(firmware=firmware).select_related("model", "firmware")
    )
    return render(request, "results/firmware_detail.html", {"firmware": firmware, "page": page})


def _result_count() -> Count:
    return Count("results", filter=~Q(results__id__in=Result.objects.provisional().values("pk")))
