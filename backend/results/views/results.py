from uuid import UUID

from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_safe

from backend.accounts.access import is_member, is_moderator
from backend.bench.errors import UserError
from backend.bench.tunnels import BASELINE
from backend.common.tables import exported
from backend.results.aggregates.refresh import catch_up
from backend.results.evidence import REPRODUCED_WORDS, reproducers
from backend.results.export import reproduction_of, to_result
from backend.results.forms import ResultFilter
from backend.results.listing import page_of_results
from backend.results.models import Result
from backend.results.tables import exported_results, result_tables
from backend.results.time_limits import Busy
from backend.results.views.totals import result_totals


@require_safe
def result_list(request: HttpRequest) -> HttpResponse:
    catch_up()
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


@require_safe
def result_detail(request: HttpRequest, pk: UUID) -> HttpResponse:
    row = get_object_or_404(_open_to(request).select_related("model", "firmware", "submitter"), pk=pk)
    result = to_result(row)
    if response := exported(request, *result_tables(result)):
        return response
    context = result_totals(result) | {
        "row": row,
        "reproduced": REPRODUCED_WORDS[by] if (by := reproducers([row]).get(row.pk)) else "",
        "submission_id": _published_submission(row) if is_moderator(request) else None,
        "result": result,
        "conditions": result.conditions,
        "is_tunnelled": result.tunnel != BASELINE,
        "is_published": row.origin == Result.Origin.PUBLISHED,
        "reproduction": reproduction_of(result),
        "tunnel_ends": ("router", "server"),
        "is_provisional": row.is_provisional(),
        "may_gain_caveats": row.may_gain_caveats(),
    }
    return render(request, "results/result_detail.html", context)


def _open_to(request: HttpRequest) -> QuerySet[Result]:
    """A job's page links to its results, hidden or not, and a moderator must see what was hidden."""
    if is_moderator(request):
        return Result.objects.all()
    if is_member(request):
        return Result.objects.filter(Q(visibility=Result.Visibility.PUBLIC) | Q(job_result__isnull=False))
    return Result.objects.visible()


def _published_submission(row: Result) -> UUID | None:
    return row.submissions.order_by("-published_at").values_list("pk", flat=True).first()
