"""Gathers what is running, queued, booked and broken, in a fixed number of queries."""

import heapq
from collections import defaultdict
from datetime import timedelta

from django.utils import timezone

from backend.accounts.models import User
from backend.bookings.models import Booking
from backend.health.checks.problems import open_problems
from backend.inventory import workers
from backend.inventory.models import PLACES, Device, Errand, Testbed
from backend.jobs.forecast import forecast
from backend.jobs.models import Job
from backend.overview import schemas
from backend.overview.schemas import Subject

QUEUED_SHOWN = 10
BOOKED_AHEAD = timedelta(days=7)
_OUT_OF_ORDER = (Device.State.DIRTY, Device.State.QUARANTINED, Device.State.MAINTENANCE)


def snapshot() -> schemas.LabOut:
    in_service = Device.objects.exclude(state=Device.State.RETIRED)
    devices = {each.pk: each for each in in_service.with_status().select_related("model").defer("facts")}
    queued_count, queued = _queued()
    return schemas.LabOut(
        running=_running(),
        queued_count=queued_count,
        queued=queued,
        booked=_booked(),
        broken=_broken(devices),
        testbeds=_groups(devices),
        sites=list(map(_site, workers.sites())),
        upkeep_problem=workers.upkeep().problem or None,
    )


def _running() -> list[schemas.Running]:
    jobs = Job.objects.filter(state=Job.State.RUNNING).select_related("testbed", "owner")
    errands = Errand.objects.filter(state=Errand.State.RUNNING).defer("log")
    return [
        schemas.Running(
            subject=_job(job),
            activity=job.testbed.name,
            owner=_name(job.owner),
            trials_done=job.trials_done,
            trials_left=job.trials_left,
            expected_end_at=job.expected_end_at,
        )
        for job in jobs.order_by("id")
    ] + [
        schemas.Running(
            subject=_equipment(errand.subject),
            activity=errand.get_kind_display(),
            owner=_name(errand.requested_by),
        )
        for errand in errands.select_related("device", "testbed", "requested_by").order_by("id")
    ]


def _queued() -> tuple[int, list[schemas.Waiting]]:
    expected = forecast()

    def soonest(pk: int) -> tuple[float, int, int]:
        starts_at = expected[pk].starts_at
        return starts_at.timestamp() if starts_at else float("inf"), expected[pk].position, pk

    shown = heapq.nsmallest(QUEUED_SHOWN, expected, key=soonest)
    jobs = Job.objects.select_related("testbed", "owner", "wanted_model").filter(pk__in=shown)
    return len(expected), [
        schemas.Waiting(
            job=_job(job),
            wants=f"any {job.wanted_model}" if job.wanted_model and not job.started_at else job.testbed.name,
            owner=_name(job.owner),
            priority=job.priority,
            position=expected[job.pk].position,
            reason=expected[job.pk].reason,
            expected_start_at=expected[job.pk].starts_at,
        )
        for job in sorted(jobs, key=lambda job: soonest(job.pk))
    ]


def _booked() -> list[schemas.Booked]:
    now = timezone.now()
    bookings = Booking.objects.filter(closed_at=None, starts_at__lt=now + BOOKED_AHEAD)
    return [
        schemas.Booked(
            booking=Subject(kind="booking", id=booking.pk, name=booking.purpose),
            owner=_name(booking.owner),
            devices=[device.name for device in booking.devices.all()],
            starts_at=booking.starts_at,
            ends_at=booking.ends_at,
            has_begun=booking.starts_at <= now,
        )
        for booking in bookings.select_related("owner").prefetch_related("devices")
    ]


def _broken(devices: dict[int, Device]) -> list[schemas.Trouble]:
    reasons: dict[Device | Testbed, list[str]] = defaultdict(list)
    for device in devices.values():
        if device.state in _OUT_OF_ORDER:
            reasons[device] = [device.state_reason] if device.state_reason else []
    states = {each: each.state for each in reasons if isinstance(each, Device)}
    found: dict[Device | Testbed, str] = {}
    for problem in open_problems():
        if not any(problem.text in reason for reason in reasons[problem.subject]):
            reasons[problem.subject].append(problem.text)
        if found.get(problem.subject) != "failed":
            found[problem.subject] = problem.outcome
    return [
        schemas.Trouble(subject=_equipment(each), state=(found | states)[each], reasons=texts)
        for each, texts in reasons.items()
    ]


def _groups(devices: dict[int, Device]) -> list[schemas.Group]:
    def placed(device: Device, place: str | None) -> schemas.Placed:
        return schemas.Placed(device=_equipment(device), place=place, state=device.status)

    groups, spare = [], dict(devices)
    for testbed in Testbed.objects.all():
        places = {place: pk for place in PLACES if (pk := getattr(testbed, f"{place}_id"))}
        if devices.keys() >= set(places.values()):
            router = devices[testbed.router_id]
            members = [placed(devices[pk], place) for place, pk in places.items()]
            virtual = bool(router.model and router.model.virtual)
            groups.append(
                schemas.Group(testbed=_equipment(testbed), site=router.site, virtual=virtual, devices=members)
            )
            for pk in places.values():
                spare.pop(pk, None)
    for site in sorted({device.site for device in spare.values()}):
        members = [placed(device, None) for device in spare.values() if device.site == site]
        groups.append(schemas.Group(testbed=None, site=site, virtual=False, devices=members))
    return groups


def _site(site: workers.SiteStatus) -> schemas.SiteOut:
    return schemas.SiteOut(
        name=site.name,
        problem=site.problem or None,
        workers=[schemas.WorkerOut.model_validate(each, from_attributes=True) for each in site.workers],
    )


def _job(job: Job) -> Subject:
    return Subject(kind="job", id=job.pk, name=f"{job}: {job.plan['name']}")


def _equipment(each: Device | Testbed) -> Subject:
    return Subject(kind="device" if isinstance(each, Device) else "testbed", id=each.pk, name=each.name)


def _name(user: User | None) -> str | None:
    return user.username if user else None
