"""The lists of models and firmware, and the moderators' work on them: confirming, correcting and merging."""

from django.contrib import messages
from django.db.models import BooleanField, Count, ExpressionWrapper, Q, Value
from django.db.models.functions import Concat, Lower, Trim
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe

from backend.accounts.access import MemberRequest, moderators_only
from backend.bench.errors import UserError
from backend.common.pages import PAGE_SIZE, page_of, posted, refusal_as_message, refusal_on_form
from backend.inventory.models import Firmware, HardwareModel
from backend.inventory.services import catalogue
from backend.inventory.services.matching import likely_duplicates, possible_duplicates
from backend.results.aggregates.counts import counts_by, result_count
from backend.results.forms import HardwareModelForm, ModelSearch
from backend.results.tables import FIRMWARE_COLUMNS, MODEL_COLUMNS, exported_catalogue

SUGGESTIONS = 3


@require_safe
def model_list(request: HttpRequest) -> HttpResponse:
    form = ModelSearch(request.GET)
    listed, shown = HardwareModel.objects.listed(), HardwareModel.objects.shown()
    models = form.narrow(shown if form.has_changed() else listed).annotate(result_count=result_count("model"))
    as_shown = Lower(Trim(Concat("vendor", Value(" "), "name")))
    is_measured = ExpressionWrapper(Q(pk__in=counts_by("model").values("model_id")), BooleanField())
    models = models.order_by(is_measured.desc(), "virtual", as_shown, "revision", "id")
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
    builds = (
        Firmware.objects.shown()
        .annotate(result_count=result_count("firmware"))
        .order_by("distribution", "-id")
    )
    return exported_catalogue(request, "firmware", FIRMWARE_COLUMNS, builds) or render(
        request, "results/firmware_list.html", {"page": page_of(request, builds)}
    )


@moderators_only
@require_safe
def catalogue_review(request: MemberRequest) -> HttpResponse:
    proposed = HardwareModel.objects.shown().filter(proposed=True).annotate(result_count=Count("results"))
    page = page_of(request, proposed.order_by("pk"))
    suggested = possible_duplicates(list(page))
    context = {
        "page": page,
        "proposals": [(model, others[:SUGGESTIONS]) for model, others in suggested.items()],
        "pairs": likely_duplicates()[:PAGE_SIZE],
    }
    return render(request, "results/catalogue_review.html", context)


@moderators_only
@require_POST
def model_confirm(request: MemberRequest, pk: int) -> HttpResponse:
    get_object_or_404(HardwareModel, pk=pk)
    with refusal_as_message(request):
        messages.success(request, f"Confirmed {catalogue.confirm(pk, by=request.user)}.")
    return redirect("catalogue_review")


@moderators_only
def model_edit(request: MemberRequest, pk: int) -> HttpResponse:
    model = get_object_or_404(HardwareModel, pk=pk)
    form = HardwareModelForm(posted(request), initial=vars(model))
    if form.is_valid():
        with refusal_on_form(form):
            values = dict(form.cleaned_data)
            keep_old_name = values.pop("keep_old_name")
            saved = catalogue.correct(pk, values, by=request.user, keep_old_name=keep_old_name)
            messages.success(request, f"Saved {saved}.")
            return redirect("model", pk)
    context = {"form": form, "model": model, "trail": catalogue.history(model)[:PAGE_SIZE]}
    return render(request, "results/model_edit.html", context)


@moderators_only
@require_safe
def model_merge_choice(request: MemberRequest, pk: int) -> HttpResponse:
    model = get_object_or_404(HardwareModel, pk=pk)
    form = ModelSearch(request.GET)
    if form.has_changed():
        others = HardwareModel.objects.shown().filter(virtual=model.virtual).exclude(pk=pk)
        found = list(form.narrow(others)[:PAGE_SIZE])
    else:
        found = possible_duplicates([model])[model][:PAGE_SIZE]
    return render(request, "results/model_merge_choice.html", {"model": model, "form": form, "found": found})


@moderators_only
def model_merge(request: MemberRequest, pk: int, into: int) -> HttpResponse:
    duplicate, kept = (get_object_or_404(HardwareModel, pk=each) for each in (pk, into))
    try:
        catalogue.check_mergeable(duplicate, kept)
        if request.method == "POST":
            catalogue.merge(pk, into_pk=into, by=request.user)
            messages.success(request, f"Merged {duplicate} into {kept}.")
            return redirect("catalogue_review")
    except UserError as error:
        messages.error(request, str(error))
        return redirect("catalogue_review")
    context = {"duplicate": duplicate, "kept": kept, "both": [duplicate, kept]}
    return render(
        request, "results/model_merge.html", context | {"doubts": catalogue.doubts(duplicate, kept)}
    )
