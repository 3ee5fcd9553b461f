"""What the home page asks and answers for a visitor."""

from typing import Any

from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_safe

from backend.inventory.models import HardwareModel
from backend.public.ranking.forms import BoardFilter, FinderForm, ModelChoice
from backend.public.ranking.leaderboard import leaderboard
from backend.public.ranking.views.leaderboard import board_context
from backend.results.models import Result

GLIMPSE_ROWS = 5


def visitors_context() -> dict[str, Any]:
    usable = Result.objects.usable().order_by()
    models = list(HardwareModel.objects.filter(pk__in=usable.values("model")))
    with_history = set(
        usable.values("model", "category", "tuned", "firmware__distribution")
        .exclude(firmware__version="")
        .annotate(releases=Count("firmware__version", distinct=True))
        .filter(releases__gt=1)
        .values_list("model", flat=True)
    )
    unfiltered = BoardFilter({})
    unfiltered.full_clean()
    found = leaderboard(unfiltered)
    hardware, virtual = ([each for each in models if each.virtual == kind] for kind in (False, True))
    return board_context(found, found.rows[:GLIMPSE_ROWS]) | {
        "finder_form": FinderForm(initial={"line_mbps": 500}),
        "has_models": bool(models),
        "tunnel_choices": [("Hardware", hardware), ("Virtual", virtual)],
        "firmware_choices": [
            ("Measured on several releases", [each for each in models if each.pk in with_history]),
            ("No two releases to compare yet", [each for each in models if each.pk not in with_history]),
        ],
        "lacks_wireguard": not usable.filter(virtual=False, tunnel="wireguard").exists(),
        "lacks_history": not any(each.pk in with_history for each in hardware),
    }


@require_safe
def choose_model(request: HttpRequest) -> HttpResponse:
    """A form without JavaScript cannot put its choice into a path, so this does."""
    form = ModelChoice(request.GET)
    if not form.is_valid():
        return render(request, "public/ranking/no_model.html")
    section = form.cleaned_data["section"]
    return redirect(
        reverse("model", args=[form.cleaned_data["model"].pk]) + (f"#{section}" if section else "")
    )
