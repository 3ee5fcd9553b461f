"""The list of results."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from backend.bench.errors import UserError
from backend.results.forms import ResultFilter
from backend.results.listing import page_of_results
from backend.results.tables import exported_results
from backend.results.time_limits import Busy


@require_safe
def result_list(request: HttpRequest) -> HttpResponse:
    form = ResultFilter(request.GET)
    if not form.is_valid():
        return render(request, "results/result_list.html", {"form": form})
    listing = form.listing()
    try:
        return exported_results(request, listing.results()) or render(
            request, "results/result_list.html", {"form": form, "page": page_of_results(request, listing)}
        )
    except UserError as error:
        context = {"form": form, "refusal": str(error)}
        response = render(request, "results/result_list.html", context, status=400)
        return error.mark(response) if isinstance(error, Busy) else response
