"""The effects of a job's factorial design: one analysis for each kind of traffic and each figure."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from backend.bench.analysis.effects import Analysis, Factor, Observation, analyse
from backend.bench.errors import UserError
from backend.bench.grouping import grouped
from backend.bench.plans import Case, Plan, Traffic
from backend.bench.results.metrics import METRICS, RTT, Metric, is_lower_bound
from backend.bench.results.overheads import CaseResult
from backend.bench.results.reports import is_usable
from backend.bench.units import format_setting
from backend.common.tables import Column, Table
from backend.jobs.models import Job
from backend.results.models import Trial


@dataclass(frozen=True)
class Section:
    """For parts/effects.html. The analysis is in `unit`."""

    title: str
    unit: str
    analysis: Analysis | None
    note: str = ""


def job_effects(job: Job, plan: Plan, rows: list[CaseResult]) -> list[Section]:
    if plan.design is None:
        return []
    trials: dict[int, list[dict[str, Any]]] = {}
    stored = Trial.objects.filter(result__job_result__job=job, figures__status="ok")
    for number, figures in stored.values_list("result__job_result__case_number", "figures"):
        trials.setdefault(number, []).append(figures)
    return [
        _section(title, metric, names, block, trials)
        for title, names, block in _blocks(plan.design.factors, rows)
        for metric in _metrics(block[0].case.traffic)
    ]


def effects_table(sections: list[Section]) -> Table:
    columns = [
        Column("response", "Response"),
        Column("factors", "Factors", " \u00d7 ".join),
        Column("letters"),
        Column("effect", "Effect", "{:+.3g}".format),
        Column("unit", "Unit"),
        Column("low"),
        Column("high"),
        Column("percent", "Variation", "{:.2f}%".format),
        Column("aliases", "Aliases"),
        Column("levels"),
    ]
    rows: list[dict[str, Any]] = []
    for section in sections:
        if analysis := section.analysis:
            about = {"response": section.title, "unit": section.unit}
            levels = {each.name: f"{each.name} from {each.low} to {each.high}" for each in analysis.factors}
            rows += [
                about | vars(each) | {"levels": [levels[name] for name in each.factors]}
                for each in analysis.effects
            ]
            if analysis.error_percent is not None:
                rows.append(about | {"factors": ["error"], "percent": analysis.error_percent})
    return Table("effects", columns, rows, "An effect is half of the change between a factor's two levels.")


def _metrics(traffic: Traffic) -> list[Metric]:
    """One that is proportional to another has the same effects. The round trip under load comes last."""
    own = (each for each in METRICS.values() if each.charted_for(traffic))
    return sorted(
        {METRICS[each.proportional_to or each.field]: None for each in own}, key=lambda each: each is RTT
    )


def _blocks(factors: list[str], rows: list[CaseResult]) -> Iterator[tuple[str, list[str], list[CaseResult]]]:
    """The sets of cases that each run through the design once, as one does for each direction."""
    by_kind = grouped(rows, lambda row: (row.case.traffic.kind, row.case.traffic.simultaneous))
    for (kind, simultaneous), own in by_kind.items():
        # A ping has no payload, and the baseline no cipher.
        names = max(([name for name in factors if name in row.case.factors] for row in own), key=len)
        own = [row for row in own if row.case.factors.keys() >= set(names)]
        apart = _varied_apart_from(names, [row.case for row in own])
        varied_by_tunnel = {
            tunnel: _varied([row.case for row in own if row.case.tunnel == tunnel])
            for tunnel in {row.case.tunnel for row in own}
        }
        blocks: dict[str, list[CaseResult]] = {}
        for row in own if names else []:
            point = row.case.factors
            # The tunnel's name stands for those of its options that never vary.
            fixed = row.case.options.keys() - varied_by_tunnel[row.case.tunnel]
            words = [
                f"{name} {format_setting(point[name])}" for name in apart if name in point.keys() - fixed
            ]
            title = ", ".join(
                ["ping" if kind == "ping" else kind.upper(), *["both ways at once"] * simultaneous, *words]
            )
            blocks.setdefault(title, []).append(row)
        yield from ((title, names, block) for title, block in blocks.items())


def _varied_apart_from(names: list[str], cases: list[Case]) -> list[str]:
    by_levels = grouped(cases, lambda case: tuple(case.factors[name] for name in names))
    return sorted({name for same in by_levels.values() for name in _varied(same)})


def _varied(cases: list[Case]) -> set[str]:
    points = [case.factors for case in cases]
    return {name for name in set().union(*points) if len({point.get(name) for point in points}) > 1}


def _section(
    title: str,
    metric: Metric,
    names: list[str],
    rows: list[CaseResult],
    trials: Mapping[int, list[dict[str, Any]]],
) -> Section:
    title = f"{metric.label}: {title}"
    unit = metric.unit.symbol.replace("%", "percentage points")
    observations, missing = [], 0
    for row in rows:
        own = trials.get(row.case.number, []) if row.result and is_usable(row.result) else []
        values = [each[metric.field] / metric.unit.size for each in own if each.get(metric.field) is not None]
        missing += not values
        observations += [
            Observation(tuple(format_setting(row.case.factors[name]) for name in names), each)
            for each in values
        ]
    if missing:
        return Section(
            title, unit, None, f"Needs a figure from every case, and lacks {missing} of {len(rows)}."
        )
    levels = [list(dict.fromkeys(each.levels[index] for each in observations)) for index in range(len(names))]
    try:
        factors = [Factor(name, own[0], own[-1]) for name, own in zip(names, levels, strict=True)]
        analysis = analyse(factors, observations, unordered=names)
    except UserError as error:
        return Section(title, unit, None, str(error))
    notes = []
    if along := sorted(_varied([row.case for row in rows]) - set(names)):
        notes.append(
            f"These changed along with the factors, and are part of their effects: {', '.join(along)}."
        )
    if metric.is_capacity and any(row.result and is_lower_bound(row.result.bottleneck) for row in rows):
        notes.append("The link or a test host limited some cases, which distorts the effects.")
    return Section(title, unit, analysis, " ".join(notes))
