"""When a device may be restarted, and the record of it.

Recovery and the buttons ask first, and the worker again at the last moment.
"""

from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import F, Max, Min, Q
from django.db.models.functions import Now
from django.utils import timezone

from backend.accounts import audit
from backend.accounts.models import User
from backend.bench.errors import UserError
from backend.common.locks import Lock, exclusively
from backend.health.models import Plug, RebootPermission, RecoveryStep
from backend.health.power.contract import Switch
from backend.health.services import plugs
from backend.inventory.errands import start_errand
from backend.inventory.models import Device, Errand, Testbed
from backend.inventory.services.devices import BROUGHT_BACK, MAINTENANCE_ENDED, RELEASED
from backend.inventory.services.virtual_lab import unavailable_devices
from backend.inventory.states import IN_SERVICE
from backend.jobs.firmware.compatibility import has_unfinished_flash
from backend.jobs.leases import Claim, live_leases
from backend.jobs.models import Flash, Job, Lease


class Obstacle(UserError):
    outcome: RecoveryStep.Outcome


class NotApplicable(Obstacle):
    """The ladder goes on to its next rung."""

    outcome = RecoveryStep.Outcome.SKIPPED


class NotNow(Obstacle):
    """The ladder tries this rung again."""

    outcome = RecoveryStep.Outcome.POSTPONED


class NeedsPerson(Obstacle):
    """The ladder goes straight to quarantine."""

    outcome = RecoveryStep.Outcome.REFUSED


def require_restartable(device: Device, action: str, *, is_automatic: bool) -> list[Device]:
    """Raises an Obstacle, or returns the other devices that go down with it. Needs the queue's lock."""
    _require_finished_flash(device)
    if device.state not in IN_SERVICE:
        raise NotApplicable(f"{device} is not in service.")
    if is_automatic and device.state != Device.State.DIRTY:
        raise NotApplicable(f"{device} is no longer dirty.")
    if reason := why_never_restarted(device):
        raise NotApplicable(reason)
    if action == Errand.Kind.POWER_CYCLE:
        _require_plug(device)
    _require_unattended(device)
    if is_automatic and action == Errand.Kind.POWER_CYCLE:
        _require_no_work_by_others(device, NeedsPerson)
    others = dependants(device, action)
    sharers = plugs.on_same_outlet(device) if action == Errand.Kind.POWER_CYCLE else []
    for other in others:
        try:
            _require_finished_flash(other)
            _require_unattended(other)
            # What depends on a dead host may be quarantined for that alone, and must not block its cure.
            is_held = other.state == Device.State.QUARANTINED and other in sharers
            if is_automatic and (is_held or other.state == Device.State.MAINTENANCE):
                raise NotNow(f"{other} is {other.get_state_display().lower()}.")
            if is_automatic and other in sharers:
                _require_no_work_by_others(other, NotNow)
        except Obstacle as obstacle:
            raise type(obstacle)(f"It would also cut off {other}. {obstacle}") from None
    return others


def why_never_restarted(device: Device) -> str | None:
    if device.namespace:
        return f"{device} is a namespace, and a restart would hit its whole host."
    permission = RebootPermission.objects.filter(device=device, machine=device.machine)
    if needs_permission(device) and not permission.exists():
        return (
            f"{device} is not just a router that boots OpenWrt from flash, and no operator has allowed "
            "restarting it."
        )
    return None


def needs_permission(device: Device) -> bool:
    facts = device.probed
    serves = Testbed.objects.with_device(device).exclude(router=device)
    return not (facts and facts.openwrt) or facts.rootfs_type == "initramfs" or serves.exists()


def awaits_its_host(device: Device) -> bool:
    """A namespace may well come back with its host."""
    hosts = Device.objects.filter(**device.host, namespace="", state=Device.State.DIRTY)
    return bool(device.namespace) and hosts.exists()


def is_booked(device: Device) -> bool:
    return device.bookings.filter(starts_at__lte=timezone.now(), closed_at=None).exists()


def taken_back_at(device: Device) -> datetime | None:
    """When an operator last said that it is mended."""
    actions = [RELEASED, MAINTENANCE_ENDED, BROUGHT_BACK]
    return audit.trail(device).filter(action__in=actions).values_list("at", flat=True).first()


def _require_no_work_by_others(device: Device, obstacle: type[Obstacle]) -> None:
    """A flash that the lab has no record of looks just like a dead router."""
    if device.recoveries.filter(ended_at=None, steps__met_other_work=True).exists():
        raise obstacle(f"Other work was seen on {device} or its outlet, and may have left it in mid-write.")
    bookings = device.bookings.filter(closed_at__gt=F("starts_at"))
    ends = [bookings.aggregate(last=Max("closed_at"))["last"], taken_back_at(device)]
    handed_back_at = max(filter(None, ends), default=None)
    if handed_back_at is None or (device.probed_at and device.probed_at > handed_back_at):
        return
    reboots = device.recovery_steps.filter(action=Errand.Kind.REBOOT, outcome=RecoveryStep.Outcome.DONE)
    if not reboots.filter(started_at__gt=handed_back_at).exists():
        raise obstacle(
            f"{device} has not answered since it was last in a person's hands, who may have flashed it."
        )


