"""Acts on what an inspection of a device found."""

from backend.accounts import audit
from backend.bench.inspection.devices import Expectation
from backend.bench.inspection.findings import HealthFinding
from backend.bench.inspection.sighting import Sighting
from backend.health.checks import history, ports
from backend.inventory import quarantine
from backend.inventory.errands import start_errand
from backend.inventory.models import Device, Errand, Testbed

IN_USE = (Device.State.READY, Device.State.DIRTY)


def expectation(device: Device, owner: str) -> Expectation:
    is_router = device.testbeds_as_router.in_service().exists()
    return Expectation(ports.expected_ports(device), is_router=is_router, owner=owner)


def record(errand: Errand, device: Device, findings: list[HealthFinding], seen: Sighting | None) -> None:
    """In the transaction that ends the errand, so that no job gets in before what follows from it."""
    current = Device.objects.select_for_update(no_key=True).get(pk=device.pk)
    if current.to_access() != device.to_access():
        return  # edited meanwhile, so this may be another machine's check
    history.store_check(errand, findings)
    new = history.update_problems(current, findings, is_complete=seen is not None)
    if seen:
        ports.remember_ports(current, seen)
    failures = [each for each in findings if each.outcome == "failed"]
    lasting = [history.describe(each) for each in failures if each.quarantines]
    if lasting and current.state in IN_USE:
        quarantine.impose(current, "\n".join(lasting))
    elif failures and current.state == Device.State.READY:
        current.state = Device.State.DIRTY
        current.save(update_fields=["state"])
        audit.record(None, "marked dirty", current, " ".join(map(history.describe, failures)))
        start_errand(Errand.Kind.CLEAN, device=current)
    elif not failures and current.state in IN_USE:
        _question_peers(current, new)
        if errand.kind == Errand.Kind.CLEAN:
            _reopen_questions(current)


def _question_peers(device: Device, new_problems: set[str]) -> None:
    """A link that has just gone may be the first sign that its other end is dead."""
    for end in ports.ends_of(device):
        if f"port {end.address}" in new_problems and end.peer.state == Device.State.READY:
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
