"""Decides which waiting work may start, and why the rest may not.

Errands come before jobs, being short, and each kind goes oldest first. Work that waits only for other work
keeps its devices and resources from all that comes after it, so it cannot be starved. Work that waits for
a repair keeps nothing, so a dead router does not hold up the testbeds that share its server.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from django.db.models import Q
from django.db.models.functions import Now

from backend.inventory.models import PLACES, Device, Errand, Resource, Testbed
from backend.inventory.virtual_lab import unavailable_devices
from backend.jobs.models import Flash, Job, Lease

Work = Job | Errand
Equipment = Device | Resource

_PLACES = [f"testbed__{place}" for place in PLACES]
_REPAIRS = {
    Device.State.DIRTY.value: "Waiting for {} to be cleaned after an interrupted run. See its page.",
    Device.State.QUARANTINED.value: "Waiting for {}, which is quarantined. See its page.",
    Device.State.MAINTENANCE.value: "Waiting for {}, which is in maintenance. See its page.",
}


@dataclass(frozen=True)
class Waiting:
    work: Work
    needs: list[Equipment]
    reason: str | None
    """None if it may start now."""
    awaits_repair: bool


def survey() -> list[Waiting]:
    """The errands that are due and each testbed's oldest job, in order. Needs the queue's lock."""
    # Leases are read before devices, because a holder marks a device dirty as it lets go of it.
    taken = {
        lease.device or lease.resource: f"in use by {_describe(lease.job or lease.errand)}"
        for lease in Lease.objects.filter(released_at=None).select_related(
            "device", "resource", "job", "errand"
        )
    }
    unavailable = unavailable_devices()
    flashing = set(Flash.objects.filter(state=Flash.State.WRITING).values_list("device", flat=True))
    surveyed = []
    for work in _candidates():
        needs = _needs(work)
        repairs = chain(_flashes_awaited(work, needs, flashing), _repairs_awaited(work, needs, unavailable))
        reason = next(repairs, None)
        awaits_repair = reason is not None
        if not awaits_repair:
            reason = next(
                (f"Waiting for {each}, which is {taken[each]}." for each in needs if each in taken), None
            ) or _return_awaited(work)
            for each in needs:
                taken.setdefault(each, f"promised to {_describe(work)}")
        surveyed.append(Waiting(work, needs, reason, awaits_repair))
    return surveyed


def site_of(work: Work) -> str:
    return (work.testbed if isinstance(work, Job) else work.subject).site


def explain(work: Work, reason: str) -> None:
    if work.message != reason:
        type(work).objects.filter(pk=work.pk, state=work.State.QUEUED).update(message=reason)


def _candidates() -> list[Work]:
    errands = (
        Errand.objects.filter(Q(not_before=None) | Q(not_before__lte=Now()), state=Errand.State.QUEUED)
        .select_related("device", *_PLACES)
        .order_by("id")
    )
    jobs = (
        Job.objects.filter(state=Job.State.QUEUED)
        .select_related(*_PLACES)
        .prefetch_related("testbed__resources")
        .order_by("testbed_id", "id")
        .distinct("testbed_id")
    )
    return [*errands, *sorted(jobs, key=lambda job: job.pk)]


def _needs(work: Work) -> list[Equipment]:
    subject = work.testbed if isinstance(work, Job) else work.subject
    if isinstance(subject, Testbed):
        return [*subject.places.values(), *subject.resources.all()]
    if isinstance(work, Errand) and work.disturbs_neighbours:
        testbeds = Testbed.objects.with_device(subject)
        return [subject, *Resource.objects.filter(testbeds__in=testbeds).distinct()]
    return [subject]


def _repairs_awaited(work: Work, needs: list[Equipment], unavailable: dict[int, str]) -> Iterator[str]:
    devices = [each for each in needs if isinstance(each, Device)]
    yield from (unavailable[device.pk] for device in devices if device.pk in unavailable)
    for device in devices:
        if device.state in _REPAIRS and not (isinstance(work, Errand) and work.may_start_on(device.state)):
            yield _REPAIRS[device.state].format(device)


def _flashes_awaited(work: Work, needs: list[Equipment], flashing: set[int]) -> Iterator[str]:
    if isinstance(work, Job) or work.kind != Errand.Kind.SETTLE:
        for each in needs:
            if isinstance(each, Device) and each.pk in flashing:
                yield f"Waiting for {each} to come back from a flash."


def _return_awaited(work: Work) -> str | None:
    if isinstance(work, Job) and not work.image_id:
        router = work.testbed.router
        if router.owes_return and router.state == Device.State.READY:
            return f"Waiting for {router} to return to its pinned firmware."
    return None


def _describe(work: Work | None) -> str:
    if isinstance(work, Errand):
        return f"an errand ({work.get_kind_display().lower()})"
    return str(work).lower()
