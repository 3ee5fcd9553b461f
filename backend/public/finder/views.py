"""The finder's page."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest
from django.shortcuts import render
from django.views.decorators.http import require_safe

from backend.bench.results.categories import PLAIN_LINE, UNKNOWN
from backend.bench.units import format_rate
from backend.common.tables import Column, Table, exported
from backend.inventory.models import HardwareModel
from backend.public.finder.candidates import Found, find
from backend.public.finder.forms import FinderForm
from backend.public.finder.verdicts import DIRECTIONS, Candidate, Needs, Verdict, needs_udp_for_nat, way_of
from backend.public.leaderboard.figures import Figure, distinct, figures_at, models_at
from backend.public.leaderboard.views.cells import Cell
from backend.public.leaderboard.wording import TOPOLOGY_MEANINGS, board_words, credit_note, value_words
from backend.results.aggregates.counts import counts_by
from backend.results.aggregates.refresh import consistent_read

MOST_SHOWN = 35
MOST_UNCONFIRMED = 10
# Of each verdict.
LEAST_SHOWN = 3
MOST_EXPORTED = 500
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
    Column("model_confirmed", "Model is", lambda is_so: "confirmed" if is_so else "unconfirmed"),
    Column("tunnel", "Tunnel"),
    Column("topology", "Topology"),
    Column("set_up", "Set-up"),
    Column("firmware_series", "Firmware"),
    Column("conditions", "Conditions"),
    Column("direction", "Direction"),
    Column("direction_verdict"),
    Column("figure", "Throughput"),
    *map(
        Column, ("throughput_bps", "throughput_low_bps", "throughput_high_bps", "is_lower_bound", "results")
    ),
    *map(Column, ("submitters", "trust", "tuned", "category", "credits", "credit_count")),
    Column("caveats", "Caveats"),
]


class Line(NamedTuple):
    """A candidate, with what is shown of it."""

    verdict: Verdict
    model: HardwareModel
    figures: dict[str, Figure]
    verdicts: dict[str, Verdict]
    """Of each direction by itself."""
    warnings: list[str]

    @property
    def first(self) -> Figure:
        return next(iter(self.figures.values()))

    def ways(self) -> list[tuple[str, Cell | None, Verdict | None]]:
        return [
            (way, Cell(self.figures[way]), self.verdicts[way]) if way in self.figures else (way, None, None)
            for way in DIRECTIONS
        ]

    def set_up(self) -> str:
        """What tells it from other set-ups of its tunnel. What nearly all share is left unsaid."""
        board = self.first.board
        category, words = board.category, board_words(board)
        ciphers = distinct(Cell(each).ciphers for each in self.figures.values())
        parts = [
            words["security"] + (f" ({' / '.join(ciphers)})" if ciphers else ""),
            *(words[name] for name in ("outer_transport", "datapath") if getattr(category, name) != UNKNOWN),
            category.compression != "none" and words["compression"],
            category.streams != "one" and words["streams"],
            category.line != PLAIN_LINE and words["line"],
            category.medium == "wifi" and words["medium"],
            category.direction.endswith("-simultaneous") and "both directions at once",
            board.tuned and "tuned",
        ]
        return ", ".join(part for part in parts if part)


@require_safe
@consistent_read()
def finder_page(request: HttpRequest) -> HttpResponse:
    is_asked = any(name in request.GET for name in (*FinderForm.base_fields, "format"))
    form = FinderForm(request.GET if is_asked else None)
    if not form.is_valid():
        if request.GET.get("format"):
            return HttpResponseBadRequest(form.errors.as_text(), content_type="text/plain; charset=utf-8")
        return render(request, "public/leaderboard/finder.html", {"form": form})

    needs = form.needs()
    of_tunnel = {"tunnel": needs.tunnel} if needs.tunnel else {}
    if request.GET.get("format") and (response := exported(request, _table(needs))):
        return response
    confirmed, others = found = find(needs, MOST_SHOWN)
    shown = _shown(confirmed.values()) + _shown(others.values())[:MOST_UNCONFIRMED]
    lines = _lines(shown, needs)
    topologies = distinct(each.first.board.category.topology for each in lines)
    context = {
        "form": form,
        "line": format_rate(needs.line_bps),
        "line_bps": needs.line_bps,
        "tunnel": needs.tunnel,
        "tunnel_title": needs.tunnel and value_words("tunnel", needs.tunnel),
        "groups": [_group(verdict, sum(own[verdict].total for own in found), lines) for verdict in confirmed],
        "has_candidates": bool(lines),
        "has_other_results": not lines and counts_by("kind").filter(usable__gt=0, **of_tunnel).exists(),
        "topologies": [(each, TOPOLOGY_MEANINGS[each]) for each in topologies],
        "most_exported": MOST_EXPORTED,
    }
    return render(request, "public/leaderboard/finder.html", context)


def _group(verdict: Verdict, count: int, lines: Sequence[Line]) -> dict[str, Any]:
    title, meaning = _GROUPS[verdict]
    own = [each for each in lines if each.verdict == verdict]
    return {"verdict": verdict, "title": title, "meaning": meaning, "count": count, "lines": own}


def _shown(found: Collection[Found]) -> list[Candidate]:
    """A few of each verdict, and then those with the best."""
    few = [each for own in found for each in own.fastest[:LEAST_SHOWN]]
    return [*few, *(each for own in found for each in own.fastest[LEAST_SHOWN:])][:MOST_SHOWN]


def _lines(candidates: Sequence[Candidate], needs: Needs) -> list[Line]:
    marks = [way.mark for each in candidates for way in each.ways]
    figures, models = figures_at(marks), models_at(marks)
    lines = []
    for each in candidates:
        ways = {way_of(way.board.category): way for way in each.ways}
        own = {name: figures[way.mark.id] for name, way in ways.items()}
        verdicts = {name: way.limits.verdict(needs.line_bps) for name, way in ways.items()}
        first = next(iter(own.values()))
        warnings = [_NAT_WARNING] if needs.through_nat and needs_udp_for_nat(first.board.category) else []
        if first.model_id in models:
            lines.append(
                Line(each.limits.verdict(needs.line_bps), models[first.model_id], own, verdicts, warnings)
            )
    return lines


def _table(needs: Needs) -> Table:
    parts = find(needs, MOST_EXPORTED)
    found = [own[verdict] for verdict in _GROUPS for own in parts]
    rows: list[dict[str, Any]] = [
        {
            "verdict": line.verdict,
            "model_id": figure.model_id,
            "model": str(line.model),
            "model_confirmed": line.model.confirmed,
            "tunnel": figure.board.category.tunnel,
            "topology": figure.board.category.topology,
            "set_up": line.set_up(),
            "firmware_series": figure.firmware_series,
            "conditions": list(figure.basis.particulars),
            "direction": way,
            "direction_verdict": line.verdicts[way],
            "figure": Cell(figure).text(),
            "throughput_bps": figure.standing.median,
            "throughput_low_bps": figure.standing.low,
            "throughput_high_bps": figure.standing.high,
            "is_lower_bound": figure.standing.is_lower_bound,
            "results": figure.standing.results,
            "submitters": figure.standing.voters,
            "trust": figure.trust,
            "tuned": figure.board.tuned,
            "category": figure.board.category.key,
            "credits": list(figure.basis.credits),
            "credit_count": figure.basis.credit_count,
            "caveats": [*line.warnings, *(caveat.text for caveat in figure.basis.caveats)],
        }
        for line in _lines([each for own in found for each in own.fastest], needs)
        for way, figure in line.figures.items()
    ]
    note = f"For a line of {format_rate(needs.line_bps)}, by TCP in full-size packets."
    if any(each.total > MOST_EXPORTED for each in found):
        note += f" The fastest {MOST_EXPORTED} set-ups of each verdict."
    return Table("finder", _COLUMNS, rows, note + credit_note(rows))
