"""Brings back devices that cannot be cleaned, by a ladder of a reboot, a power cycle, and then quarantine.

Running it twice, or twice at once, does no harm.
"""

from datetime import datetime, timedelta
from itertools import pairwise

from django.conf import settings
from django.db.models import Max, Q
from django.utils import timezone

from backend.bench.devices.inspection import SSH
from backend.bench.units import counted
from backend.common.locks import Lock, exclusively
from backend.health.models import Plug, Recovery, RecoveryStep
from backend.health.services import restarts
from backend.inventory.errands import start_errand
from backend.inventory.models import Device, Errand
from backend.inventory.services.devices import is_pinned, quarantine, tell_operators
from backend.inventory.services.virtual_lab import guest_ids, unavailable_devices
from backend.inventory.states import IN_USE
from backend.jobs.firmware import pins
from backend.jobs.leases import LONGEST_RETRY_S

Action, Outcome = RecoveryStep.Action, RecoveryStep.Outcome
RUNGS = [Action.REBOOT, Action.POWER_CYCLE]
# A failure that is older is tried again before anything is done about it.
FRESH = timedelta(seconds=30)
# Two tries of a clean that lie further apart had a booking or an outage between them.
PAUSE = timedelta(seconds=2 * LONGEST_RETRY_S)
SIGN_OF_LIFE = timedelta(minutes=5)
MOST_WITNESSES = 3
POWER_ON_RETRY = timedelta(seconds=30)


def recover_devices() -> None:
    for step in RecoveryStep.objects.filter(outcome=Outcome.PENDING).exclude(
        errand__state__in=Errand.OPEN_STATES
    ):
        _close_abandoned(step)
    for plug_id in Plug.objects.exclude(off_since=None).values_list("pk", flat=True):
        _switch_back_on(plug_id)
    recovering = Recovery.objects.filter(ended_at=None).values("device")
    watched = Device.objects.filter(Q(state=Device.State.DIRTY) | Q(pk__in=recovering))
    for device_id in watched.values_list("pk", flat=True):
        with exclusively(Lock.QUEUE):
            if device := Device.objects.filter(pk=device_id).first():
                _advance(device)


@exclusively(Lock.QUEUE)
def _close_abandoned(step: RecoveryStep) -> None:
    if RecoveryStep.objects.filter(pk=step.pk, outcome=Outcome.PENDING).exists():
        errand = step.errand
        if errand is None:
            restarts.finish_step(step, Outcome.SKIPPED, "It was called off.")
        else:
            # A rung that was never tried is no reason for a harsher one.
            is_retried = step.recovery_id and not step.has_acted
            restarts.finish_step(step, Outcome.POSTPONED if is_retried else Outcome.FAILED, errand.message)


@exclusively(Lock.QUEUE)
def _switch_back_on(plug_id: int) -> None:
    """Whatever state the device is in by now, and for as long as it takes."""
    plug = Plug.objects.filter(pk=plug_id, off_since__isnull=False).first()
    if plug is None:
        return
    errands = plug.device.errands
    earlier = errands.filter(kind=Errand.Kind.POWER_ON)
    if (
        errands.filter(kind=Errand.Kind.POWER_CYCLE, state=Errand.State.RUNNING).exists()
        or earlier.filter(
            Q(state__in=Errand.OPEN_STATES) | Q(ended_at__gt=timezone.now() - POWER_ON_RETRY)
        ).exists()
    ):
        return
    failed = earlier.filter(state=Errand.State.FAILED, created_at__gte=plug.off_since)
    last = RecoveryStep.objects.filter(errand__in=failed).first()
    if last and last.errand and not last.errand.request:
        tell_operators(
            plug.device,
            f"{plug.device} may be switched off",
            f"Its plug was switched off, and does not switch on again. {last.detail}\n\n"
            "tunnelbench keeps trying until that works, or you remove the plug on its page:",
        )
    RecoveryStep.objects.filter(errand__in=failed).delete()
    failed.delete()
    start_errand(Errand.Kind.POWER_ON, plug.device, request={"is_told": True} if last else None)


