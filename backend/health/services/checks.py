"""Health checks: starts them when they are due or asked for, stores what they found, and acts on it."""

import hashlib
import json
import logging
from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, Model, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Greatest
from django.utils import timezone

from backend.accounts import audit
from backend.accounts.mail import alert_operators
from backend.accounts.models import User
from backend.bench.devices.inspection import Diagnostics, Expectation, HealthFinding, Rates, Usual, worst
from backend.bench.errors import UserError
from backend.bench.units import format_rate
from backend.common.locks import Lock, exclusively
from backend.health.models import Check, Problem
from backend.health.services import ports
from backend.health.services.restarts import is_booked
from backend.inventory.errands import start_errand
from backend.inventory.models import PLACES, Device, Errand, Testbed
from backend.inventory.services.devices import quarantine, tell_operators
from backend.inventory.services.virtual_lab import unavailable_devices
from backend.inventory.services.workers import sites
from backend.inventory.states import IN_USE, Event, transition
from backend.jobs.firmware import pins
from backend.jobs.models import Job, Lease

# For so many intervals, work on a device puts its inspection off. Then the inspection goes before the next job.
LONGEST_DELAY = 4

logger = logging.getLogger(__name__)

CHECKS_KEPT = 500
ERRANDS_KEPT = timedelta(days=7)
ROUTINE = (Errand.Kind.INSPECT, Errand.Kind.BASELINE, Errand.Kind.CLEAN)
MARKED_DIRTY = "marked dirty"
RELAPSES_TOLD = 3
JUST_HEARD = timedelta(minutes=1)


def start_due_checks() -> None:
    now = timezone.now()
    inspect_every = timedelta(seconds=settings.INSPECT_INTERVAL_S)
    devices = _due(Device.objects.filter(state=Device.State.READY), "device", now, inspect_every)
    testbeds = _due(Testbed.objects.all(), "testbed", now, timedelta(seconds=settings.BASELINE_INTERVAL_S))
    if not (devices or testbeds):
        return
    statuses = _statuses_within_reach()
    disturbed = _recently_or_still_working(now - inspect_every)
    for device, checked_at in devices.items():
        is_overdue = checked_at < now - LONGEST_DELAY * inspect_every
        if device in statuses and (is_overdue or (statuses[device] == "ready" and device not in disturbed)):
            _start_routine(Device.objects.filter(pk=device))
    for testbed, *places in Testbed.objects.filter(pk__in=testbeds).values_list("pk", *PLACES):
        if all(each in statuses for each in places if each):
            _start_routine(Testbed.objects.filter(pk=testbed))


def _due(rows: QuerySet[Model], field: str, now: datetime, interval: timedelta) -> dict[int, datetime]:
    """Their ids, each with when it was last checked, or else added."""
    if interval <= timedelta():
        return {}
    kind = Errand.Kind.INSPECT if field == "device" else Errand.Kind.BASELINE
    own = {field: OuterRef("pk")}
    errands = Errand.objects.filter(kind=kind, **own)
    # An errand that broke left no check, and must not be started again at once.
    checked_at = Greatest(
        "created_at",
        Subquery(Check.objects.filter(**own).values("checked_at")[:1]),
        Subquery(errands.values("ended_at")[:1]),
    )
    due = rows.annotate(checked_at=checked_at).filter(checked_at__lt=now - interval)
    return dict(due.exclude(Exists(errands.open())).values_list("pk", "checked_at"))


def _statuses_within_reach() -> dict[int, str]:
    """Of the devices that are the lab's to use, and that a worker can get to."""
    with exclusively(Lock.QUEUE):
        unavailable = unavailable_devices()
    served = [site.name for site in sites() if site.is_served]
    usable = Device.objects.with_status().filter(Q(status__in=["ready", "busy"]), site__in=served)
    return dict(usable.exclude(pk__in=unavailable).values_list("pk", "status"))  # type: ignore[misc]


def _recently_or_still_working(since: datetime) -> set[int]:
    """Devices for which a job has just vouched, or whose inspection would have to wait for a shared resource."""
    jobs = Job.objects.filter(state=Job.State.FINISHED, ended_at__gt=since)
    leased = Lease.objects.filter(released_at=None).exclude(resource=None)
    testbeds = Testbed.objects.filter(
        Q(pk__in=jobs.values("testbed")) | Q(resources__in=leased.values("resource"))
    )
    return {device for places in testbeds.values_list(*PLACES) for device in places if device}


