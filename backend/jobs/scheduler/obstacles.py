"""What keeps work from starting, apart from other work. It reads no database or clock."""

from collections.abc import Collection
from datetime import UTC, datetime
from math import inf
from typing import NamedTuple

from django.conf import settings

from backend.bookings.holds import Hold
from backend.inventory.models import Device, Errand
from backend.inventory.needs import Needs
from backend.jobs.firmware.pins import RETURN
from backend.jobs.scheduler.fairness import Member
from backend.jobs.scheduler.state import SHORT_ERRAND_S, LabState, QueuedJob, places_in

CLEARING_S = 20
"""To undo a set-up and let go of the devices."""
STARTING_S = 20
UPLOAD_S = 300
LONG_ERRAND_S = 300
_REPAIRS = {
    Device.State.NEW.value: "Waiting for an operator to confirm {}. See its page.",
    Device.State.DIRTY.value: "Waiting for {} to be cleaned and checked. See its page.",
    Device.State.QUARANTINED.value: "Waiting for {}, which is quarantined. See its page.",
    Device.State.MAINTENANCE.value: "Waiting for {}, which is in maintenance. See its page.",
}


class Obstacle(NamedTuple):
    reason: str
    until: float = inf
    """Infinite if nobody can foresee its end."""


def for_job(lab: LabState, job: QueuedJob, needs: Needs, at: float) -> Obstacle | None:
    unused: Collection[Device] = ()
    if (topologies := lab.topologies.get(job.pk)) and (unconfirmed := needs.unconfirmed()):
        # A job runs without an unconfirmed device that its plan does not use.
        unused = unconfirmed.values() if places_in(topologies).isdisjoint(unconfirmed) else ()
    if obstacle := outage(lab, needs, unused=unused):
        return obstacle
    if job.image_id and needs.router.was_flashable:
        return booking(lab.holds, needs, at, 0) or Obstacle(
            f"Waiting for an operator to allow flashing {needs.router.name} again, since its address was edited."
        )
    # The shortest gap that is worth starting in. A job that has just stopped for a booking never fits.
    flash_s = UPLOAD_S + settings.FLASH_TIMEOUT_S if job.image_id else 0
    gap_s = STARTING_S + flash_s + min(job.left_s, settings.SHORTEST_TURN_S) + CLEARING_S
    return booking(lab.holds, needs, at, gap_s)


def for_errand(lab: LabState, errand: Errand, needs: Needs) -> Obstacle | None:
    length_s = LONG_ERRAND_S if errand.testbed_id or errand.disturbs_neighbours else SHORT_ERRAND_S
    if errand.kind == Errand.Kind.FLASH:
        length_s = UPLOAD_S + settings.FLASH_TIMEOUT_S
    return outage(lab, needs, errand) or booking(lab.holds, needs, lab.now, length_s, errand)


def quota(lab: LabState, member: Member, at: float) -> Obstacle | None:
    if (allowance := lab.allowances.get(member)) is None or (open_at := allowance.open_at()) <= at:
        return None
    if open_at == inf:
        return Obstacle("Waiting for an operator to raise its owner's quota, which is 0 hours.")
    when = datetime.fromtimestamp(open_at, UTC)
    return Obstacle(
        f"Waiting until {when.day} {when:%b, %H:%M} UTC, as its owner has used their quota of "
        f"{allowance.weekly_s // 3600} h in 7 days.",
        open_at,
    )


def booking(
    holds: list[Hold], needs: Needs, at: float, length_s: float, errand: Errand | None = None
) -> Obstacle | None:
    """Not even the holder's job gets in: it would publish figures of a router that is being changed by hand."""
    for hold in holds:
        is_in_the_way = hold.start < at + length_s and at < hold.end and not hold.keys.isdisjoint(needs.names)
        if is_in_the_way and not (errand and _admits(hold, errand)):
            name = next(name for key, name in needs.names.items() if key in hold.keys)
            starts_at, ends_at = hold.booking.starts_at, hold.booking.ends_at
            span = f"until {ends_at.day} {ends_at:%b, %H:%M} UTC"
            if hold.start > at:
                span = f"from {starts_at:%H:%M} {span}. Too little time is left before"
            return Obstacle(f"Waiting for {name}, which is booked {span}.", hold.end)
    return None


def outage(
    lab: LabState, needs: Needs, errand: Errand | None = None, unused: Collection[Device] = ()
) -> Obstacle | None:
    for device in needs.devices:
        if device.pk in lab.flashing and not (errand and errand.kind == Errand.Kind.SETTLE):
            return Obstacle(f"Waiting for {device.name} to come back from a flash.")
    for device in needs.devices:
        if device.pk in lab.absent:
            return Obstacle(lab.absent[device.pk])
    for device in needs.devices:
        if device.state in _REPAIRS and not (device in unused or (errand and _may_meet(lab, errand, device))):
            return Obstacle(_REPAIRS[device.state].format(device.name))
    site = lab.sites.get(needs.site)
    is_unserved = site and site.name != lab.own_site and not site.is_served
    # Before any worker has ever started, no site is worse off than another.
    if site and is_unserved and any(each.workers for each in lab.sites.values()):
        return Obstacle(f"Waiting for a worker at the site {site.name}. {site.problem}")
    return None


def _admits(hold: Hold, errand: Errand) -> bool:
    if errand.kind == Errand.Kind.BASELINE:
        return False  # later ones are judged by its figures
    if errand.kind in (Errand.Kind.SETTLE, Errand.Kind.POWER_ON):
        return True  # settling only watches
    if (user := errand.requested_by) is None:
        return False
    # A flash would cut off the holder, so not even an operator's gets in.
    return user.pk == hold.booking.owner_id or (user.is_operator and errand.kind != Errand.Kind.FLASH)


def _may_meet(lab: LabState, errand: Errand, device: Device) -> bool:
    if errand.request == RETURN and device.state == Device.State.DIRTY:
        return device.pk in lab.unfit
    # A quarantined namespace must not keep its host from being mended.
    is_guest = errand.device_id not in (None, device.pk)
    return (is_guest and device.state == Device.State.QUARANTINED) or errand.may_start_on(device.state)