def _advance(device: Device) -> None:
    recovery = device.recoveries.filter(ended_at=None).first()
    cleans = device.errands.filter(kind=Errand.Kind.CLEAN)
    if recovery:
        # It may have been ready for less than one turn of ours.
        was_cleaned = cleans.filter(state=Errand.State.FINISHED, ended_at__gt=recovery.started_at).exists()
        if was_cleaned or device.state == Device.State.READY:
            _note(recovery, Action.CLEAN, Outcome.DONE, "It is ready again.")
            _end(recovery, Recovery.Outcome.RECOVERED)
            return
        if device.state != Device.State.DIRTY or _taken_back_at(device) > recovery.started_at:
            _end(recovery, Recovery.Outcome.STOPPED)
            return
    if (
        device.state != Device.State.DIRTY
        or not is_pinned(device)
        or restarts.is_booked(device)
        or restarts.awaits_its_host(device)
        or device.pk in unavailable_devices()
        or (pins.is_return_queued(device) and pins.unfit_routers().filter(pk=device.pk).exists())
    ):
        return
    if pending := device.recovery_steps.filter(outcome=Outcome.PENDING).first():
        if recovery:
            _tell_if_held_up(recovery, pending)
        return
    clean = cleans.filter(state=Errand.State.QUEUED, not_before__gt=timezone.now()).first()
    if clean and _keeps_failing(device, clean):
        _climb(recovery or Recovery.objects.create(device=device), clean.message)


def _keeps_failing(device: Device, clean: Errand) -> bool:
    now = timezone.now()
    due_at = (_failing_since(clean) or now) + timedelta(seconds=settings.RECOVERY_WAIT_S)
    failed_at = clean.leases.aggregate(last=Max("released_at"))["last"]
    if now < due_at or failed_at is None:
        return False
    if failed_at < max(due_at, now - FRESH):
        start_errand(Errand.Kind.CLEAN, device)
        return False
    return True


def _failing_since(clean: Errand) -> datetime | None:
    tries = clean.leases.order_by("-id").values_list("acquired_at", flat=True)
    return next((later for later, earlier in pairwise(tries) if later - earlier > PAUSE), clean.started_at)


def _climb(recovery: Recovery, fault: str) -> None:
    device, last = recovery.device, recovery.steps.first()
    if last is None or (last.action in RUNGS and last.has_acted):
        _note(recovery, Action.CLEAN, Outcome.FAILED, fault)
    if last is None and (count := _recent_recoveries(device)) >= settings.RECOVERY_DAILY_LIMIT:
        _give_up(
            recovery,
            f"It keeps failing: it was restarted {counted(count, 'time')} in a day, and has failed again.",
        )
        return
    for action in RUNGS:
        step = recovery.steps.filter(action=action).first()
        if step is None or step.outcome == Outcome.POSTPONED:
            if step and _has_waited_enough(recovery, step):
                return
            step = _try(recovery, step or RecoveryStep(device=device, recovery=recovery, action=action))
        if step is None or step.outcome in (Outcome.PENDING, Outcome.POSTPONED):
            return
        if step.outcome == Outcome.REFUSED:
            _give_up(recovery, "It cannot be cleaned, and a restart would not help or is not safe.")
            return
    if recovery.steps.filter(has_acted=True).exists():
        _give_up(recovery, "It cannot be cleaned, and restarting it did not help.")
    else:
        _give_up(recovery, "It cannot be cleaned, and the lab could not restart it.")


def _try(recovery: Recovery, step: RecoveryStep) -> RecoveryStep | None:
    """None while it is being found out whether the rest of the site answers."""
    device = recovery.device
    try:
        # Before the rules, or an outage of the site would quarantine all that they skip.
        is_silent = device.problems.filter(key=SSH).exists()
        if is_silent and not _site_answers(recovery):
            return None
        restarts.require_restartable(device, step.action, is_automatic=True)
        if step.action == Action.POWER_CYCLE and not (is_silent or _site_answers(recovery)):
            return None
    except restarts.Obstacle as obstacle:
        step.outcome, step.detail = obstacle.outcome, str(obstacle)
    else:
        step.outcome, step.detail = Outcome.PENDING, ""
        # Its own request, so that it is never taken for an operator's.
        step.errand = start_errand(step.action, device, request={"recovery": recovery.pk})
    step.save()
    return step


def _has_waited_enough(recovery: Recovery, step: RecoveryStep) -> bool:
    if (timezone.now() - step.started_at).total_seconds() >= settings.RECOVERY_PATIENCE_S:
        _give_up(recovery, "It cannot be cleaned, and it never became safe to restart it.")
        return True
    _tell_if_held_up(recovery, step)
    return False


