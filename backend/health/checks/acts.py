"""What an operator can do about health."""

from django.db import transaction
from django.db.models import F

from backend.accounts import audit
from backend.accounts.models import User
from backend.bench.errors import UserError
from backend.bench.units import format_rate
from backend.health.checks import ports
from backend.health.models.checks import Check, Port
from backend.inventory.errands import start_errand
from backend.inventory.models import Device, Errand, Testbed


@transaction.atomic
def check_now(subject: Device | Testbed, user: User) -> Errand:
    if isinstance(subject, Device):
        errand = start_errand(Errand.Kind.INSPECT, device=subject, user=user)
    else:
        errand = start_errand(Errand.Kind.BASELINE, testbed=subject, user=user)
    # A routine one may be waiting for the end of maintenance, which an operator's does not.
    Errand.objects.filter(pk=errand.pk, requested_by=None).update(requested_by=user)
    audit.record(user, "asked for a health check", subject)
    return errand


def may_accept(subject: Device | Testbed) -> bool:
    return bool(_changed_ports(subject) if isinstance(subject, Device) else _low_baseline(subject))


@transaction.atomic
def accept(subject: Device | Testbed, user: User) -> None:
    """What was last seen becomes what is usual. A quarantine stays until it is released."""
    type(subject).objects.select_for_update(no_key=True).get(pk=subject.pk)
    detail = _accept_ports(subject) if isinstance(subject, Device) else _accept_baseline(subject)
    audit.record(user, "accepted a new normal", subject, detail)


def _changed_ports(device: Device) -> list[Port]:
    wrong = set(device.problems.values_list("key", flat=True))
    return [
        port
        for port in device.ports.exclude(speed_bps=None)
        if f"port {port.address}" in wrong
        and (port.speed_bps != port.usual_speed_bps or port.duplex not in ("", port.usual_duplex))
    ]


def _accept_ports(device: Device) -> str:
    changed = {port.address: port for port in _changed_ports(device)}
    if not changed:
        raise UserError(
            f"No port of {device} has changed its speed or duplex, so there is nothing to accept."
        )
    for end in ports.ends_of(device):
        port, stated_bps = changed.get(end.address), end.testbed.link_speed_bps
        if port and port.speed_bps and stated_bps and port.speed_bps < stated_bps:
            raise UserError(
                f"The testbed {end.testbed} states {format_rate(stated_bps)}. Correct its link speed first."
            )
        if port:
            # Or the cable's other end would be quarantined next. Behind a switch, its next check raises this again.
            far = end.peer.ports.filter(address=end.peer_address)
            far.update(usual_speed_bps=port.speed_bps, usual_duplex=port.duplex)
    device.ports.filter(address__in=changed).update(usual_speed_bps=F("speed_bps"), usual_duplex=F("duplex"))
    device.problems.filter(key__in=[f"port {address}" for address in changed]).delete()
    return ", ".join(f"{format_rate(port.speed_bps or 0)} {port.duplex}".strip() for port in changed.values())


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
