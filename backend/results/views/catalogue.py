"""The lists of models and firmware."""

from django.db.models import F, Value
from django.db.models.functions import Concat, Lower, Trim
from django.db.models.lookups import Exact
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from backend.common.pages import page_of
from backend.inventory.models import Firmware, HardwareModel
from backend.results.aggregates.counts import result_count
from backend.results.aggregates.refresh import catch_up
from backend.results.forms import ModelSearch
from backend.results.models import FirmwareTally, ModelTally
from backend.results.tables import FIRMWARE_COLUMNS, MODEL_COLUMNS, exported_catalogue


@require_safe
def model_list(request: HttpRequest) -> HttpResponse:
    catch_up()
    form = ModelSearch(request.GET)
    listed, shown = HardwareModel.objects.listed(), HardwareModel.objects.shown()
    models = form.narrow(shown if form.has_changed() else listed).annotate(
        result_count=result_count(ModelTally)
    )
    as_shown = Lower(Trim(Concat("vendor", Value(" "), "name")))
    models = models.order_by(Exact(F("result_count"), 0), "virtual", as_shown, "revision", "id")
    return exported_catalogue(request, "models", MODEL_COLUMNS, models) or render(
        request,
        "results/model_list.html",
        {
            "form": form,
            "page": page_of(request, models),
            "has_unlisted": HardwareModel.objects.unlisted().exists(),
        },
    )


@require_safe
def firmware_list(request: HttpRequest) -> HttpResponse:
    catch_up()
    builds = (
        Firmware.objects.shown()
        .annotate(result_count=result_count(FirmwareTally))
        .order_by("distribution", "-id")
    )
    return exported_catalogue(request, "firmware", FIRMWARE_COLUMNS, builds) or render(
        request, "results/firmware_list.html", {"page": page_of(request, builds)}
    )
