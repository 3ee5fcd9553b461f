"""How each release compares with the one before it."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from backend.bench.grouping import grouped
from backend.bench.openwrt.versions import is_release, order_key
from backend.bench.plans import Case
from backend.bench.results.reports import is_usable
from backend.inventory.models import HardwareModel
from backend.regressions.detection.readings import Reading, cases_in, leading_to, readings
from backend.regressions.metrics import WORKS
from backend.regressions.models import IS_PUBLIC_FINDING, Build, Finding, Run


class Outcome(StrEnum):
    """Where several apply, the first counts."""

    BROKEN = "broken"
    SLOWER = "slower"
    SUSPECTED = "suspected"
    FASTER = "faster"
    UNCHANGED = "unchanged"
    NOT_COMPARED = "not-compared"
    NOT_RUN = "not-run"

    @property
    def rank(self) -> int:
        return list(Outcome).index(self)


@dataclass(frozen=True)
class Verdict:
    model: HardwareModel
    case: Case
    outcome: Outcome
    finding: Finding | None = None
    """With its `regression`. For a release that is faster because it fixed one, that one's."""
    against: str = ""
    """The version that it was compared with."""


def versions() -> list[str]:
    """The releases and candidates that any subscription has found, newest first."""
    found = Build.objects.order_by().values_list("version", flat=True).distinct()
    return sorted(filter(is_release, found), key=order_key, reverse=True)


def verdicts(version: str) -> list[Verdict]:
    """One for each model and case. A release answers for what its own candidates brought."""
    if not is_release(version):
        return []
    builds = Build.objects.filter(version=version).select_related("subscription__testbed__router__model")
    subscriptions = {build.subscription for build in builds}
    up_to_it = [each for each in versions() if order_key(each) <= order_key(version)]
    runs = Run.objects.filter(build__subscription__in=subscriptions, build__version__in=up_to_it)
    measured = grouped(
        readings(runs, with_trials=False), lambda each: (each.build.subscription_id, each.case_key)
    )
    builds_named = (f"regression__{name}" for name in ("last_before", "first_after", "fixed_in"))
    findings = Finding.objects.filter(regression__subscription__in=subscriptions).exclude(is_confirmed=False)
    with_builds = findings.select_related(*builds_named).annotate(is_public=IS_PUBLIC_FINDING)
    hidden = {each.pk for each in with_builds if not each.is_public}
    of_releases = (each for each in with_builds if is_release(each.regression.first_after.version))
    found = grouped(of_releases, lambda each: (each.regression.subscription_id, each.case_key))

    every: dict[tuple[int, str], list[Verdict]] = {}
    for build in builds:
        subscription = build.subscription
        # The latest run stays.
        own = {each.case_key: each for case in measured.values() for each in case if each.build == build}
        model = next((each.result.model for each in own.values()), subscription.testbed.router.model)
        if not model:
            continue
        cases = cases_in(subscription.plan) | {key: each.case for key, each in own.items()}
        for key, case in cases.items():
            verdict, at = Verdict(model, case, Outcome.NOT_RUN), (subscription.pk, key)
            if key in own:
                verdict = Verdict(model, case, *_judge(own[key], measured[at], found.get(at, []), hidden))
            every.setdefault((model.pk, key), []).append(verdict)

    worst = [min(own, key=lambda each: each.outcome.rank) for own in every.values()]
    return sorted(worst, key=lambda each: (each.model.virtual, str(each.model), each.model.pk))


def _judge(
    latest: Reading, of_case: list[Reading], findings: Sequence[Finding], hidden: set[int]
) -> tuple[Outcome, Finding | None, str]:
    outcomes = [(outcome, each) for each in findings if (outcome := _outcome(each, latest))]
    if shown := [(outcome, each) for outcome, each in outcomes if each.pk not in hidden]:
        outcome, finding = min(shown, key=lambda each: each[0].rank)
        regression = finding.regression
        is_fix = outcome == Outcome.FASTER and not regression.is_improvement
        return outcome, finding, (regression.first_after if is_fix else regression.last_before).version
    if not is_usable(latest.result):
        return Outcome.NOT_RUN, None, ""
    # A change whose results were withdrawn cannot be shown, and cannot be denied either.
    if outcomes or not (earlier := _compared_with(latest.build, of_case)):
        return Outcome.NOT_COMPARED, None, ""
    return Outcome.UNCHANGED, None, earlier.version


def _compared_with(build: Build, of_case: list[Reading]) -> Build | None:
    """The last ancestor on which the case worked. Its own candidates count only where there is no other."""
    setups = {each.setup for each in of_case if each.build == build and each.run.is_judged}
    working = [each for each in of_case if is_usable(each.result)]
    *earlier, _ = leading_to(build, list(dict.fromkeys(each.build for each in working)))
    if not any(each.build in earlier and each.setup in setups for each in working):
        return None
    return ([each for each in earlier if not _is_part_of(each, build.version)] or earlier)[-1]


def _outcome(finding: Finding, latest: Reading) -> Outcome | None:
    regression, version = finding.regression, latest.build.version
    if regression.first_after.place > latest.place:
        return None
    came_with_it = _is_part_of(regression.first_after, version)
    if (fix := regression.fixed_in) and fix.place <= latest.place:
        is_news = finding.is_confirmed and _is_part_of(fix, version) and not came_with_it
        return Outcome.FASTER if is_news else None
    if regression.is_improvement:
        return Outcome.FASTER if came_with_it and finding.is_confirmed else None
    if finding.metric == WORKS and finding.is_confirmed:
        return None if is_usable(latest.result) else Outcome.BROKEN
    if not came_with_it:
        return None
    return Outcome.SLOWER if finding.is_confirmed else Outcome.SUSPECTED


def _is_part_of(build: Build, version: str) -> bool:
    return build.version == version or build.version.startswith(f"{version}-rc")
