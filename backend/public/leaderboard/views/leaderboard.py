"""The leaderboard's page."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import urlencode

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest
from django.shortcuts import render
from django.template.defaultfilters import pluralize
from django.views.decorators.http import require_safe

from backend.bench.results.categories import PLAIN_LINE
from backend.common.tables import Column, Table, exported
from backend.public.leaderboard import wording
from backend.public.leaderboard.api import RankedModel, item_of
from backend.public.leaderboard.forms import BoardFilter
from backend.public.leaderboard.leaderboard import Leaderboard, leaderboard, parameters_of
from backend.public.leaderboard.ranking import Mark
from backend.public.leaderboard.summaries import filter_choices
from backend.public.leaderboard.views.cells import Cell, bar_of
from backend.results.aggregates.refresh import consistent_read

ROWS_ON_A_PAGE = 25
NEAREST_BOARDS = 9
UNCONFIRMED = "unconfirmed model"
_BOARD_PARAMETERS = ("category", "tuned", "offered_bps")
_HEADLINE_FIELDS = ("topology", "direction", "traffic", "payload")


@require_safe
@consistent_read()
def leaderboard_page(request: HttpRequest) -> HttpResponse:
    form = BoardFilter(request.GET)
    if not form.is_valid() and request.GET.get("format"):
        return HttpResponseBadRequest("\n".join(form.problems()), content_type="text/plain; charset=utf-8")
    found = leaderboard(form) if form.is_valid() else Leaderboard()
    if request.GET.get("format") and (response := exported(request, _table(found))):
        return response
    form.offer_choices(filter_choices())
    page = Paginator(found.marks, ROWS_ON_A_PAGE).get_page(request.GET.get("page"))
    asked = {name: request.GET[name] for name in form.fields if request.GET.get(name)}
    # The visitor's own filters, without what a link added to open one board.
    pins = _BOARD_PARAMETERS if "category" in asked else ()
    unpinned = {name: value for name, value in asked.items() if name not in pins}
    others = _other_boards(found, unpinned)
    context = board_context(found, list(page)) | {
        "form": form,
        "page": page,
        "is_filtered": bool(asked.keys() - {"virtual"}),
        "sorts": _sorts(found, unpinned),
        "hardware_url": _url(unpinned | {"virtual": "false"}),
        "virtual_url": _url(unpinned | {"virtual": "true"}),
        "nearest": others[:NEAREST_BOARDS],
        "further": others[NEAREST_BOARDS:],
        "boards_left_out": found.other_count - len(others),
    }
    return render(request, "public/leaderboard/leaderboard.html", context)


def board_context(found: Leaderboard, marks: Sequence[Mark]) -> dict[str, Any]:
    """For public/leaderboard/board_table.html."""
    if not found.board:
        return {"found": found}
    words = wording.board_words(found.board)
    named = _HEADLINE_FIELDS + ("line",) * (found.board.category.line != PLAIN_LINE)
    longest = found.ranking.longest if found.ranking else 0
    return {
        "found": found,
        "words": words,
        "headline": ", ".join(words[name] for name in named),
        "details": [text for name, text in words.items() if name not in ("tunnel", *named)],
        "topology_meaning": wording.TOPOLOGY_MEANINGS.get(found.board.category.topology),
        "metric_title": wording.metric_title(found.metric, found.board),
        "lines": [
            (row, row.model, Cell(row.figure, row.beside), bar_of(row.figure.standing, longest))
            for row in found.rows(marks)
        ],
    }


def _url(parameters: dict[str, str]) -> str:
    return f"?{urlencode(parameters, safe='/')}"


def _sorts(found: Leaderboard, asked: dict[str, str]) -> list[tuple[str, str, bool]]:
    if not found.board:
        return []
    pinned = asked | parameters_of(found.board)
    return [
        (wording.metric_title(each, found.board), _url(pinned | {"sort": each}), each == found.metric)
        for each in found.metrics
    ]


def _other_boards(found: Leaderboard, asked: dict[str, str]) -> list[tuple[str, str, str, str]]:
    links = []
    for size in found.others:
        parameters = asked | parameters_of(size.board)
        if parameters.get("sort") not in size.metrics:
            parameters.pop("sort", None)
        words = ", ".join(wording.differences(found.board, size.board))
        models = f"{size.models:,} model{pluralize(size.models)}" if size.is_exact else ""
        links.append((_url(parameters), size.board.category.tunnel, words, models))
    return links


def _table(found: Leaderboard) -> Table:
    """Markdown has the page's words, which keep "at least" beside its figure. CSV and JSON have numbers too."""
    titled = ("model", "firmware", "conditions", "results", "submitters")
    fields = [name for name in RankedModel.model_fields if name not in ("beside", "caveats")]
    columns = [
        Column("place", "Rank"),
        Column("figure", wording.metric_title(found.metric, found.board)),
        Column("interval", "Interval"),
        *(Column(name, name.capitalize() if name in titled else None) for name in fields),
        Column("source", "Source"),
        Column("beside", "Also measured"),
        Column("caveats", "Caveats"),
    ]
    columns.sort(key=lambda each: each.key not in ("place", "model"))
    rows: list[dict[str, Any]] = []
    for row in found.rows(found.marks):
        item, cell = item_of(row), Cell(row.figure, row.beside)
        in_words = {
            "place": " to ".join(row.places) if row.rank else UNCONFIRMED,
            "figure": cell.text(),
            "interval": cell.interval or None,
            "source": f"{cell.origins()}. {cell.evidence()}. {cell.trust()}",
            "beside": [text for _, text in cell.beside()],
            "caveats": [each.text for each in item.caveats],
        }
        rows.append(item.model_dump(mode="json") | in_words)
    about = ", ".join(wording.board_words(found.board).values()) if found.board else "No results"
    virtual = "Virtual routers, not hardware. " if found.virtual else ""
    return Table("leaderboard", columns, rows, f"{virtual}{about}.{wording.credit_note(rows)}")
