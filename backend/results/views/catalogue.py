"""The lists of models and firmware, and corrections to a model."""

from django.contrib import messages
from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_safe

from backend.accounts.access import MemberRequest, operators_only
from backend.config.pages import page_of, posted
from backend.inventory.models import Firmware, HardwareModel
from backend.results.forms import HardwareModelForm, ModelSearch
from backend.results.models import Result
from backend.results.tables import FIRMWARE_COLUMNS, MODEL_COLUMNS, exported_catalogue


@require_safe
def model_list(request: HttpRequest) -> HttpResponse:
    form = ModelSearch(request.GET)
    models = form.narrow(HardwareModel.objects.all()).annotate(result_count=_result_count())
    models = models.order_by("virtual", "vendor", "name", "revision", "id")
    return exported_catalogue(request, "models", MODEL_COLUMNS, models) or render(
        request, "results/model_list.html", {"form": form, "page": page_of(request, models)}
    )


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
    builds = Firmware.objects.annotate(result_count=_result_count()).order_by("distribution", "-id")
    return exported_catalogue(request, "firmware", FIRMWARE_COLUMNS, builds) or render(
        request, "results/firmware_list.html", {"page": page_of(request, builds)}
    )


def _result_count() -> Count:
    return Count("results", filter=Q(results__id__in=Result.objects.settled().values("pk")))
