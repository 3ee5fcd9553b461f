"""The lab at one moment, as its page and its API route both show it. It takes a fixed number of queries."""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Literal

from django.db.models import OuterRef, Subquery
from django.utils import timezone
from pydantic import BaseModel, Field

from backend.accounts.mail import mail_problems
from backend.accounts.models import User
from backend.bench.errors import UserError, refusal_of
from backend.bookings.models import Booking
from backend.common.api import filled
from backend.health.services.checks import open_problems
from backend.inventory.models import PLACES, Device, Errand, Testbed, VirtualLabStatus
from backend.inventory.services import workers
from backend.inventory.services.virtual_lab import absent_devices
from backend.jobs.models import Job
from backend.jobs.placement import open_model, shortages, where
from backend.jobs.scheduler import obstacles
from backend.jobs.scheduler.forecast import forecast
from backend.jobs.scheduler.schedule import Schedule
from backend.jobs.scheduler.state import read_lab
from backend.notifications.models import Alert
from backend.regressions.models import Night, Subscription

QUEUED_SHOWN = 10
ALERTS_SHOWN = 20
BOOKED_AHEAD = timedelta(days=7)
_LOOKS = (Errand.Kind.PROBE, Errand.Kind.INSPECT, Errand.Kind.CLEAN)


class Subject(BaseModel):
    kind: Literal["job", "device", "testbed", "booking", "subscription"]
    id: int
    name: str


class Running(BaseModel):
    subject: Subject = Field(description="A job, or the device or testbed of an errand")
    activity: str = Field(description="A job's testbed, or what an errand does")
    owner: str | None
    trials_done: int | None = None
    trials_left: int | None = None
    expected_end_at: datetime | None = None


class Waiting(BaseModel):
    job: Subject
    wants: str = Field(description="A testbed, or any with a model")
    owner: str | None
    priority: str
    position: int
    reason: str
    expected_start_at: datetime | None
    missing_packages: list[str] = Field(description="By the last probes. Cases that need them will not run.")


class Booked(BaseModel):
    booking: Subject
    owner: str | None
    devices: list[str]
    starts_at: datetime
    ends_at: datetime
    has_begun: bool


class Trouble(BaseModel):
    subject: Subject
    state: str
    reasons: list[str]


class Hindrance(BaseModel):
    reason: str
    subjects: list[Subject] = Field(description="Testbeds, subscriptions, and each member's next job")


class AlertOut(BaseModel):
    id: int
    title: str
    text: str | None = Field(description="For operators")
    path: str = Field(description="Of the page on which to act")
    made_at: datetime


class Placed(BaseModel):
    device: Subject
    place: str | None = Field(description="Null for a device that is in no testbed")
    state: str = Field(description="The device's status, or `unavailable` while its virtual lab is not up")


class Group(BaseModel):
    testbed: Subject | None = Field(description="Null for the devices that are in no testbed")
    site: str
    virtual: bool
    devices: list[Placed]
    hindrance: str | None = Field(default=None, description="Why no job could start on it now")


class WorkerOut(BaseModel):
    name: str
    condition: str = Field(description="listening, deaf, missing, stopping or stopped")
    slots: int
    seen_at: datetime


class SiteOut(BaseModel):
    name: str
    problem: str | None
    workers: list[WorkerOut]


class LabOut(BaseModel):
    running: list[Running]
    queued_count: int
    queued: list[Waiting] = Field(description="The next few to start. /jobs lists them all.")
    booked: list[Booked] = Field(description="Now and in the next 7 days")
    broken: list[Trouble]
    testbeds: list[Group]
    sites: list[SiteOut]
    upkeep_problem: str | None
    virtual_lab_problem: str | None
    care_count: int = Field(
        description="All in `broken`, and each problem of a site, the upkeep or the virtual lab"
    )
    held_up: list[Hindrance]
    alert_count: int
    alerts: list[AlertOut] = Field(description="The newest that no operator has acknowledged")
    mail_problems: list[str] = Field(
        description="For operators: why an alert would not reach them, and the cure"
    )


