"""The public pages of releases: models by tunnels, each against the release before."""

from typing import NamedTuple

from django.db.models import Count, Q
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from backend.bench.grouping import grouped
from backend.bench.plans import tunnel_label
from backend.bench.tunnels import BASELINE
from backend.common.tables import Column, Table, exported
from backend.inventory.models import HardwareModel
from backend.regressions.alerts.summaries import FindingSummary
from backend.regressions.detection.releases import Outcome, Verdict, verdicts, versions
from backend.regressions.metrics import WORKS, noun
from backend.regressions.models import Regression, Run

# A sign and a word for each, so that none rests on colour.
_LOOKS = {
    Outcome.BROKEN: ("✕", "Stopped working", "failed"),
    Outcome.SLOWER: ("▼", "Slower", "failed"),
    Outcome.SUSPECTED: ("?", "Being confirmed", "warning"),
    Outcome.FASTER: ("▲", "Faster", "ok"),
    Outcome.UNCHANGED: ("=", "Unchanged", "info"),
    Outcome.NOT_COMPARED: ("·", "Not compared", ""),
    Outcome.NOT_RUN: ("\N{EN DASH}", "Not run", ""),
}


class Cell:
    """One tunnel on one model. It shows the worst of its cases."""

    def __init__(self, tunnel: str, cases: list[Verdict]) -> None:
        self.tunnel, self.label = tunnel, tunnel_label(tunnel, {})
        self.worst = min(cases, key=_weight, default=None)
        self.outcome = self.worst.outcome if self.worst else Outcome.NOT_RUN
        self.against = self.worst.against if self.worst else ""
        alike = sum(each.outcome == self.outcome for each in cases)
        self.share = f"in {alike} of {len(cases)} cases" if alike < len(cases) else ""

    @property
    def look(self) -> dict[str, str]:
        sign, word, tone = _LOOKS[self.outcome]
        finding = self.worst.finding if self.worst and self.outcome == Outcome.SUSPECTED else None
        if finding and finding.regression.state == Regression.State.ACCEPTED:
            word = "Accepted, unconfirmed"
        return {"sign": sign, "word": word, "tone": tone}

    @property
    def detail(self) -> str:
        if not (finding := self.worst and self.worst.finding) or self.outcome == Outcome.BROKEN:
            return ""
        if self.outcome == Outcome.FASTER and not finding.regression.is_improvement:
            return "fixes a regression"
        size = FindingSummary(finding).size
        return size if finding.metric == WORKS else f"{noun(finding.metric)} {size}"


class Grid(NamedTuple):
    virtual: bool
    tunnels: list[str]
    rows: list[tuple[HardwareModel, list[Cell]]]


def _weight(verdict: Verdict) -> tuple[int, float]:
    size = verdict.finding.change_percent if verdict.finding else 0
    return verdict.outcome.rank, -abs(size or 0)


@require_safe
def release_list(request: HttpRequest) -> HttpResponse:
    measured = Run.objects.filter(job__job_results__result__visibility="public").values("build__version")
    result = "job__job_results__result"
    hardware, virtual = (
        Count(f"{result}__model", distinct=True, filter=Q((f"{result}__virtual", each)))
        for each in (False, True)
    )
    counts = measured.order_by().annotate(hardware=hardware, virtual=virtual)
    by_version = {each["build__version"]: each for each in counts}
    releases = [(version, by_version.get(version)) for version in versions()]
    return render(request, "regressions/alerts/releases.html", {"releases": releases})


@require_safe
def release_detail(request: HttpRequest, version: str) -> HttpResponse:
    if version not in versions():
        raise Http404
    by_kind = grouped(verdicts(version), lambda each: each.model.virtual)
    grids = [_grid(virtual, own) for virtual, own in by_kind.items()]
    context = {"version": version, "grids": grids}
    return exported(request, _table(version, grids)) or render(
        request, "regressions/alerts/release.html", context
    )


def _grid(virtual: bool, found: list[Verdict]) -> Grid:
    tunnels = sorted({each.case.tunnel for each in found}, key=lambda name: (name != BASELINE, name))
    cases = grouped(found, lambda each: (each.model, each.case.tunnel))
    models = dict.fromkeys(model for model, _ in cases)
    rows = [(model, [Cell(name, cases.get((model, name), [])) for name in tunnels]) for model in models]
    return Grid(virtual, tunnels, rows)


def _table(version: str, grids: list[Grid]) -> Table:
    rows = [
        {
            "model": str(model),
            "virtual": grid.virtual,
            "tunnel": cell.label,
            "outcome": cell.look["word"],
            "against": cell.against or None,
            "detail": " ".join(filter(None, [cell.detail, cell.share])),
        }
        for grid in grids
        for model, cells in grid.rows
        for cell in cells
    ]
    keys = ("model", "virtual", "tunnel", "outcome", "against", "detail")
    columns = [Column(key, key.capitalize()) for key in keys]
    return Table("release", columns, rows, f"OpenWrt {version}, against earlier releases.")
