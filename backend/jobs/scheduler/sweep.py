"""Makes up for lost messages and lost workers. Running it twice, or twice at once, does no harm."""

from django.db.models import Q, QuerySet
from django.db.models.functions import Now

from backend.accounts.access import lab_members
from backend.accounts.models import User
from backend.common.broker import nudge_worker
from backend.common.locks import Lock, exclusively
from backend.inventory.errands import start_errand
from backend.inventory.models import Device, Errand
from backend.inventory.services.virtual_lab import note_if_stopped
from backend.jobs.firmware import pins
from backend.jobs.leases import end_abandoned, live_leases, store_reasons
from backend.jobs.models import Flash, Job, Lease
from backend.jobs.scheduler.schedule import NOT_FIRST, Schedule
from backend.jobs.scheduler.state import read_lab
from backend.jobs.services import stop_work_of


def sweep() -> None:
    with exclusively(Lock.QUEUE):
        for model in (Job, Errand):
            _end_abandoned(model)
        stop_work_of(User.objects.exclude(pk__in=lab_members()))
        note_if_stopped()
        _mend_devices()
        _return_to_pinned()
        _explain_and_nudge()


def _end_abandoned(model: type[Job | Errand]) -> None:
    # Locked before their leases are read, so that a renewal is either seen or refused.
    for work in model.objects.running().select_for_update(no_key=True, skip_locked=True):
        if not live_leases(work).filter(expires_at__gt=Now()).exists():
            end_abandoned(work)


def _return_to_pinned() -> None:
    """Not while a job with an image is next in line: a chain of them would be flashed back between each two."""
    may_go = Q(state=Device.State.READY) | Q(pk__in=pins.unfit_routers())
    owing = list(_unleased().filter(may_go, owes_return=True))
    if not owing:
        return
    schedule = Schedule(read_lab())
    for device in owing:
        in_line = (each.work for each in schedule.jobs if each.needs and each.needs.router.pk == device.pk)
        if not (schedule.half_done[device.pk] or ((job := next(in_line, None)) and job.image_id)):
            pins.start_return(device)


def _unleased() -> QuerySet[Device]:
    held = Lease.objects.filter(released_at=None, device__isnull=False)
    return Device.objects.exclude(pk__in=held.values("device"))


def _mend_devices() -> None:
    for device in _unleased().filter(flashes__state=Flash.State.WRITING):
        start_errand(Errand.Kind.SETTLE, device)
    cleaning = Errand.objects.open().filter(kind=Errand.Kind.CLEAN)
    for device in Device.objects.filter(state=Device.State.DIRTY).exclude(pk__in=cleaning.values("device")):
        start_errand(Errand.Kind.CLEAN, device)


def _explain_and_nudge() -> None:
    schedule = Schedule(read_lab())
    store_reasons(Errand.objects.all(), {each.work.pk: schedule.explain(each) for each in schedule.errands})
    # The rest of a line have one reason that never changes, so each is written once.
    store_reasons(
        Job.objects.all(), {each.work.pk: schedule.explain(each) for each in schedule.jobs}, NOT_FIRST
    )
    # A worker that is taken for deaf may hear after all.
    sites = schedule.lab.sites.values()
    deaf = {site.name for site in sites if any(worker.condition == "deaf" for worker in site.workers)}
    for site in schedule.sites_with_work() | deaf:
        nudge_worker(site)
