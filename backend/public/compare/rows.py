"""Ranks the candidates by their medians, and reads the figures of just those that are shown."""

from collections.abc import Collection, Sequence

from backend.bench.grouping import grouped
from backend.bench.results.categories import series_newness
from backend.bench.tunnels import BASELINE
from backend.common.queries import rows_of
from backend.public.compare.builds import build_name, builds_by_id
from backend.public.compare.choices import builds_on, models_with, tunnels_on
from backend.public.compare.comparison import Candidate, Comparison, Row
from backend.public.compare.figures import LATENCY, METRICS, MOST_BESIDE, Figure
from backend.public.compare.naming import NO_MATCH, hold_model, labelled_builds, models_matching
from backend.public.compare.query import Question
from backend.public.compare.stored import StoredCase, stored_cases, term_id
from backend.public.compare.windows import FIRST_PAGE, Window
from backend.public.compare.wording import change_of
from backend.public.lookups import among
from backend.public.models.comparing import CaseFigures, CaseTrack, ModelCoverage


def compare(question: Question, window: Window = FIRST_PAGE) -> Comparison:
    """Call it within `consistent_read`."""
    comparison = Comparison(question.vary)
    if question.vary == "model":
        candidates = models_with(comparison, question)
    elif (model_id := hold_model(comparison, question)) is None:
        candidates = []
    elif question.vary == "firmware":
        candidates = builds_on(comparison, question, model_id)
    else:
        builds = labelled_builds(ModelCoverage.objects.get(pk=model_id))
        candidates = tunnels_on(comparison, question, model_id, builds)
    fill(comparison, question, candidates, window)
    return comparison


def fill(
    comparison: Comparison, question: Question, candidates: list[Candidate], window: Window = FIRST_PAGE
) -> None:
    if not candidates:
        comparison.workload = None
        return
    comparison.candidates, only = candidates, set(question.only)
    ranked = [each for each in candidates if each.key in only] if only else []
    if len(ranked) < len(only):
        comparison.problems.append(
            "Some of the rows that `only` names have no result under these conditions."
        )
    ranked = ranked or [*candidates]
    setups = ranked if question.vary == "tunnel" else []
    named = [each.key for each in setups if each.setup.tunnel == question.baseline]
    plain = sorted(
        (each for each in setups if each.setup.tunnel == BASELINE), key=lambda each: each.setup.changes
    )
    if question.vary != "firmware":
        ranked.sort(key=lambda each: each.median, reverse=comparison.metric is not LATENCY)
    if question.vary == "model":
        ranked.sort(key=lambda each: each.model_id in comparison.unconfirmed)
    options = {each.key: each.label for each in ranked}
    wanted = named[0] if named else question.baseline
    choice = comparison.choose("baseline", "Baseline", options, wanted, (plain or ranked)[0].key)
    comparison.ranked = (
        _found(comparison, ranked, question.q) if question.vary == "model" and question.q else ranked
    )
    comparison.window = window = window.onto(len(comparison.ranked))
    step = -1 if question.vary == "firmware" and window.is_page else 1
    keys = dict.fromkeys(each.key for each in window.cut(comparison.ranked[::step]))
    comparison.is_baseline_outside = choice.key not in keys
    comparison.measures.append(choice.shortened(keeping=keys))
    comparison.rows = read_rows(
        comparison, [each for each in ranked if each.key in keys or each.key == choice.key]
    )
    baseline = next(row for row in comparison.rows if row.key == choice.key)
    baseline.is_baseline = True
    for row in comparison.rows:
        row.change = None if row.is_baseline else change_of(row.figure, baseline.figure)


def _found(comparison: Comparison, ranked: list[Candidate], words: str) -> list[Candidate]:
    matching = set(models_matching(words).values_list("pk", flat=True))
    if not (found := [each for each in ranked if each.model_id in matching]):
        comparison.problems.append(NO_MATCH)
    return found or ranked


def read_rows(comparison: Comparison, candidates: Sequence[Candidate]) -> list[Row]:
    if not (candidates and comparison.workload):
        return []
    workload_id = term_id(comparison.workload)
    if is_any_firmware := not (candidates[0].firmware_id or candidates[0].firmware_series):
        candidates = _on_best_series(candidates, workload_id, METRICS.index(comparison.metric))
    cases = cases_of(candidates, [workload_id])
    rows = [
        Row(each, case.category, figure)
        for each in candidates
        for case in cases[each.key]
        if (figure := case.figure(comparison.metric))
    ]
    for row, figure in with_builds(comparison, [(row, row.figure) for row in rows]):
        row.figure = figure
    if is_any_firmware:
        _add_newer_figures(rows, workload_id)
    return rows


def _add_newer_figures(rows: list[Row], workload_id: int) -> None:
    by_key = {(row.of.model_id, term_id(row.setup)): row for row in rows}
    cases = CaseFigures.objects.filter(among(["model_id", "setup_id"], by_key), workload_id=workload_id)
    found = grouped(
        stored_cases(cases.filter(spans_series=True)), lambda each: (each.model_id, each.setup_id)
    )
    for key, row in by_key.items():
        newer = [
            (each.firmware_series, figure)
            for each in sorted(found[key], key=lambda each: series_newness(each.firmware_series))
            if series_newness(each.firmware_series) > series_newness(row.of.firmware_series)
            and (figure := each.figure(row.figure.metric))
        ]
        row.figure = row.figure.with_newer(newer[:MOST_BESIDE])


def _on_best_series(candidates: Sequence[Candidate], workload_id: int, metric_index: int) -> list[Candidate]:
    keys = {each: (each.model_id, term_id(each.setup)) for each in candidates}
    tracks = CaseTrack.objects.filter(among(["model_id", "setup_id"], keys.values()), workload_id=workload_id)
    series = {row[:2]: row[2] for row in rows_of(tracks.values_list("model_id", "setup_id", "best_series"))}
    return [each._replace(firmware_series=series[key][metric_index]) for each, key in keys.items()]


def cases_of(candidates: Sequence[Candidate], workload_ids: Collection[int]) -> dict[str, list[StoredCase]]:
    """By each candidate's key, what it has with any of these workloads."""
    cases, where = CaseFigures.objects.all(), "firmware_id"
    if not candidates[0].firmware_id:
        cases, where = cases.filter(spans_series=True), "firmware_series"
    keys = {(each.model_id, term_id(each.setup), getattr(each, where)): each.key for each in candidates}
    wanted = [(*key, pk) for key in keys for pk in workload_ids]
    found: dict[str, list[StoredCase]] = {each.key: [] for each in candidates}
    for case in stored_cases(cases.filter(among(["model_id", "setup_id", where, "workload_id"], wanted))):
        found[keys[case.model_id, case.setup_id, getattr(case, where)]].append(case)
    return found


def with_builds(comparison: Comparison, figures: list[tuple[Row, Figure]]) -> list[tuple[Row, Figure]]:
    """Where no build is named, the firmware can differ without being meant to."""
    if comparison.candidates[0].firmware_id:
        return figures
    names = comparison.build_names
    if unread := {pk for _, figure in figures for pk in figure.sources.build_ids} - names.keys():
        names |= {pk: build_name(each, in_full=True) for pk, each in builds_by_id(unread).items()}
    return [
        (row, figure.with_condition("Firmware", [names[pk] for pk in figure.sources.build_ids]))
        for row, figure in figures
    ]
