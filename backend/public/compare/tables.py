"""The pages' tables, for taking away."""

from collections.abc import Iterable, Sequence
from typing import Any

from backend.common.tables import Column, Table
from backend.public.compare.comparison import Comparison
from backend.public.compare.confounders import Confounder
from backend.public.compare.figures import THROUGHPUT, Figure, Metric, credits_of
from backend.public.compare.fitness import Fitness, fitness_of
from backend.public.compare.history import History
from backend.public.compare.jobs import Pair
from backend.public.compare.wording import Change

_CHANGE_KEYS = ("difference_percent", "difference_low_percent", "difference_high_percent", "difference_bound")
_CHANGE_COLUMNS = [*map(Column, _CHANGE_KEYS), Column("difference", "Difference")]
FITNESS_COLUMNS = [
    Column("security", "Security"),
    Column("crosses_nat", "Through NAT"),
    Column("carries_ipv6", "IPv6 inside"),
    Column("is_layer_2", "Layer 2"),
]


def note(about: str, credits: Sequence[str], others: Iterable[Confounder] = ()) -> str:
    """A table in a forum post must carry its warning along."""
    differing = ", ".join(each.name for each in others)
    parts = [about, differing and f"Also differs: {differing}", credits and f"Results: {'; '.join(credits)}"]
    return " ".join(f"{part}." for part in parts if part)


def figure_columns(metric: Metric) -> list[Column]:
    numbers = [f"{name}_{metric.unit}" for name in ("median", "low", "high")]
    rest = ["is_lower_bound", "measured_by_sender", "results", "submitters", "credits", "caveats", "beside"]
    return [Column("figure", metric.title), Column("interval", "Interval"), *map(Column, [*numbers, *rest])]


def figure_values(figure: Figure) -> dict[str, Any]:
    found, unit = figure.standing, figure.metric.unit
    return {
        "figure": figure.text + " (sender's)" * figure.is_senders,
        "interval": figure.interval or "none",
        f"median_{unit}": found.median,
        f"low_{unit}": found.low,
        f"high_{unit}": found.high,
        "is_lower_bound": found.is_lower_bound,
        "measured_by_sender": figure.is_senders,
        "results": found.results,
        "submitters": found.voters,
        "credits": credits_of([figure]),
        "caveats": figure.caveats,
        "beside": [text for _, text in figure.beside],
    }


def fitness_values(fitness: Fitness) -> dict[str, Any]:
    return {column.key: getattr(fitness, column.key) for column in FITNESS_COLUMNS}


def comparison_table(comparison: Comparison, name: str = "comparison") -> Table:
    fitness = FITNESS_COLUMNS if comparison.vary == "tunnel" else []
    columns = [Column("name", comparison.vary.capitalize()), Column("virtual")]
    if any(row.of.firmware_series for row in comparison.rows):
        columns.append(Column("firmware_series", "Firmware"))
    rows = [
        {"name": row.label, "virtual": comparison.workload and comparison.workload.virtual}
        | {"firmware_series": row.of.firmware_series}
        | figure_values(row.figure)
        | ({"difference": "baseline"} if row.is_baseline else _change_values(row.change))
        | fitness_values(fitness_of(row.setup))
        for row in comparison.rows
    ]
    return Table(
        name,
        [*columns, *figure_columns(comparison.metric), *_CHANGE_COLUMNS, *fitness],
        rows,
        note(comparison.description, comparison.credits, comparison.confounders),
    )


def history_table(history: History | None, model: str) -> Table:
    columns = [Column("tunnel", "Tunnel"), Column("firmware", "Firmware"), Column("compared_with")]
    columns += [*figure_columns(history.metric if history else THROUGHPUT), *_CHANGE_COLUMNS]
    rows = [
        {"tunnel": trend.label, "firmware": step.label, "compared_with": step.before}
        | {"also_differs": [str(each) for each in step.confounders]}
        | figure_values(step.figure)
        | _change_values(step.change)
        for trend in (history.trends if history else [])
        for step in trend.steps
    ]
    about = note(f"{model}; {history.workload.label}", history.credits) if history else ""
    return Table("firmware", [*columns, Column("also_differs", "Also differs")], rows, about)


def jobs_table(pairs: Sequence[Pair], names: Sequence[str], others: Sequence[Confounder]) -> Table:
    """Its rows are of several metrics, so each states its unit."""
    sides = dict(zip(("baseline", "job"), names, strict=True))
    columns = [Column("tunnel", "Tunnel"), Column("traffic", "Traffic"), Column("unit")]
    for side, name in sides.items():
        columns += [Column(side, name), *(Column(f"{side}_{each}") for each in ("median", "low", "high"))]
    rows, figures = [], []
    for pair in pairs:
        row = {"tunnel": pair.label, "traffic": pair.workload.label} | _change_values(pair.change)
        for side, figure in zip(sides, (pair.baseline, pair.figure), strict=True):
            if figure:
                figures.append(figure)
                row |= {side: figure_values(figure)["figure"], "unit": figure.metric.unit}
                row |= {
                    f"{side}_{each}": getattr(figure.standing, each) for each in ("median", "low", "high")
                }
        rows.append(row)
    return Table("jobs", [*columns, *_CHANGE_COLUMNS], rows, note("", credits_of(figures), others))


def _change_values(change: Change | None) -> dict[str, Any]:
    if not change:
        return {}
    numbers = dict(zip(_CHANGE_KEYS, change.difference, strict=True))
    return {**numbers, "difference": f"{change.text} ({change.uncertainty})"}