def snapshot(*, for_operator: bool = False) -> LabOut:
    schedule, devices = Schedule(read_lab()), _devices()
    testbeds = _testbeds(devices)
    closed = {each: reason for each in testbeds if (reason := _why_closed(each, schedule))}
    queued_count, queued = _queued()
    broken = _broken(devices, closed)
    sites = [filled(SiteOut, each, problem=each.problem or None) for each in schedule.lab.sites.values()]
    upkeep, virtual_lab = workers.upkeep().problem or None, _virtual_lab_problem(for_operator)
    alerts = Alert.objects.filter(acknowledged_at=None)
    newest = alerts[:ALERTS_SHOWN]
    return LabOut(
        running=_running(),
        queued_count=queued_count,
        queued=queued,
        booked=_booked(),
        broken=broken,
        testbeds=_groups(devices, testbeds, closed),
        sites=sites,
        upkeep_problem=upkeep,
        virtual_lab_problem=virtual_lab,
        care_count=len(broken) + sum(map(bool, [upkeep, virtual_lab, *(site.problem for site in sites)])),
        held_up=_held_up(closed, schedule),
        alert_count=alerts.count(),
        alerts=[filled(AlertOut, each, text=each.text if for_operator else None) for each in newest],
        mail_problems=[f"{each.text} {each.cure}" for each in mail_problems()] if for_operator else [],
    )


def _devices() -> dict[int, Device]:
    in_service = Device.objects.exclude(state=Device.State.RETIRED).with_status()
    devices = {each.pk: each for each in in_service.select_related("model").defer("facts")}
    for pk in absent_devices().keys() & devices.keys():
        if devices[pk].status == Device.State.READY:
            devices[pk].status = "unavailable"
    return devices


def _testbeds(devices: dict[int, Device]) -> list[Testbed]:
    """Those in service, each with its devices."""
    found = []
    for testbed in Testbed.objects.all():
        places = {place: pk for place in PLACES if (pk := getattr(testbed, f"{place}_id"))}
        if devices.keys() >= set(places.values()):
            for place, pk in places.items():
                setattr(testbed, place, devices[pk])
            found.append(testbed)
    return found


def _virtual_lab_problem(for_operator: bool) -> str | None:
    """It can fail before it has a testbed, so no device or job need show it."""
    failed = VirtualLabStatus.objects.filter(state=VirtualLabStatus.State.FAILED).first()
    return f"The virtual lab has failed. {failed.message * for_operator}".strip() if failed else None


def _held_up(closed: dict[Testbed, str], schedule: Schedule) -> list[Hindrance]:
    subjects: dict[str, list[Subject]] = defaultdict(list)
    for testbed, reason in closed.items():
        subjects[reason].append(_equipment(testbed))
    for decision in schedule.jobs:
        if decision.reason and decision.needs is None:  # it waits for more than its turn
            pk = decision.work.pk
            subjects[decision.reason].append(Subject(kind="job", id=pk, name=f"Job {pk}"))
    for each, reason in _waiting_subscriptions():
        name = f"Nightly runs on {each.testbed}"
        subjects[reason].append(Subject(kind="subscription", id=each.pk, name=name))
    return [Hindrance(reason=reason, subjects=each) for reason, each in subjects.items()]


def _running() -> list[Running]:
    jobs = Job.objects.running().select_related("testbed", "owner")
    errands = Errand.objects.running().defer("log")
    return [
        filled(Running, job, subject=_job(job), activity=job.testbed.name, owner=_name(job.owner))
        for job in jobs.order_by("id")
    ] + [
        Running(
            subject=_equipment(errand.subject),
            activity=errand.get_kind_display(),
            owner=_name(errand.requested_by),
        )
        for errand in errands.select_related("device", "testbed", "requested_by").order_by("id")
    ]


def _queued() -> tuple[int, list[Waiting]]:
    expected = forecast()

    def soonest(pk: int) -> tuple[float, int, int]:
        starts_at = expected[pk].starts_at
        return starts_at.timestamp() if starts_at else float("inf"), expected[pk].position, pk

    shown = heapq.nsmallest(QUEUED_SHOWN, expected, key=soonest)
    jobs = Job.objects.select_related("owner", "wanted_model", *(f"testbed__{place}" for place in PLACES))
    return len(expected), [
        Waiting(
            job=_job(job),
            wants=where(job),
            owner=_name(job.owner),
            priority=job.priority,
            position=expected[job.pk].position,
            reason=expected[job.pk].reason,
            expected_start_at=expected[job.pk].starts_at,
            missing_packages=_missing_packages(job),
        )
        for job in sorted(jobs.filter(pk__in=shown), key=lambda job: soonest(job.pk))
    ]


def _booked() -> list[Booked]:
    now = timezone.now()
    return [
        Booked(
            booking=Subject(kind="booking", id=booking.pk, name=booking.purpose),
            owner=_name(booking.owner),
            devices=[device.name for device in booking.devices.all()],
            starts_at=booking.starts_at,
            ends_at=booking.ends_at,
            has_begun=booking.starts_at <= now,
        )
        for booking in Booking.objects.open().filter(starts_at__lt=now + BOOKED_AHEAD).in_full()
    ]