def _start_routine(rows: QuerySet[Device] | QuerySet[Testbed]) -> None:
    for subject in rows:
        try:
            start_errand(_kind_for(subject), subject)
        except UserError as error:
            # Retired just now, or wired in a way that no job accepts either.
            logger.debug("%s is not checked: %s", subject, error)


def _kind_for(subject: Device | Testbed) -> str:
    return Errand.Kind.INSPECT if isinstance(subject, Device) else Errand.Kind.BASELINE


@transaction.atomic
def check_now(subject: Device | Testbed, user: User) -> Errand:
    errand = start_errand(_kind_for(subject), subject, user)
    # A routine one may be waiting for the end of maintenance, which an operator's does not.
    Errand.objects.filter(pk=errand.pk, requested_by=None).update(requested_by=user)
    audit.record(user, "asked for a health check", subject)
    return errand


def may_accept(subject: Device | Testbed) -> bool:
    return bool(ports.changed_ports(subject) if isinstance(subject, Device) else _low_baseline(subject))


@transaction.atomic
def accept(subject: Device | Testbed, user: User) -> None:
    """What was last seen becomes what is usual. A quarantine stays until it is released."""
    type(subject).objects.select_for_update(no_key=True).get(pk=subject.pk)
    detail = ports.accept_ports(subject) if isinstance(subject, Device) else _accept_baseline(subject)
    audit.record(user, "accepted a new normal", subject, detail)


def _store_check(errand: Errand, findings: list[HealthFinding], **fields: Any) -> Check:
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
    keys = [each.key for each in findings]
    examined = subject.problems.all() if is_complete else subject.problems.filter(key__in=keys)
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
        subject.problems.filter(key__in=[each.key for each in news]).update(is_told=True)
        text = f"{describe_in_full(news)}\n\nIt stays in use."
        alert_operators(f"{subject} has a health warning", text, f"{subject.get_absolute_url()}#health")
    return new


def describe(finding: HealthFinding) -> str:
    return f"{finding.subject}: {finding.text}"


def describe_in_full(findings: Collection[HealthFinding]) -> str:
    """For operators."""
    return "\n".join(f"{describe(each)}\n{each.detail}".strip() for each in findings)


def open_problems() -> QuerySet[Problem]:
    """Oldest first, in one query. Each has `device` or `testbed`, `subject`, `outcome`, `text` and `since`."""
    in_service = Q(testbed__in=Testbed.objects.in_service()) | (
        Q(testbed=None) & ~Q(device__state=Device.State.RETIRED)
    )
    return Problem.objects.filter(in_service).select_related("device", "testbed")


def expectation(device: Device, owner: str) -> Expectation:
    is_router = device.testbeds_as_router.in_service().exists()
    return Expectation(ports.expected_ports(device), is_router=is_router, owner=owner)


def record_inspection(
    errand: Errand, device: Device, findings: list[HealthFinding], seen: Diagnostics | None
) -> None:
    """In the transaction that ends the errand, so that no job gets in before what follows from it."""
    current = Device.objects.select_for_update(no_key=True).get(pk=device.pk)
    if not current.is_reached_as(device):
        return  # edited meanwhile, so this may be another machine's check
    _store_check(errand, findings)
    new = update_problems(current, findings, is_complete=seen is not None)
    if seen:
        ports.remember_ports(current, seen)
    failures = [each for each in findings if each.outcome == "failed"]
    if current.state not in IN_USE:
        return
    if not failures:
        _question_peers(current, new)
        if errand.kind == Errand.Kind.CLEAN:
            _reopen_questions(current)
    elif not is_booked(current):  # its holder may do as they like, and it is checked when they are done
        _take_out_of_use(current, failures)


def _take_out_of_use(device: Device, failures: list[HealthFinding]) -> None:
    """A peer that was shut down may keep its link up slowly. Until it has answered, the device is only dirty."""
    ends, lasting = ports.ends_of(device), []
    for failure in failures:
        peers = [end.peer for end in ends if end.key == failure.key and end.peer.state == Device.State.READY]
        if peers and not any(map(_was_just_heard, peers)):
            for peer in peers:
                start_errand(Errand.Kind.INSPECT, peer)
        elif failure.quarantines:
            lasting.append(describe(failure))
    # The image that it is about to leave may be the cause. If not, the check after its return quarantines it.
    if lasting and not (device.owes_return or pins.is_return_queued(device)):
        quarantine(device, "\n".join(lasting))
    elif transition(device, Event.MARK_DIRTY):
        _note_dirty(device, failures)


