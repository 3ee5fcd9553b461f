from typing import Any
from urllib.parse import urlencode

from django.db.models import Q
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from backend.bench.plans import tunnel_label
from backend.bench.tunnels import tunnels
from backend.bench.tunnels.contract import Tunnel
from backend.common.tables import Column, Table, exported
from backend.inventory.models import HardwareModel
from backend.public.compare import charts
from backend.public.compare.choices import models_by_tunnel
from backend.public.compare.comparison import Comparison
from backend.public.compare.query import EVERYTHING, Question, Window
from backend.public.compare.rows import compare
from backend.public.compare.setups import Fitness, fitness_with, variants_of
from backend.public.compare.tables import FITNESS_COLUMNS, comparison_table
from backend.public.models import ModelSummary
from backend.results.aggregates.refresh import consistent_read

MOST_OTHER_MODELS = 12
_COLUMNS = [*FITNESS_COLUMNS, Column("overhead_bytes", "Overhead", "{} B".format)]


@require_safe
def tunnel_list(request: HttpRequest) -> HttpResponse:
    counts = {name: count for name, (count,) in models_by_tunnel(Q(virtual=False)).items()}
    rows = []
    for name in dict.fromkeys([*tunnels(), *filter(None, counts)]):
        tunnel = tunnels().get(name)
        fitness = fitness_with(tunnel, tunnel.options()) if tunnel else Fitness(None)
        about = {"name": name, "title": tunnel_label(name, {}), "summary": tunnel.summary if tunnel else None}
        rows.append(about | vars(fitness) | {"fitness": fitness, "models": counts.get(name, 0)})
    columns = [Column("name"), Column("title", "Tunnel"), *_COLUMNS, Column("models", "Models measured")]
    table = Table("tunnels", columns, rows, "With each tunnel's default options. The overhead is calculated.")
    return exported(request, table) or render(request, "public/compare/tunnel_list.html", {"rows": rows})


@require_safe
def tunnel_detail(request: HttpRequest, name: str) -> HttpResponse:
    tunnel = tunnels().get(name)
    is_export = bool(request.GET.get("format"))
    window = EVERYTHING if is_export else Window.of_page(request.GET.get("page"))
    with consistent_read():
        summaries = ModelSummary.objects.filter(tunnels__contains=[name])
        measured = set() if "\0" in name else set(summaries.values_list("model", flat=True))
        if not (tunnel or measured):
            raise Http404
        comparison = compare(Question(vary="model", tunnel=name), window) if measured else Comparison("model")
        others = measured - {each.model_id for each in comparison.ranked}
        elsewhere = list(HardwareModel.objects.filter(pk__in=others)[:MOST_OTHER_MODELS])
    variants = [
        {"options": each, "fitness": fitness} | vars(fitness)
        for each, fitness in (variants_of(tunnel) if tunnel else [])
    ]
    fitness = Table("fitness", [Column("options", "Options"), *_COLUMNS], variants)
    if is_export and (response := exported(request, comparison_table(comparison, "models"), fitness)):
        return response
    context = {
        "name": name,
        "title": tunnel_label(name, {}),
        "tunnel": tunnel,
        "variants": variants,
        "comparison": comparison,
        "elsewhere": elsewhere,
        "more_elsewhere": len(others) - len(elsewhere),
        "bars": charts.bars(comparison),
        "compare_query": urlencode(comparison.parameters),
    }
    context |= _needs(tunnel) if tunnel else {}
    return render(request, "public/compare/tunnel.html", context)


def _needs(tunnel: Tunnel[Any]) -> dict[str, Any]:
    needs = tunnel.needs_on("router", tunnel.options())
    packages = sorted({need.openwrt for need in needs if need.openwrt})
    return {
        "packages": " ".join(packages),
        "unpackaged": [need.name for need in needs if not need.openwrt],
        "other_packages": sorted({need.openwrt for need in tunnel.other_needs if need.openwrt} - {*packages}),
        "options": [(name, each.description) for name, each in tunnel.options.model_fields.items()],
    }
