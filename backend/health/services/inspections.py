"""Acts on what an inspection of a device found."""

from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from backend.accounts import audit
from backend.bench.devices.inspection.devices import Expectation
from backend.bench.devices.inspection.diagnostics import Diagnostics
from backend.bench.devices.inspection.findings import HealthFinding
from backend.health.services import ports, problems
from backend.health.services.restarts import is_booked
from backend.inventory.errands import start_errand
from backend.inventory.models import Device, Errand, Testbed
from backend.inventory.services.devices import quarantine, tell_operators
from backend.inventory.states import IN_USE, Event, transition
from backend.jobs.firmware import pins

MARKED_DIRTY = "marked dirty"
RELAPSES_TOLD = 3
JUST_HEARD = timedelta(minutes=1)


def expectation(device: Device, owner: str) -> Expectation:
    is_router = device.testbeds_as_router.in_service().exists()
    return Expectation(ports.expected_ports(device), is_router=is_router, owner=owner)


def record(errand: Errand, device: Device, findings: list[HealthFinding], seen: Diagnostics | None) -> None:
    """In the transaction that ends the errand, so that no job gets in before what follows from it."""
    current = Device.objects.select_for_update(no_key=True).get(pk=device.pk)
    if not current.is_reached_as(device):
        return  # edited meanwhile, so this may be another machine's check
    problems.store_check(errand, findings)
    new = problems.update_problems(current, findings, is_complete=seen is not None)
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
                start_errand(Errand.Kind.INSPECT, device=peer)
        elif failure.quarantines:
            lasting.append(problems.describe(failure))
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
    audit.record(None, MARKED_DIRTY, device, " ".join(map(problems.describe, failures)))
    start_errand(Errand.Kind.CLEAN, device=device)
    # Recovery never hears of one that each clean finds fit again.
    if (
        audit.trail(device).filter(action=MARKED_DIRTY, at__date=timezone.localdate()).count()
        == RELAPSES_TOLD
    ):
        tell_operators(
            device,
            f"{device} keeps failing its checks",
            f"It has failed {RELAPSES_TOLD} times today, and was fit in between. This time:\n\n"
            f"{problems.describe_in_full(failures)}\n\nIts page has the history:",
        )


def _question_peers(device: Device, new_problems: set[str]) -> None:
    """A link that has just gone may be the first sign that its other end is dead."""
    for end in ports.ends_of(device):
        if end.key in new_problems and end.peer.state == Device.State.READY:
            start_errand(Errand.Kind.INSPECT, device=end.peer)


def _reopen_questions(device: Device) -> None:
    """The device is back. What its absence excused, and what it was quarantined for, is checked before any job."""
    for peer in {end.peer for end in ports.ends_of(device)}:
        if peer.state == Device.State.READY and peer.problems.filter(key__startswith="port ").exists():
            start_errand(Errand.Kind.INSPECT, device=peer)
    collapsed = Testbed.objects.with_device(device).in_service().filter(problems__outcome="failed")
    for testbed in collapsed.distinct():
        if all(each.state != Device.State.NEW for each in testbed.places.values()):
            start_errand(Errand.Kind.BASELINE, testbed=testbed)