def _broken(devices: dict[int, Device], closed: dict[Testbed, str]) -> list[Trouble]:
    reasons: dict[Device | Testbed, list[str]] = defaultdict(list)
    states: dict[Device | Testbed, str] = {}
    looks = Errand.objects.filter(device=OuterRef("pk"), kind__in=_LOOKS, ended_at__isnull=False)
    last = Device.objects.annotate(look=Subquery(looks.order_by("-ended_at").values("pk")[:1])).values("look")
    unanswered = Errand.objects.filter(pk__in=last, kind=Errand.Kind.PROBE, state=Errand.State.FAILED)
    for device in devices.values():
        if device.state != Device.State.READY:
            states[device] = device.state
            reasons[device] = list(filter(None, [device.state_reason or refusal_of(device.require_usable)]))
    for pk in devices.keys() & set(unanswered.values_list("device", flat=True)):
        states.setdefault(devices[pk], "failed")
        reasons[devices[pk]].append("Its last probe failed.")
    for testbed in closed:
        if states.keys().isdisjoint(testbed.places.values()) and (why := refusal_of(testbed.require_usable)):
            states[testbed], reasons[testbed] = "failed", [why]
    found: dict[Device | Testbed, str] = {}
    for problem in open_problems():
        if not any(problem.text in reason for reason in reasons[problem.subject]):
            reasons[problem.subject].append(problem.text)
        if found.get(problem.subject) != "failed":
            found[problem.subject] = problem.outcome
    return [
        Trouble(subject=_equipment(each), state=(found | states)[each], reasons=texts)
        for each, texts in reasons.items()
    ]


def _groups(devices: dict[int, Device], testbeds: list[Testbed], closed: dict[Testbed, str]) -> list[Group]:
    def placed(device: Device, place: str | None) -> Placed:
        return Placed(device=_equipment(device), place=place, state=device.status)

    groups = [
        Group(
            testbed=_equipment(testbed),
            site=testbed.site,
            virtual=bool(testbed.router.model and testbed.router.model.virtual),
            devices=[placed(device, place) for place, device in testbed.places.items()],
            hindrance=closed.get(testbed),
        )
        for testbed in testbeds
    ]
    wired = {device for testbed in testbeds for device in testbed.places.values()}
    spare = [device for device in devices.values() if device not in wired]
    for site in sorted({device.site for device in spare}):
        members = [placed(device, None) for device in spare if device.site == site]
        groups.append(Group(testbed=None, site=site, virtual=False, devices=members))
    return groups


def _job(job: Job) -> Subject:
    return Subject(kind="job", id=job.pk, name=f"{job}: {job.plan['name']}")


def _equipment(each: Device | Testbed) -> Subject:
    return Subject(kind="device" if isinstance(each, Device) else "testbed", id=each.pk, name=each.name)


def _name(user: User | None) -> str | None:
    return user.username if user else None


def _why_closed(testbed: Testbed, schedule: Schedule) -> str | None:
    """What any job would meet there now, whether or not one waits."""
    lab = schedule.lab
    if (needs := lab.testbeds.get(testbed.pk)) is None:
        return None
    if outage := obstacles.outage(lab, needs):
        return outage.reason
    booking = obstacles.booking(lab.holds, needs, lab.now, 0)
    return refusal_of(testbed.require_usable) or (booking.reason if booking else schedule.why_unserved(needs))


def _waiting_subscriptions() -> Iterator[tuple[Subscription, str]]:
    now = timezone.now()
    nights = Night.objects.filter(opened_at__lte=now, closes_at__gt=now).order_by("opened_at")
    open_now = dict(nights.values_list("subscription", "message"))
    for each in Subscription.objects.filter(is_active=True).select_related("testbed"):
        if each.pk not in open_now:
            opens_at = next(iter(each.window.openings(now))).opens_at
            if opens_at > now:
                yield each, f"Waiting for its window, which opens at {opens_at.astimezone(UTC):%H:%M} UTC."
        elif open_now[each.pk]:
            yield each, open_now[each.pk]


def _missing_packages(job: Job) -> list[str]:
    if open_model(job):
        return []
    try:
        lacking = shortages(job.testbed, job.bench_plan())
    except UserError:
        return []  # the job fails, and says why
    # A flash changes what the router has.
    kept = [each for each in lacking if not (job.image_id and each.place == "router")]
    return [f"{each.device} lacks {', '.join(each.packages)}." for each in kept]