def _tell_if_held_up(recovery: Recovery, step: RecoveryStep) -> None:
    waited_s = (timezone.now() - step.started_at).total_seconds()
    if waited_s >= settings.RECOVERY_PATIENCE_S / 4 and not recovery.is_told:
        Recovery.objects.filter(pk=recovery.pk).update(is_told=True)
        tell_operators(
            recovery.device,
            f"The recovery of {recovery.device} is held up",
            f"{_history(recovery)}\n\nIts jobs wait, and the lab keeps trying. See its page:",
        )


def _site_answers(recovery: Recovery) -> bool:
    """If all of a site is silent, the fault is more likely a switch or the worker's own link. Raises NotNow then."""
    device = recovery.device
    if recovery.steps.filter(action=Action.REBOOT, has_acted=True).exists():
        return True
    witnesses = _witnesses(device)
    since = max(recovery.started_at, timezone.now() - SIGN_OF_LIFE)
    at_work = Q(leases__released_at=None, leases__job__isnull=False, leases__acquired_at__lt=since)
    known = Device.objects.filter(pk__in=[each.pk for each in witnesses])
    tried_at = device.leases.filter(errand__kind=Errand.Kind.CLEAN).aggregate(last=Max("acquired_at"))["last"]
    if not witnesses or known.filter(Q(probed_at__gt=since, probed_at__lt=tried_at) | at_work).exists():
        return True
    if known.filter(probed_at__gt=since).exists():
        # An outage may have just ended, so only a failure after that answer counts.
        start_errand(Errand.Kind.CLEAN, device)
        return False
    probes = Errand.objects.filter(kind=Errand.Kind.PROBE, device__in=witnesses)
    if not probes.filter(Q(state__in=Errand.OPEN_STATES) | Q(created_at__gt=since)).exists():
        for each in witnesses[:MOST_WITNESSES]:
            start_errand(Errand.Kind.PROBE, each)
        return False
    if probes.filter(state__in=Errand.OPEN_STATES, created_at__gt=since).exists():
        return False
    raise restarts.NotNow(
        f"No other device of the site {device.site} answers either, so the fault may lie elsewhere."
    )


def _witnesses(device: Device) -> list[Device]:
    """Other machines of its site that should answer even while it is dead, the ready ones first."""
    affected = [device, *restarts.dependants(device, Action.POWER_CYCLE)]
    others = Device.objects.filter(site=device.site, state__in=IN_USE).exclude(
        pk__in=[*guest_ids(), *(each.pk for each in affected)]
    )
    found = [each for each in others if not restarts.is_booked(each)]
    return sorted(found, key=lambda each: each.state != Device.State.READY)


def _recent_recoveries(device: Device) -> int:
    since = max(_taken_back_at(device), timezone.now() - timedelta(days=1))
    return device.recoveries.filter(started_at__gt=since, steps__has_acted=True).distinct().count()


def _taken_back_at(device: Device) -> datetime:
    return restarts.taken_back_at(device) or device.created_at


def _give_up(recovery: Recovery, reason: str) -> None:
    quarantine(recovery.device, f"{reason}\n\n{_history(recovery)}")
    _note(recovery, Action.QUARANTINE, Outcome.DONE, reason)
    _end(recovery, Recovery.Outcome.QUARANTINED)


def _history(recovery: Recovery) -> str:
    return "\n".join(f"{step.started_at:%H:%M} UTC. {step}" for step in recovery.steps.order_by("id"))


def _note(recovery: Recovery, action: str, outcome: str, detail: str) -> None:
    recovery.steps.create(device=recovery.device, action=action, outcome=outcome, detail=detail)


def _end(recovery: Recovery, outcome: str) -> None:
    Recovery.objects.filter(pk=recovery.pk).update(outcome=outcome, ended_at=timezone.now())
    Errand.objects.filter(recovery_step__recovery=recovery, state=Errand.State.QUEUED).delete()
    # Or each witness's page would go on showing the outage as a failure of its own.
    probes = Errand.objects.filter(kind=Errand.Kind.PROBE, requested_by=None, state=Errand.State.FAILED)
    probes.filter(device__site=recovery.device.site, created_at__gt=recovery.started_at).delete()