def _require_finished_flash(device: Device) -> None:
    if has_unfinished_flash(device):
        raise NotNow(f"{device} is being flashed.")
    flash = device.flashes.exclude(state=Flash.State.NOT_WRITTEN).first()
    if flash is None:
        return
    back_at = flash.ended_at or flash.started_at
    if flash.state == Flash.State.NEVER_RETURNED:
        facts = device.probed
        # A router that is still writing can answer a probe, from its old boot.
        if not (facts and device.probed_at and device.probed_at > back_at) or facts.boot_id in (
            None,
            flash.old_boot_id,
        ):
            raise NeedsPerson(
                f"{device} did not come back from its last flash, and no probe has seen it in a new boot. "
                "It may still be writing: look at its lights or its console."
            )
        # Each clean probes anew, so the last probe alone would make it look freshly booted for ever.
        jobs = device.leases.filter(acquired_at__gt=back_at, job__state=Job.State.FINISHED)
        back_at = jobs.aggregate(first=Min("released_at"))["first"] or device.probed_at
    safe_at = back_at + timedelta(seconds=settings.FLASH_SETTLE_S)
    if timezone.now() < safe_at:
        raise NotNow(
            f"{device} has just booted a new image, and may be writing its overlay. It is left alone until "
            f"{safe_at:%H:%M:%S} UTC."
        )


def _require_plug(device: Device) -> None:
    plug = plugs.plug_of(device)
    if plug is None:
        raise NotApplicable(f"{device} has no plug.")
    if reason := plugs.why_stale(plug, device):
        raise NotApplicable(reason)
    for other in plugs.on_same_outlet(device):
        if reason := why_never_restarted(other):
            raise NotApplicable(f"Its plug also feeds {other}. {reason}")


def _require_unattended(device: Device) -> None:
    if is_booked(device):
        raise NotNow(f"{device} is booked.")
    if reason := unavailable_devices().get(device.pk):
        raise NotNow(reason)


def dependants(device: Device, action: str) -> list[Device]:
    """Those on its outlet, the namespaces of each, and whatever is reached through any of them."""
    hosts = [device, *(plugs.on_same_outlet(device) if action == Errand.Kind.POWER_CYCLE else [])]
    affected = Q()
    for host in hosts:
        affected |= Q(
            address=host.address,
            port=host.port,
            jump_address=host.jump_address,
            jump_namespace=host.jump_namespace,
        )
        affected |= Q(jump_address=host.address, jump_port=host.port)
    others = Device.objects.filter(affected, site=device.site).exclude(pk=device.pk)
    return list(others.filter(~Q(state=Device.State.RETIRED) | Q(pk__in=[host.pk for host in hosts])))


def restart(device: Device, action: str, user: User) -> RecoveryStep:
    """It waits for work that is running, and the worker checks again."""
    with exclusively(Lock.QUEUE):
        device.refresh_from_db()
        if pending := device.recovery_steps.filter(outcome=RecoveryStep.Outcome.PENDING).first():
            if pending.action == action:
                return pending
            raise UserError(f"{device} is being restarted already. Try again when that has ended.")
        require_restartable(device, action, is_automatic=False)
        audit.record(user, f"asked for a {action}", device)
        return step_of(start_errand(action, device, user))


@transaction.atomic
def allow_restarts(device: Device, is_allowed: bool, user: User) -> None:
    if is_allowed:
        RebootPermission.objects.update_or_create(device=device, defaults={"machine": device.machine})
    else:
        RebootPermission.objects.filter(device=device).delete()
    audit.record(user, "allowed restarts" if is_allowed else "forbade restarts", device)


def step_of(errand: Errand) -> RecoveryStep:
    values = {"device": errand.device, "action": errand.kind, "requested_by": errand.requested_by}
    return RecoveryStep.objects.get_or_create(errand=errand, defaults=values)[0]


def clear_to_act(claim: Claim[Errand]) -> Switch | None:
    """The last check. Leases all that goes down with the device, renews the claim, and gives the switch to use.

    Raises an Obstacle or ClaimLost.
    """
    with exclusively(Lock.QUEUE), claim.fenced() as errand:
        device, step = Device.objects.get(pk=errand.subject.pk), step_of(errand)
        others = require_restartable(device, errand.kind, is_automatic=step.recovery_id is not None)
        own = live_leases(errand).get(device=device)
        for other in others:
            lease, _ = Lease.objects.get_or_create(
                device=other,
                released_at=None,
                defaults={"errand": errand, "worker": own.worker, "expires_at": own.expires_at},
            )
            if lease.errand_id != errand.pk:
                raise NotNow(f"It would also cut off {other}, which is in use.")
        claim.renew()
        plug = plugs.plug_of(device) if errand.kind == Errand.Kind.POWER_CYCLE else None
        return plugs.switch_of(plug) if plug else None


def commit_to_act(claim: Claim[Errand]) -> list[int]:
    """Checks once more, and puts the act on record before it is done. Returns the ids of all that go down."""
    with exclusively(Lock.QUEUE), claim.fenced() as errand:
        switch = clear_to_act(claim)
        if RecoveryStep.objects.filter(errand=errand, has_acted=False).update(has_acted=True):
            audit.record(errand.requested_by, "cut the power" if switch else "rebooted", errand.subject)
        if switch and not switch.turns_on_by_itself:
            Plug.objects.filter(device=errand.device).update(off_since=Now())
        return [lease.device_id for lease in live_leases(errand) if lease.device_id]


def note_power_on(claim: Claim[Errand]) -> None:
    with claim.fenced() as errand:
        Plug.objects.filter(device=errand.device).update(off_since=None)


def permit_s() -> int:
    """For how long after a check nobody else can have been given the device."""
    return int(settings.LEASE_S) - 1


def finish_step(step: RecoveryStep, outcome: str, detail: str) -> None:
    """The next rung must rest on cleaning that failed after this one, so the tries start afresh."""
    step.outcome, step.detail = outcome, detail
    step.save(update_fields=["outcome", "detail"])
    if Device.objects.filter(pk=step.device_id, state=Device.State.DIRTY).exists():
        step.device.errands.filter(kind=Errand.Kind.CLEAN, state=Errand.State.QUEUED).delete()
        start_errand(Errand.Kind.CLEAN, step.device)
