"""One thing varies, the rest is held equal, and each figure is set against a baseline."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from django.db.models import Count, Q

from backend.bench.categories import series_newness
from backend.bench.plans import tunnel_label
from backend.bench.tunnels import BASELINE
from backend.inventory.models import HardwareModel
from backend.public.comparing.builds import build_labels
from backend.public.comparing.confounders import PART_OF, Confounder, confounders, unrecorded
from backend.public.comparing.figures import (
    LATENCY,
    METRICS,
    THROUGHPUT,
    Figure,
    Metric,
    Sample,
    credits_of,
    grouped,
    metrics_of,
    samples_of,
)
from backend.public.comparing.query import Question, Varying
from backend.public.comparing.setups import Setup, Workload, setup_labels
from backend.public.comparing.wording import Change, change_of
from backend.results.models import Result


@dataclass(frozen=True)
class Choice:
    """One parameter of the address, with what it could be."""

    name: str
    title: str
    options: Mapping[str, str]
    key: str

    @property
    def label(self) -> str:
        return self.options[self.key]

    @property
    def entries(self) -> list[tuple[str, str]]:
        """In a template, `options.items` would find a tunnel of that name first."""
        return list(self.options.items())


@dataclass
class Row:
    key: str
    label: str
    setup: Setup
    figure: Figure
    samples: Sequence[Sample]
    """Of this model, firmware and set-up, with any traffic."""
    is_baseline: bool = False
    change: Change | None = None

    @property
    def result(self) -> Result:
        return self.figure.results[0]


@dataclass
class Comparison:
    vary: Varying
    subject: str = ""
    """What is held equal without being a choice."""
    held: list[Choice] = field(default_factory=list)
    workload: Workload | None = None
    metric: Metric = THROUGHPUT
    measures: list[Choice] = field(default_factory=list)
    """The metric and the baseline."""
    candidates: list[Row] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """What was asked for and is not there. Something else was taken in its place."""

    @cached_property
    def confounders(self) -> list[Confounder]:
        return confounders([(row.label, row.figure) for row in self.rows], PART_OF[self.vary])

    @property
    def unrecorded(self) -> list[str]:
        return unrecorded([row.figure for row in self.rows]) if len(self.rows) > 1 else []

    @property
    def credits(self) -> list[str]:
        return credits_of(row.figure for row in self.rows)

    @cached_property
    def caveats(self) -> list[tuple[str, str]]:
        """Each with the rows that it is about."""
        labels: dict[str, list[str]] = {}
        for row in self.rows:
            for caveat in row.figure.caveats:
                labels.setdefault(caveat, []).append(row.label)
        return [(text, "" if len(own) == len(self.rows) else "; ".join(own)) for text, own in labels.items()]

    @property
    def baseline(self) -> Row | None:
        return next((row for row in self.rows if row.is_baseline), None)

    @property
    def description(self) -> str:
        return "; ".join(filter(None, [self.subject, *(choice.label for choice in self.held)]))

    @property
    def parameters(self) -> dict[str, str]:
        return {"vary": self.vary} | {
            each.name: each.key for each in [*self.held, *self.measures] if each.key
        }

    def choose(self, name: str, title: str, options: Mapping[str, str], wanted: str, default: str) -> Choice:
        if wanted and wanted not in options:
            self.problems.append(
                f"No result fits that choice of `{name}` together with the others. "
                f"The nearest is {options[default]}."
            )
        return Choice(name, title, options, wanted if wanted and wanted in options else default)


def compare(question: Question) -> Comparison:
    """In a fixed number of queries. Only one model's results are read, or one tunnel's."""
    comparison = Comparison(question.vary)
    narrow = _one_tunnel if question.vary == "model" else _one_model
    return compare_samples(question, narrow(comparison, question), comparison)


def compare_samples(question: Question, samples: list[Sample], comparison: Comparison) -> Comparison:
    """The samples are of one model, or of one tunnel where models vary."""
    samples = [each for each in samples if metrics_of([each])]
    if not samples:
        return comparison
    subject = _SUBJECTS[question.vary]
    if question.vary == "tunnel":
        samples = _hold_firmware(comparison, question, samples)
    else:
        samples = _hold_setup(comparison, question, samples)
    if question.vary == "model":
        samples = _hold_series(comparison, question, samples)
    equal = _hold_workload(comparison, question, samples)
    metrics = metrics_of(equal)
    titles: dict[str, str] = {each.name: each.title for each in metrics}
    chosen = comparison.choose("metric", "Figure", titles, question.metric or "", metrics[0].name)
    comparison.measures.append(chosen)
    comparison.metric = METRICS[chosen.key]
    equal = [each for each in equal if comparison.metric.vote(each.result)]
    everything, by_subject = grouped(samples, subject), grouped(equal, subject)
    for key, label in _labels(question.vary, equal).items():
        # Only where models vary can a row's results be of several series.
        series = max({each.result.firmware_series for each in by_subject[key]}, key=series_newness)
        own = [each for each in everything[key] if each.result.firmware_series == series]
        if figure := comparison.metric.figure(each for each in own if each.workload == comparison.workload):
            comparison.candidates.append(Row(key, label, own[0].setup, figure, own))
    _set_against_baseline(comparison, question)
    return comparison


_SUBJECTS: dict[Varying, Callable[[Sample], str]] = {
    "tunnel": lambda sample: sample.setup.key,
    "firmware": lambda sample: str(sample.result.firmware_id),
    "model": lambda sample: str(sample.result.model_id),
}


def model_label(model: HardwareModel) -> str:
    return f"{model} (virtual)" if model.virtual else str(model)


def _labels(vary: Varying, samples: list[Sample]) -> dict[str, str]:
    if vary == "tunnel":
        return {setup.key: label for setup, label in setup_labels(each.setup for each in samples).items()}
    if vary == "firmware":
        builds = build_labels(each.result.firmware for each in samples)
        return {str(build.pk): label for build, label in builds.items()}
    return _model_labels(sorted({each.result.model for each in samples}, key=str))


def _model_labels(models: Sequence[HardwareModel]) -> dict[str, str]:
    """PCs share a product name across processors."""
    by_label: dict[str, list[HardwareModel]] = {}
    for model in models:
        by_label.setdefault(model_label(model), []).append(model)
    return {
        str(model.pk): f"{label}, {model.soc or 'SoC unknown'}" if len(twins) > 1 else label
        for label, twins in by_label.items()
        for model in twins
    }


def _one_model(comparison: Comparison, question: Question) -> list[Sample]:
    variety = Count("tunnel" if question.vary == "tunnel" else "firmware", distinct=True)
    counts = dict(Result.objects.usable().order_by().values_list("model").annotate(variety))
    models = list(HardwareModel.objects.filter(pk__in=counts))
    if not models:
        return []
    best = max(models, key=lambda model: (counts[model.pk] > 1, not model.virtual, counts[model.pk]))
    choice = comparison.choose("model", "Model", _model_labels(models), question.model, str(best.pk))
    comparison.held.append(choice)
    return samples_of(Result.objects.filter(model=int(choice.key)))


def _one_tunnel(comparison: Comparison, question: Question) -> list[Sample]:
    models = Count("model", distinct=True)
    of_hardware = Count("model", distinct=True, filter=Q(virtual=False))
    counts = (
        Result.objects.usable().order_by("tunnel").values_list("tunnel").annotate(a=of_hardware, b=models)
    )
    scores = {name: (hardware, every, name != BASELINE) for name, hardware, every in counts}
    if not scores:
        return []
    wanted = question.tunnel if question.tunnel in scores else question.tunnel.rpartition("~")[0]
    name = wanted if wanted in scores else max(scores, key=lambda name: scores[name])
    # The other tunnels are offered by name. Their set-ups appear once one is chosen.
    comparison.held.append(
        Choice("tunnel", "Tunnel", {each: tunnel_label(each, {}) for each in scores}, name)
    )
    return samples_of(Result.objects.filter(tunnel=name))


def _variety(vary: Varying, samples: list[Sample]) -> tuple[Any, ...]:
    """Of samples with one workload. Higher where a comparison would tell more."""
    workload = samples[0].workload
    subjects = len({each.setup if vary == "tunnel" else _SUBJECTS[vary](each) for each in samples})
    kinds = len({each.setup.tunnel for each in samples}) if vary == "tunnel" else subjects
    is_real = workload.topology != "loopback"
    return not workload.virtual, subjects > 1, workload.traffic != "ping", is_real, kinds


def _best_variety(vary: Varying, samples: list[Sample], traffic: str) -> tuple[Any, ...]:
    groups = grouped(samples, lambda each: each.workload)
    return max((workload.key == traffic, *_variety(vary, each)) for workload, each in groups.items())


def _hold_firmware(comparison: Comparison, question: Question, samples: list[Sample]) -> list[Sample]:
    groups = grouped(samples, _SUBJECTS["firmware"])
    options = dict(reversed(_labels("firmware", samples).items()))
    # The newest that has tunnels to compare, however many more an older one has.
    best = max(options, key=lambda key: _best_variety("tunnel", groups[key], question.traffic)[:-1])
    comparison.held.append(comparison.choose("firmware", "Firmware", options, question.firmware, best))
    return groups[comparison.held[-1].key]


def _hold_setup(comparison: Comparison, question: Question, samples: list[Sample]) -> list[Sample]:
    groups = grouped(samples, lambda each: each.setup)
    labels = setup_labels(groups)
    named = [setup for setup in labels if setup.tunnel == question.tunnel]
    best = max(
        named or labels,
        key=lambda setup: (
            _best_variety(question.vary, groups[setup], question.traffic),
            setup.tunnel != BASELINE,
            -setup.changes,
        ),
    )
    options = {setup.key: label for setup, label in labels.items()}
    if question.vary == "model":
        options |= {
            name: title for name, title in comparison.held.pop().options.items() if name != best.tunnel
        }
    choice = comparison.choose("tunnel", "Tunnel", options, "" if named else question.tunnel, best.key)
    comparison.held.append(choice)
    return next(each for setup, each in groups.items() if setup.key == choice.key)


def _hold_series(comparison: Comparison, question: Question, samples: list[Sample]) -> list[Sample]:
    groups = grouped(samples, lambda each: each.result.firmware_series)
    options = {"": "Each model's newest firmware"} | {
        each: each for each in sorted(groups, key=series_newness, reverse=True)
    }
    comparison.held.append(comparison.choose("series", "Firmware series", options, question.series, ""))
    return groups.get(comparison.held[-1].key, samples)


def _hold_workload(comparison: Comparison, question: Question, samples: list[Sample]) -> list[Sample]:
    groups = grouped(samples, lambda each: each.workload)
    order = sorted(groups, key=lambda each: each.everyday_rank, reverse=True)
    best = max(order, key=lambda each: _variety(question.vary, groups[each]))
    options = {each.key: each.label for each in order}
    comparison.held.append(comparison.choose("traffic", "Traffic", options, question.traffic, best.key))
    comparison.workload = next(each for each in order if each.key == comparison.held[-1].key)
    return groups[comparison.workload]


def _set_against_baseline(comparison: Comparison, question: Question) -> None:
    rows = [row for row in comparison.candidates if row.key in question.only] or [*comparison.candidates]
    if set(question.only) - {row.key for row in comparison.candidates}:
        comparison.problems.append(
            "Some of the rows that `only` names have no result under these conditions."
        )
    named = [row.key for row in rows if question.vary == "tunnel" and row.setup.tunnel == question.baseline]
    plain = [row for row in rows if question.vary == "tunnel" and row.setup.tunnel == BASELINE]
    plain.sort(key=lambda row: row.setup.changes)
    if question.vary != "firmware":
        rows.sort(key=lambda row: row.figure.standing.median, reverse=comparison.metric is not LATENCY)
    options = {row.key: row.label for row in rows}
    wanted = named[0] if named else question.baseline
    choice = comparison.choose("baseline", "Baseline", options, wanted, (plain or rows)[0].key)
    baseline = next(row for row in rows if row.key == choice.key)
    baseline.is_baseline = True
    for row in rows:
        row.change = None if row.is_baseline else change_of(row.figure, baseline.figure)
    comparison.measures.append(choice)
    comparison.rows = rows
