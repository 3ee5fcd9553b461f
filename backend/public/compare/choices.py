"""Chooses, step by step, what a comparison holds equal. Each step reads only what lies within the one before."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from backend.bench.grouping import grouped
from backend.bench.plans import tunnel_label
from backend.bench.results.categories import series_newness
from backend.bench.tunnels import BASELINE
from backend.common.queries import rows_of
from backend.public.compare.builds import build_labels, builds_by_id, oldest_first
from backend.public.compare.comparison import Candidate, Comparison
from backend.public.compare.figures import METRICS, Metric, metrics_for
from backend.public.compare.naming import model_labels
from backend.public.compare.query import Question
from backend.public.compare.setups import Setup, Workload, setup_labels
from backend.public.compare.stored import MEDIANS, setups_by_id, workloads_by_id
from backend.public.lookups import unconfirmed_models
from backend.public.models.comparing import (
    CaseCoverage,
    CaseFigures,
    CaseTrack,
    ModelCoverage,
    TunnelCoverage,
)

# Of set-ups or workloads in one choice.
MOST_CASES = 100
BEST_SUPPORTED = "Best-supported figure, on any firmware"


class Offer(NamedTuple):
    """How much there is to compare with one workload."""

    subjects: int
    kinds: int
    has_firm: bool = False


def tunnels_on(
    comparison: Comparison, question: Question, model_id: int, builds: Mapping[int, str]
) -> list[Candidate]:
    """`builds` are the model's, oldest first."""
    options = {"": BEST_SUPPORTED} if len(builds) > 1 else {}
    options |= {str(pk): label for pk, label in reversed(list(builds.items()))}
    choice = comparison.choose("firmware", "Firmware", options, question.firmware, next(iter(options)))
    comparison.held.append(choice.shortened())
    build_id = int(choice.key or 0)
    table = CaseFigures.objects.filter(firmware_id=build_id) if build_id else CaseTrack.objects.all()
    cases = rows_of(
        table.filter(model_id=model_id).values_list("workload_id", "setup_id", *MEDIANS, "is_firm")
    )
    setups = setups_by_id(row[1] for row in cases)
    by_workload = grouped(cases, lambda row: row[0])
    offers = {
        pk: Offer(len(rows), len({setups[row[1]].tunnel for row in rows}), any(row[-1] for row in rows))
        for pk, rows in by_workload.items()
    }
    workload_id = _hold_workload(comparison, question, offers, workloads_by_id(offers))
    medians = _hold_metric(comparison, question, [row[1:] for row in by_workload[workload_id]])
    ids = {setups[pk]: pk for pk in medians}
    firm = {row[1] for row in by_workload[workload_id] if row[-1]}
    return [
        Candidate(
            setup.key, label, medians[ids[setup]], setup, model_id, build_id, is_firm=ids[setup] in firm
        )
        for setup, label in setup_labels(ids).items()
    ]


def builds_on(comparison: Comparison, question: Question, model_id: int) -> list[Candidate]:
    counts = rows_of(
        CaseTrack.objects.filter(model_id=model_id).values_list("setup_id", "workload_id", "builds")
    )
    workloads = workloads_by_id(row[1] for row in counts)
    setup_id, setup = _hold_setup(comparison, question, counts, workloads)
    offers = {pk: Offer(count, count) for own, pk, count in counts if own == setup_id}
    workload_id = _hold_workload(comparison, question, offers, workloads)
    cases = CaseFigures.objects.filter(model_id=model_id, setup_id=setup_id, workload_id=workload_id)
    medians = _hold_metric(
        comparison, question, rows_of(cases.exclude(firmware_id=None).values_list("firmware_id", *MEDIANS))
    )
    labels = build_labels(oldest_first(builds_by_id(medians).values()))
    return [Candidate(str(pk), label, medians[pk], setup, model_id, pk) for pk, label in labels.items()]


def models_with(comparison: Comparison, question: Question) -> list[Candidate]:
    tunnels = rows_of(
        TunnelCoverage.objects.order_by("tunnel").values_list("tunnel", "hardware_count", "model_count")
    )
    comparison.unconfirmed = unconfirmed_models()
    doubtful = CaseTrack.objects.filter(model_id__in=comparison.unconfirmed)
    of_tunnels = ModelCoverage.objects.filter(model__in=comparison.unconfirmed).values_list(
        "tunnels", "virtual"
    )
    less = Counter((name, virtual) for names, virtual in of_tunnels for name in names)
    scores = {
        name: (hardware - less[name, False], every - less[name, False] - less[name, True], name != BASELINE)
        for name, hardware, every in tunnels
    }
    if not scores:
        return []
    wanted = question.tunnel if question.tunnel in scores else question.tunnel.rpartition("~")[0]
    name = wanted if wanted in scores else max(scores, key=lambda name: scores[name])
    of_tunnel = CaseCoverage.objects.filter(tunnel=name, firmware_series="")
    discounts = Counter(doubtful.values_list("setup_id", "workload_id"))
    counts = [
        (setup_id, pk, count - discounts[setup_id, pk])
        for setup_id, pk, count in rows_of(of_tunnel.values_list("setup_id", "workload_id", "model_count"))
    ]
    workloads = workloads_by_id(row[1] for row in counts)
    setup_id, setup = _hold_setup(
        comparison, question, counts, workloads, [each for each in scores if each != name]
    )
    series, offers = _hold_series(comparison, question, setup_id)
    if not series:
        offers = {pk: Offer(count, count) for own, pk, count in counts if own == setup_id}
    case = {"setup_id": setup_id, "workload_id": _hold_workload(comparison, question, offers, workloads)}
    table = (
        CaseFigures.objects.filter(spans_series=True, firmware_series=series)
        if series
        else CaseTrack.objects.all()
    )
    medians = _hold_metric(
        comparison, question, rows_of(table.filter(**case).values_list("model_id", *MEDIANS))
    )
    return [
        Candidate(str(pk), label, medians[pk], setup, pk, 0, series)
        for pk, label in model_labels(medians).items()
    ]