def _was_just_heard(peer: Device) -> bool:
    since = timezone.now() - JUST_HEARD
    at_work = Q(leases__released_at=None, leases__job__isnull=False)
    return (
        Device.objects.filter(Q(probed_at__gt=since) | at_work, pk=peer.pk).exists()
        or peer.checks.filter(checked_at__gt=since).exists()
    )


def _note_dirty(device: Device, failures: list[HealthFinding]) -> None:
    audit.record(None, MARKED_DIRTY, device, " ".join(map(describe, failures)))
    start_errand(Errand.Kind.CLEAN, device)
    # Recovery never hears of one that each clean finds fit again.
    if (
        audit.trail(device).filter(action=MARKED_DIRTY, at__date=timezone.localdate()).count()
        == RELAPSES_TOLD
    ):
        tell_operators(
            device,
            f"{device} keeps failing its checks",
            f"It has failed {RELAPSES_TOLD} times today, and was fit in between. This time:\n\n"
            f"{describe_in_full(failures)}\n\nIts page has the history:",
        )


def _question_peers(device: Device, new_problems: set[str]) -> None:
    """A link that has just gone may be the first sign that its other end is dead."""
    for end in ports.ends_of(device):
        if end.key in new_problems and end.peer.state == Device.State.READY:
            start_errand(Errand.Kind.INSPECT, end.peer)


def _reopen_questions(device: Device) -> None:
    """The device is back. What its absence excused, and what it was quarantined for, is checked before any job."""
    for peer in {end.peer for end in ports.ends_of(device)}:
        if peer.state == Device.State.READY and peer.problems.filter(key__startswith="port ").exists():
            start_errand(Errand.Kind.INSPECT, peer)
    collapsed = Testbed.objects.with_device(device).in_service().filter(problems__outcome="failed")
    for testbed in collapsed.distinct():
        if all(each.state != Device.State.NEW for each in testbed.places.values()):
            start_errand(Errand.Kind.BASELINE, testbed)


def conditions_of(testbed: Testbed) -> str:
    """Equal for baselines that can be compared. A server's update is one of the things that they watch."""
    router = Device.objects.get(pk=testbed.router_id)
    wiring = [
        [testbed.places[place].pk for place in PLACES if place in testbed.places],
        [list(map(str, cable)) for cable in testbed.to_bench().cables],
        [testbed.client_on_wifi, testbed.link_speed_bps, router.model_id, router.firmware_id],
    ]
    return hashlib.sha256(json.dumps(wiring).encode()).hexdigest()


def usual_of(testbed: Testbed) -> Usual:
    rows = testbed.checks.filter(conditions=conditions_of(testbed), is_usual=True)
    earlier = [
        {"upload": up, "download": down} for up, down in rows.values_list("upload_bps", "download_bps")
    ]
    router = Device.objects.get(pk=testbed.router_id).probed
    is_steady = bool(router and not router.virtual and not testbed.client_on_wifi)
    return Usual(earlier, is_steady)  # type: ignore[arg-type]


def record_baseline(errand: Errand, testbed: Testbed, findings: list[HealthFinding], rates: Rates) -> None:
    """With no rates, it could not be measured. In the transaction that ends the errand."""
    _store_check(
        errand,
        findings,
        upload_bps=rates.get("upload"),
        download_bps=rates.get("download"),
        conditions=conditions_of(testbed),
        is_usual=worst(findings) == "ok",
    )
    update_problems(testbed, findings, is_complete=bool(rates), is_confirmed=bool(rates))
    devices = Device.objects.filter(pk__in=[each.pk for each in testbed.places.values()])
    if lasting := [describe(each) for each in findings if each.quarantines]:
        # The router alone: that stops this testbed, and not the others that share its server.
        for router in devices.filter(pk=testbed.router_id, state__in=IN_USE):
            quarantine(router, "\n".join([f"The testbed {testbed} has slowed down.", *lasting]))
    if worst(findings) != "ok":
        for device in devices.filter(state=Device.State.READY):
            start_errand(Errand.Kind.INSPECT, device)


def _low_baseline(testbed: Testbed) -> Check | None:
    latest = testbed.checks.exclude(upload_bps=None).first()
    return latest if latest and not latest.is_usual else None


def _accept_baseline(testbed: Testbed) -> str:
    latest = _low_baseline(testbed)
    if latest is None:
        raise UserError(f"The baseline of {testbed} has not dropped, so there is nothing to accept.")
    testbed.checks.filter(conditions=latest.conditions).update(is_usual=False)
    testbed.checks.filter(pk=latest.pk).update(is_usual=True)
    testbed.problems.exclude(key="run").delete()
    return f"{format_rate(latest.upload_bps or 0)} up, {format_rate(latest.download_bps or 0)} down"
