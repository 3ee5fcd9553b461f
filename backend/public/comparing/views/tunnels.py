from typing import Any
from urllib.parse import urlencode

from django.db.models import Count, Q
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from backend.bench.plans import tunnel_label
from backend.bench.tunnels import tunnels
from backend.bench.tunnels.contract import Tunnel
from backend.config.tables import Column, Table, exported
from backend.inventory.models import HardwareModel
from backend.public.comparing import charts
from backend.public.comparing.comparison import Comparison, compare
from backend.public.comparing.fitness import Fitness, fitness_with, variants_of
from backend.public.comparing.query import Question
from backend.public.comparing.tables import FITNESS_COLUMNS, comparison_table, fitness_values
from backend.results.models import Result

_COLUMNS = [*FITNESS_COLUMNS, Column("overhead_bytes", "Overhead", "{} B".format)]


@require_safe
def tunnel_list(request: HttpRequest) -> HttpResponse:
    hardware = Count("model", distinct=True, filter=Q(virtual=False))
    counts = dict(Result.objects.usable().order_by("tunnel").values_list("tunnel").annotate(count=hardware))
    rows = []
    for name in dict.fromkeys([*tunnels(), *filter(None, counts)]):
        tunnel = tunnels().get(name)
        fitness = fitness_with(tunnel, tunnel.options()) if tunnel else Fitness(None)
        about = {"name": name, "title": tunnel_label(name, {}), "summary": tunnel.summary if tunnel else None}
        rows.append(about | _values(fitness) | {"models": counts.get(name, 0)})
    columns = [Column("name"), Column("title", "Tunnel"), *_COLUMNS, Column("models", "Models measured")]
    table = Table("tunnels", columns, rows, "With each tunnel's default options. The overhead is calculated.")
    return exported(request, table) or render(request, "public/comparing/tunnel_list.html", {"rows": rows})


@require_safe
def tunnel_detail(request: HttpRequest, name: str) -> HttpResponse:
    tunnel = tunnels().get(name)
    has_results = "\0" not in name and Result.objects.usable().filter(tunnel=name).exists()
    if not (tunnel or has_results):
        raise Http404
    comparison = compare(Question(vary="model", tunnel=name)) if has_results else Comparison("model")
    variants = [
        {"options": each} | _values(fitness) for each, fitness in (variants_of(tunnel) if tunnel else [])
    ]
    tables = (
        comparison_table(comparison, "models"),
        Table("fitness", [Column("options", "Options"), *_COLUMNS], variants),
    )
    context = {
        "name": name,
        "title": tunnel_label(name, {}),
        "tunnel": tunnel,
        "variants": variants,
        "comparison": comparison,
        "elsewhere": _other_models(name, comparison) if has_results else [],
        "bars": charts.bars(comparison),
        "compare_query": urlencode(comparison.parameters),
    }
    context |= _needs(tunnel) if tunnel else {}
    return exported(request, *tables) or render(request, "public/comparing/tunnel.html", context)


def _other_models(name: str, comparison: Comparison) -> list[HardwareModel]:
    measured = HardwareModel.objects.filter(
        pk__in=Result.objects.usable().filter(tunnel=name).values("model")
    )
    return list(measured.exclude(pk__in=[row.result.model_id for row in comparison.rows]))


def _values(fitness: Fitness) -> dict[str, Any]:
    return fitness_values(fitness) | {"overhead_bytes": fitness.overhead_bytes, "fitness": fitness}


def _needs(tunnel: Tunnel[Any]) -> dict[str, Any]:
    needs = tunnel.needs_on("router", tunnel.options())
    packages = sorted({need.openwrt for need in needs if need.openwrt})
    return {
        "packages": " ".join(packages),
        "unpackaged": [need.name for need in needs if not need.openwrt],
        "other_packages": sorted({need.openwrt for need in tunnel.other_needs if need.openwrt} - {*packages}),
        "options": [(name, each.description) for name, each in tunnel.options.model_fields.items()],
    }