def everyday_first(workloads: Mapping[int, Workload]) -> dict[int, Workload]:
    return dict(sorted(workloads.items(), key=lambda pair: pair[1].everyday_rank, reverse=True))


def _variety(workload: Workload, subjects: int) -> tuple[bool, ...]:
    """Higher where a comparison would tell more."""
    return not workload.virtual, subjects > 1, workload.traffic != "ping", workload.topology != "loopback"


def _hold_setup(
    comparison: Comparison,
    question: Question,
    counts: Iterable[tuple[Any, ...]],
    workloads: Mapping[int, Workload],
    other_tunnels: Collection[str] = (),
) -> tuple[int, Setup]:
    """`counts` has a set-up, a workload, and how many builds or models have the two."""
    merits = {
        (pk, has_several): (each.key == question.traffic, *_variety(each, 1 + has_several))
        for pk, each in workloads.items()
        for has_several in (False, True)
    }
    best_of = {
        setup_id: max([(count > 0, merits[pk, count > 1], count) for _, pk, count in rows])
        for setup_id, rows in grouped(counts, lambda row: row[0]).items()
    }
    ids = {setup: pk for pk, setup in setups_by_id(best_of).items()}
    labels = setup_labels(ids)
    named = [setup for setup in labels if setup.tunnel == question.tunnel]
    best = max(named or labels, key=lambda each: (best_of[ids[each]], each.tunnel != BASELINE, -each.changes))
    by_key = {setup.key: setup for setup in labels}
    # The other tunnels are offered by name. Their set-ups appear once one is chosen.
    options = {key: labels[each] for key, each in by_key.items()} | {
        each: tunnel_label(each, {}) for each in other_tunnels
    }
    choice = comparison.choose("tunnel", "Tunnel", options, "" if named else question.tunnel, best.key)
    comparison.held.append(choice.shortened(MOST_CASES, list(other_tunnels)[:MOST_CASES]))
    return ids[by_key[choice.key]], by_key[choice.key]


def _hold_series(comparison: Comparison, question: Question, setup_id: int) -> tuple[str, dict[int, Offer]]:
    cases = CaseCoverage.objects.filter(setup_id=setup_id)
    counts = grouped(
        rows_of(cases.values_list("firmware_series", "workload_id", "model_count")), lambda row: row[0]
    )
    options = {"": BEST_SUPPORTED} | {
        each: each for each in sorted(filter(None, counts), key=series_newness, reverse=True)
    }
    choice = comparison.choose("firmware_series", "Firmware series", options, question.firmware_series, "")
    comparison.held.append(choice.shortened())
    return choice.key, {pk: Offer(count, count) for _, pk, count in counts[choice.key]}


def _hold_workload(
    comparison: Comparison, question: Question, offers: Mapping[int, Offer], workloads: Mapping[int, Workload]
) -> int:
    order = everyday_first({pk: workloads[pk] for pk in offers})

    def worth(pk: int) -> tuple[Any, ...]:
        offer, workload = offers[pk], order[pk]
        # Anyone can type many tunnels' figures, which must not push the lab's or reproduced ones off the page.
        is_firm = offer.has_firm and not workload.virtual and workload.traffic != "ping"
        return offer.subjects > 0, is_firm, _variety(workload, offer.subjects), offer.kinds

    best = max(order, key=worth)
    options = {each.key: each.label for each in order.values()}
    choice = comparison.choose("traffic", "Traffic", options, question.traffic, order[best].key)
    comparison.held.append(choice.shortened(MOST_CASES))
    chosen = next(pk for pk, each in order.items() if each.key == choice.key)
    comparison.workloads, comparison.workload = order, order[chosen]
    return chosen


def _hold_metric(comparison: Comparison, question: Question, rows: list[tuple[Any, ...]]) -> dict[int, float]:
    """Each row is an id with its medians. Returns those of the chosen metric."""
    columns = {metric: place for place, metric in enumerate(METRICS, 1)}
    order = metrics_for(comparison.workload) if comparison.workload else METRICS
    metrics: dict[str, Metric] = {each.name: each for each in order if _has_any(rows, columns[each])}
    titles = {name: each.title for name, each in metrics.items()}
    choice = comparison.choose("metric", "Figure", titles, question.metric or "", next(iter(metrics)))
    comparison.measures.append(choice)
    comparison.metric = metrics[choice.key]
    column = columns[comparison.metric]
    return {row[0]: row[column] for row in rows if row[column] is not None}


def _has_any(rows: list[tuple[Any, ...]], column: int) -> bool:
    return any(row[column] is not None for row in rows)
