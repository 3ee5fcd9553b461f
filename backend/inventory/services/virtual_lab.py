"""Whether the virtual lab's guests can be used. The row alone cannot say: it outlives a killed lab."""

import pglock
from django.db.models import Q
from django.utils import timezone

from backend.common.broker import nudge_worker
from backend.common.locks import Lock, exclusively
from backend.inventory.models import MAIN_SITE, PLACES, Device, VirtualLabStatus

State = VirtualLabStatus.State


def announce(state: State, message: str, percent: int) -> None:
    """For the lab's own process. What it says stands for as long as its database connection does."""
    # Under the queue's lock, so that no claim sees this process's proof of life beside an older READY.
    with exclusively(Lock.QUEUE):
        # Never released: PostgreSQL lets go when the process dies, however it dies.
        pglock.advisory(Lock.VIRTUAL_LAB, side_effect=pglock.Raise).acquire()
        VirtualLabStatus.objects.update_or_create(
            pk=1, defaults={"state": state, "message": message, "percent": percent}
        )
        if state == State.READY:
            nudge_worker(MAIN_SITE)


def unavailable_devices() -> dict[int, str]:
    """As `absent_devices`, after `note_if_stopped`. Needs the queue's lock."""
    note_if_stopped()
    return absent_devices()


def note_if_stopped() -> None:
    """Needs the queue's lock."""
    running = VirtualLabStatus.objects.exclude(state__in=[State.STOPPED, State.FAILED])
    proof_of_life = pglock.advisory(Lock.VIRTUAL_LAB, xact=True, shared=True, timeout=0)
    if running.exists() and proof_of_life.acquire():
        running.update(state=State.STOPPED, message="Stopped", percent=0, updated_at=timezone.now())


def guest_ids() -> list[int]:
    places = VirtualLabStatus.objects.values_list(*(f"testbed__{place}" for place in PLACES))
    return [pk for row in places for pk in row if pk]


def absent_devices() -> dict[int, str]:
    """The ids of the virtual devices, each with a reason, unless they were last known to be ready."""
    status = VirtualLabStatus.objects.exclude(state=State.READY).first()
    if status is None or status.testbed is None:
        return {}
    reason = {
        State.STOPPED.value: "is not running. Start tunnelbench without --no-lab, or Compose with --profile lab.",
        State.FAILED.value: "has failed. Operators see why on the home page.",
    }.get(status.state, f"is {status.state}.")
    # With the guests' namespaces that an operator has taken out of the testbed.
    hosts = Q(*(Q(**device.host) for device in status.testbed.places.values()), _connector=Q.OR)
    guests = Device.objects.filter(hosts).values_list("pk", flat=True)
    return dict.fromkeys(guests, f"Waiting for the virtual lab, which {reason}")
