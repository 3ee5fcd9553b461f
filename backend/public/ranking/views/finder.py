"""The finder's page."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest
from django.shortcuts import render
from django.views.decorators.http import require_safe

from backend.bench.categories import UNKNOWN
from backend.bench.units import format_rate
from backend.config.tables import Column, Table, exported
from backend.inventory.models import HardwareModel
from backend.public.ranking.forms import FinderForm
from backend.public.ranking.items import distinct
from backend.public.ranking.queries import entries_of
from backend.public.ranking.sufficiency import DIRECTIONS, VERDICTS, Candidate, Needs, Verdict, find
from backend.public.ranking.views.cells import Cell
from backend.public.ranking.wording import TOPOLOGY_MEANINGS, board_words, value_words
from backend.results.models import Result

MOST_IN_A_GROUP = 100
_NAT_WARNING = "Through NAT it needs ESP inside UDP, which was not measured and may be slower."
_GROUPS: dict[Verdict, tuple[str, str]] = {
    "suffices": (
        "Measured to suffice",
        "In every direction that was measured, and with the whole interval where there is one.",
    ),
    "one-way": ("Enough in one direction only", "The other direction was measured, and did not show enough."),
    "borderline": ("Too close to call", "The interval reaches both above and below your line's speed."),
    "link-limited": (
        "Limited by the link, below your line",
        "A port, Wi-Fi or a test host was the limit, so the router may do more if its ports allow. "
        "A port carries about 94% of its nominal speed as payload.",
    ),
    "short": ("Falls short", "Measured below your line's speed."),
}
_COLUMNS = [
    Column("verdict", "Verdict"),
    Column("model_id"),
    Column("model", "Model"),
    Column("tunnel", "Tunnel"),
    Column("topology", "Topology"),
    Column("set_up", "Set-up"),
    Column("firmware_series", "Firmware"),
    Column("direction", "Direction"),
    Column("direction_verdict"),
    Column("figure", "Throughput"),
    *map(Column, ("throughput_bps", "throughput_low_bps", "throughput_high_bps", "at_least", "results")),
    *map(Column, ("submitters", "trust", "tuned", "category", "credits")),
    Column("caveats", "Caveats"),
]


@require_safe
def finder_page(request: HttpRequest) -> HttpResponse:
    is_asked = any(name in request.GET for name in (*FinderForm.base_fields, "format"))
    form = FinderForm(request.GET if is_asked else None)
    if not form.is_valid():
        if request.GET.get("format"):
            return HttpResponseBadRequest(form.errors.as_text(), content_type="text/plain; charset=utf-8")
        return render(request, "public/ranking/finder.html", {"form": form})

    needs, tunnel = form.needs(), form.cleaned_data["tunnel"]
    results = Result.objects.usable().filter(**{"tunnel": tunnel} if tunnel else {})
    candidates = find(entries_of(results.filter(virtual=False, traffic="tcp")), needs)
    models = HardwareModel.objects.in_bulk({each.newest.model_id for each in candidates})
    line = format_rate(needs.line_bps)
    if request.GET.get("format") and (response := exported(request, _table(candidates, models, needs))):
        return response
    topologies = distinct(each.newest.board.category.topology for each in candidates)
    context = {
        "form": form,
        "line": line,
        "line_bps": needs.line_bps,
        "tunnel": tunnel,
        "tunnel_title": tunnel and value_words("tunnel", tunnel),
        "groups": [_group(verdict, candidates, models, needs) for verdict in VERDICTS],
        "has_candidates": bool(candidates),
        "has_other_results": not candidates and results.exists(),
        "topologies": [(each, TOPOLOGY_MEANINGS[each]) for each in topologies],
    }
    return render(request, "public/ranking/finder.html", context)


def _group(
    verdict: Verdict, candidates: Sequence[Candidate], models: Mapping[int, HardwareModel], needs: Needs
) -> dict[str, Any]:
    own = [each for each in candidates if each.verdict == verdict]
    title, meaning = _GROUPS[verdict]
    lines = [
        {
            "model": models[each.newest.model_id],
            "newest": each.newest,
            "set_up": _set_up_words(each),
            "warnings": _warnings(each, needs),
            "ways": [
                (way, Cell(each.figures[way]) if way in each.figures else None, each.verdicts.get(way))
                for way in DIRECTIONS
            ],
        }
        for each in own[:MOST_IN_A_GROUP]
    ]
    return {"verdict": verdict, "title": title, "meaning": meaning, "count": len(own), "lines": lines}


def _warnings(candidate: Candidate, needs: Needs) -> list[str]:
    return [_NAT_WARNING] if needs.through_nat and candidate.needs_udp_for_nat else []


def _set_up_words(candidate: Candidate) -> str:
    """What tells it from other set-ups of its tunnel. What nearly all share is left unsaid."""
    board = candidate.newest.board
    category, words = board.category, board_words(board)
    ciphers = distinct(Cell(each).ciphers() for each in candidate.figures.values())
    parts = [
        words["security"] + (f" ({' / '.join(ciphers)})" if ciphers else ""),
        *(words[name] for name in ("outer_transport", "datapath") if getattr(category, name) != UNKNOWN),
        category.compression != "none" and words["compression"],
        category.streams != "one" and words["streams"],
        category.medium == "wifi" and words["medium"],
        category.direction.endswith("-simultaneous") and "both directions at once",
        board.tuned and "tuned",
    ]
    return ", ".join(part for part in parts if part)


def _table(candidates: Sequence[Candidate], models: Mapping[int, HardwareModel], needs: Needs) -> Table:
    rows: list[dict[str, Any]] = [
        {
            "verdict": each.verdict,
            "model_id": each.newest.model_id,
            "model": str(models[each.newest.model_id]),
            "tunnel": each.newest.board.category.tunnel,
            "topology": each.newest.board.category.topology,
            "set_up": _set_up_words(each),
            "firmware_series": each.newest.firmware_series,
            "direction": way,
            "direction_verdict": each.verdicts[way],
            "figure": Cell(figure).text(),
            "throughput_bps": figure.standing.median,
            "throughput_low_bps": figure.standing.low,
            "throughput_high_bps": figure.standing.high,
            "at_least": figure.standing.is_lower_bound,
            "results": figure.standing.results,
            "submitters": figure.standing.voters,
            "trust": figure.trust,
            "tuned": each.newest.board.tuned,
            "category": figure.newest.board.category.key,
            "credits": Cell(figure).credits(),
            "caveats": [*_warnings(each, needs), *(caveat.text for caveat in figure.caveats)],
        }
        for each in candidates
        for way, figure in each.figures.items()
    ]
    credit = "; ".join(distinct(each for row in rows for each in row["credits"]))
    line = format_rate(needs.line_bps)
    note = f"For a line of {line}, by TCP in full-size packets." + (f" Credit: {credit}." if credit else "")
    return Table("finder", _COLUMNS, rows, note)
