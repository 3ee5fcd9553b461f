"""What the home page asks and answers for a visitor."""

from typing import Any

from django.db.models import Exists, OuterRef
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_safe

from backend.inventory.models import HardwareModel
from backend.public.finder.forms import FinderForm
from backend.public.leaderboard.forms import BoardFilter, ModelChoice
from backend.public.leaderboard.leaderboard import leaderboard
from backend.public.leaderboard.summaries import usable_models
from backend.public.leaderboard.views.leaderboard import board_context
from backend.public.models import CaseSummary
from backend.results.aggregates.counts import counts_by
from backend.results.aggregates.refresh import consistent_read

GLIMPSE_ROWS = 5
MOST_OFFERED = 100


@consistent_read()
def visitors_context() -> dict[str, Any]:
    history = CaseSummary.objects.filter(model_id=OuterRef("pk"), build_count__gt=1)
    shown = usable_models().only(*HardwareModel.IDENTITY, "virtual").annotate(has_history=Exists(history))
    is_unconfirmed = Exists(HardwareModel.objects.filter(pk=OuterRef("model_id"), confirmed=False))
    most_measured = (
        counts_by("model").filter(usable__gt=0).order_by(is_unconfirmed.asc(), "-usable", "model_id")
    )
    models = list(shown.filter(pk__in=most_measured[:MOST_OFFERED].values("model_id")))
    unfiltered = BoardFilter({})
    unfiltered.full_clean()
    found = leaderboard(unfiltered)
    hardware, virtual = ([each for each in models if each.virtual == kind] for kind in (False, True))
    return board_context(found, found.marks[:GLIMPSE_ROWS]) | {
        "finder_form": FinderForm(initial={"line_mbps": 500}),
        "has_models": bool(models),
        "has_more_models": most_measured[MOST_OFFERED:].exists(),
        "tunnel_choices": [("Hardware", hardware), ("Virtual", virtual)],
        "firmware_choices": [
            ("Measured on several builds", [each for each in models if each.has_history]),
            ("No two builds to compare yet", [each for each in models if not each.has_history]),
        ],
        "lacks_wireguard": not counts_by("kind")
        .filter(virtual=False, tunnel="wireguard", usable__gt=0)
        .exists(),
        "lacks_history": not shown.filter(virtual=False, has_history=True).exists(),
    }


@require_safe
def choose_model(request: HttpRequest) -> HttpResponse:
    """A form without JavaScript cannot put its choice into a path, so this does."""
    form = ModelChoice(request.GET)
    if not form.is_valid():
        return render(request, "public/leaderboard/no_model.html")
    section = form.cleaned_data["section"]
    return redirect(
        reverse("model", args=[form.cleaned_data["model"].pk]) + (f"#{section}" if section else "")
    )
