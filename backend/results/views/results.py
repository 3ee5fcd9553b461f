from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_safe

from backend.bench.reproduction import reproduce
from backend.bench.tunnels import BASELINE
from backend.config.pages import page_of
from backend.results.export import to_result
from backend.results.forms import ResultFilter
from backend.results.models import Result
from backend.results.tables import exported_results
from backend.results.totals import result_totals


@require_safe
def result_list(request: HttpRequest) -> HttpResponse:
    form = ResultFilter(request.GET)
    results = form.narrow(Result.objects.settled())
    if form.is_valid() and (response := exported_results(request, results)):
        return response
    page = page_of(request, results.select_related("model", "firmware"))
    return render(request, "results/result_list.html", {"form": form, "page": page})


@require_safe
def result_detail(request: HttpRequest, pk: UUID) -> HttpResponse:
    row = get_object_or_404(Result.objects.visible().select_related("model", "firmware"), pk=pk)
    result = to_result(row)
    context = result_totals(result) | {
        "row": row,
        "result": result,
        "conditions": result.conditions,
        "is_tunnelled": result.tunnel != BASELINE,
        "is_published": row.origin == Result.Origin.PUBLISHED,
        "reproduction": reproduce(result),
        "tunnel_ends": ("router", "server"),
        "is_provisional": row.is_provisional(),
        "may_gain_caveats": row.may_gain_caveats(),
    }
    return render(request, "results/result_detail.html", context)
