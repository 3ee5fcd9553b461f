"""Decides which waiting work may start, and why the rest may not.

Errands come before jobs, being short, and each kind goes oldest first. Work that waits only for other work
keeps its devices and resources from all that comes after it, so it cannot be starved. Work that waits for
a repair keeps nothing, so a dead router does not hold up the testbeds that share its server.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from django.db.models import Q
from django.db.models.functions import Now

from backend.inventory.models import PLACES, Device, Errand, Resource, Testbed
from backend.inventory.virtual_lab import unavailable_devices
from backend.jobs.models import Job, Lease

Work = Job | Errand
Equipment = Device | Resource

_PLACES = [f"testbed__{place}" for place in PLACES]


@dataclass(frozen=True)
class Waiting:
    work: Work
    needs: list[Equipment]
    reason: str | None
    """None if it may start now."""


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
    surveyed = []
    for work in _candidates():
        needs = _needs(work)
        reason = next(_repairs_awaited(work, needs, unavailable), None)
        if reason is None:
            reason = next(
                (f"Waiting for {each}, which is {taken[each]}." for each in needs if each in taken), None
            )
            for each in needs:
                taken.setdefault(each, f"promised to {_describe(work)}")
        surveyed.append(Waiting(work, needs, reason))
    return surveyed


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
    if isinstance(work, Errand) and work.kind == Errand.Kind.INSTALL:
        testbeds = Testbed.objects.with_device(subject)
        return [subject, *Resource.objects.filter(testbeds__in=testbeds).distinct()]
    return [subject]


def _repairs_awaited(work: Work, needs: list[Equipment], unavailable: dict[int, str]) -> Iterator[str]:
    devices = [each for each in needs if isinstance(each, Device)]
    yield from (unavailable[device.pk] for device in devices if device.pk in unavailable)
    # The other errands are how an operator finds out why a device cannot be cleaned.
    if isinstance(work, Job) or work.kind == Errand.Kind.INSTALL:
        for device in devices:
            if device.state == Device.State.DIRTY:
                yield f"Waiting for {device} to be cleaned after an interrupted run. See its page."


def _describe(work: Work | None) -> str:
    if isinstance(work, Errand):
        return f"an errand ({work.get_kind_display().lower()})"
    return str(work).lower()
