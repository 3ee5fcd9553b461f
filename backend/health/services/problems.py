"""Stores a check, keeps the open problems in step with it, and tells the operators."""

from collections.abc import Collection
from datetime import timedelta
from typing import Any

from django.db.models import Q, QuerySet
from django.utils import timezone

from backend.accounts.mail import alert_operators
from backend.bench.devices.inspection.findings import HealthFinding, worst
from backend.health.models import Check, Problem
from backend.inventory.models import Device, Errand, Testbed

CHECKS_KEPT = 500
ERRANDS_KEPT = timedelta(days=7)
ROUTINE = (Errand.Kind.INSPECT, Errand.Kind.BASELINE, Errand.Kind.CLEAN)


def store_check(errand: Errand, findings: list[HealthFinding], **fields: Any) -> Check:
    subject = errand.subject
    dumped = [each.model_dump(mode="json") for each in findings]
    check = subject.checks.create(kind=errand.kind, outcome=worst(findings), findings=dumped, **fields)
    subject.checks.filter(pk__in=subject.checks.all()[CHECKS_KEPT:].values("pk")).delete()
    subject.errands.filter(kind__in=ROUTINE, ended_at__lt=timezone.now() - ERRANDS_KEPT).delete()
    return check


def update_problems(
    subject: Device | Testbed, findings: list[HealthFinding], *, is_complete: bool, is_confirmed: bool = False
) -> set[str]:
    """Returns the keys of the new ones. A check that is not complete closes only what it looked at.

    Warnings are told once, when they are confirmed or seen again. A failure is told by its quarantine.
    """
    wrong = {each.key: each for each in findings if each.outcome != "ok"}
    examined = subject.problems.all() if is_complete else subject.problems.filter(key__in=_keys(findings))
    examined.exclude(key__in=wrong).delete()
    new, news = set(), []
    for key, finding in wrong.items():
        values = {"outcome": finding.outcome, "text": describe(finding)}
        problem, is_new = subject.problems.update_or_create(key=key, defaults=values)
        if is_new:
            new.add(key)
        is_news = finding.outcome == "warning" and not finding.is_excused and not problem.is_told
        if is_news and (is_confirmed or not is_new):
            news.append(finding)
    if news:
        subject.problems.filter(key__in=_keys(news)).update(is_told=True)
        text = f"{describe_in_full(news)}\n\nIt stays in use."
        alert_operators(f"{subject} has a health warning", text, f"{subject.get_absolute_url()}#health")
    return new


def describe(finding: HealthFinding) -> str:
    return f"{finding.subject}: {finding.text}"


def describe_in_full(findings: Collection[HealthFinding]) -> str:
    """For operators."""
    return "\n".join(f"{describe(each)}\n{each.detail}".strip() for each in findings)


def _keys(findings: list[HealthFinding]) -> list[str]:
    return [each.key for each in findings]


def open_problems() -> QuerySet[Problem]:
    """Oldest first, in one query. Each has `device` or `testbed`, `subject`, `outcome`, `text` and `since`."""
    in_service = Q(testbed__in=Testbed.objects.in_service()) | (
        Q(testbed=None) & ~Q(device__state=Device.State.RETIRED)
    )
    return Problem.objects.filter(in_service).select_related("device", "testbed")
