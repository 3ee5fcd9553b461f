from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_safe

from backend.config.pages import page_of
from backend.results.export import to_result
from backend.results.forms import ResultFilter
from backend.results.models import Result


@require_safe
def result_list(request: HttpRequest) -> HttpResponse:
    form = ResultFilter(request.GET)
    page = page_of(request, form.narrow(Result.objects.settled().select_related("model", "firmware")))
    return render(request, "results/result_list.html", {"form": form, "page": page})


@require_safe
def result_detail(request: HttpRequest, pk: UUID) -> HttpResponse:
    row = get_object_or_404(Result.objects.select_related("model", "firmware"), pk=pk)
    context = {"row": row, "result": to_result(row), "is_provisional": row.is_provisional()}
    return render(request, "results/result_detail.html", context)
