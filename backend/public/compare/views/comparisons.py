from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from backend.bench.results.categories import lineage
from backend.common.tables import exported
from backend.public.compare import charts
from backend.public.compare.comparison import MOST_OPTIONS, Candidate, Comparison
from backend.public.compare.query import EVERYTHING, Window, read_question
from backend.public.compare.rows import compare
from backend.public.compare.tables import comparison_table
from backend.results.aggregates.refresh import consistent_read

_TABS = {"tunnel": "Tunnels", "model": "Models", "firmware": "Firmware"}


@require_safe
def compare_page(request: HttpRequest) -> HttpResponse:
    question, problems = read_question(request.GET)
    is_export = bool(request.GET.get("format"))
    is_table_enough = is_export and request.GET.get("table", "") in ("", "comparison")
    with consistent_read():
        comparison = compare(question, EVERYTHING if is_export else Window.of_page(request.GET.get("page")))
        panels = [] if is_table_enough else charts.panels(comparison, in_full=is_export)
    if is_export and (
        response := exported(request, comparison_table(comparison), *(each.table for each in panels))
    ):
        return response
    by_model = question.vary == "model"
    has_more_models = (
        comparison.window.is_partial if by_model else any(each.has_more for each in comparison.held[:1])
    )
    builds = [lineage(each.label) for each in comparison.own_rows]
    has_history = question.vary == "firmware" and len(builds) > 1 and len(set(builds)) == 1
    context = {
        "comparison": comparison,
        "problems": [*problems, *comparison.problems],
        "tabs": _TABS,
        "only": question.only,
        "ticks": _ticks(comparison, question.only),
        "q": question.q,
        "can_search": question.q or has_more_models,
        "searched_within": list(comparison.parameters.items()) if by_model else [("vary", question.vary)],
        "bars": charts.bars(comparison),
        "history": charts.firmware_line(comparison) if has_history else None,
        "panels": panels,
    }
    return render(request, "public/compare/compare.html", context)


def _ticks(comparison: Comparison, only: list[str]) -> list[Candidate]:
    """Among many, those on this page and those that are ticked already."""
    keys, is_few = {*only, *(row.key for row in comparison.rows)}, len(comparison.candidates) <= MOST_OPTIONS
    ticks = [each for each in comparison.candidates if is_few or each.key in keys]
    return sorted(ticks, key=lambda each: each.label) if comparison.vary == "model" else ticks
