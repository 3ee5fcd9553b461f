"""Makes up for lost messages and lost workers. Running it twice, or twice at once, does no harm."""

from django.db.models import Q, QuerySet
from django.db.models.functions import Now

from backend.common.broker import nudge_worker
from backend.common.locks import Lock, exclusively
from backend.inventory.errands import start_errand
from backend.inventory.models import Device, Errand
from backend.inventory.services.virtual_lab import note_if_stopped
from backend.jobs.firmware import pins
from backend.jobs.leases.claims import live_leases
from backend.jobs.leases.endings import end_abandoned
from backend.jobs.models import Flash, Job, Lease
from backend.jobs.scheduler.queue import QueuedJob
from backend.jobs.scheduler.rules import NOT_FIRST, Survey, store_reasons
from backend.jobs.scheduler.shortlist import survey_and_shortlist
from backend.jobs.services import former_members, stop_work_of


def sweep() -> None:
    with exclusively(Lock.QUEUE):
        for model in (Job, Errand):
            _end_abandoned(model)
        stop_work_of(former_members())
        note_if_stopped()
        _settle_abandoned_flashes()
        _clean_dirty_devices()
        _return_to_pinned()
        _explain_and_nudge()


def _end_abandoned(model: type[Job | Errand]) -> None:
    # Locked before their leases are read, so that a renewal is either seen or refused.
    for work in model.objects.running().select_for_update(no_key=True, skip_locked=True):
        if not live_leases(work).filter(expires_at__gt=Now()).exists():
            end_abandoned(work)


def _settle_abandoned_flashes() -> None:
    for device in _unleased().filter(flashes__state=Flash.State.WRITING):
        start_errand(Errand.Kind.SETTLE, device=device)


def _return_to_pinned() -> None:
    """Not while a job with an image is next in line: a chain of them would be flashed back between each two."""
    may_go = Q(state=Device.State.READY) | Q(pk__in=pins.unfit_routers())
    owing = list(_unleased().filter(may_go, owes_return=True))
    if not owing:
        return
    survey = Survey()
    for device in owing:
        in_line = (each.work for each in survey.jobs() if each.needs and each.needs.router.pk == device.pk)
        job = next(in_line, None)
        if not (isinstance(job, QueuedJob) and job.image_id) and not survey.obstacles.has_half_done_job(
            device.pk
        ):
            pins.start_return(device)


def _unleased() -> QuerySet[Device]:
    return Device.objects.exclude(
        pk__in=Lease.objects.filter(released_at=None).exclude(device=None).values("device")
    )


def _clean_dirty_devices() -> None:
    cleaning = Errand.objects.open().filter(kind=Errand.Kind.CLEAN)
    for device in Device.objects.filter(state=Device.State.DIRTY).exclude(pk__in=cleaning.values("device")):
        start_errand(Errand.Kind.CLEAN, device=device)


def _explain_and_nudge() -> None:
    survey = survey_and_shortlist()
    for model, surveyed in ((Errand, survey.errands), (Job, survey.jobs())):
        reasons = {each.work.pk: survey.explain(each) for each in surveyed}
        messages = dict(model.objects.filter(state=model.State.QUEUED).values_list("pk", "message"))
        # The rest of a line have one reason that never changes, so each is written once.
        rest = dict.fromkeys(messages, NOT_FIRST) if model is Job else {}
        store_reasons(model, rest | reasons, messages.items())
    # A worker that is taken for deaf may hear after all.
    sites = survey.obstacles.sites.values()
    deaf = {site.name for site in sites if any(worker.condition == "deaf" for worker in site.workers)}
    for site in {each.needs.site for each in survey.startable() if each.needs} | deaf:
        nudge_worker(site)
