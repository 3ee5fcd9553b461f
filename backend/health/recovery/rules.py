"""When a device may be restarted. The ladder and the buttons ask first, and the worker again at the last moment."""

from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import F, Max, Min, Q
from django.utils import timezone

from backend.accounts import audit
from backend.bench.errors import UserError
from backend.health.models import RebootPermission, RecoveryStep
from backend.health.recovery import plugs
from backend.inventory import enrolment, maintenance, quarantine
from backend.inventory.models import Device, Errand, Testbed
from backend.inventory.virtual_lab import unavailable_devices
from backend.jobs.firmware.compatibility import has_unfinished_flash
from backend.jobs.models import Flash, Job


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
    if device.state in (Device.State.NEW, Device.State.RETIRED):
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
    if needs_permission(device) and not has_permission(device):
        return (
            f"{device} is not just a router that boots OpenWrt from flash, and no operator has allowed "
            "restarting it."
        )
    return None


def needs_permission(device: Device) -> bool:
    facts = device.probed
    serves = Testbed.objects.with_device(device).exclude(router=device)
    return not (facts and facts.openwrt) or facts.rootfs_type == "initramfs" or serves.exists()


def has_permission(device: Device) -> bool:
    return RebootPermission.objects.filter(device=device, machine=device.machine).exists()


def awaits_its_host(device: Device) -> bool:
    """A namespace may well come back with its host."""
    hosts = Device.objects.filter(**device.host, namespace="", state=Device.State.DIRTY)
    return bool(device.namespace) and hosts.exists()


def is_booked(device: Device) -> bool:
    return device.bookings.filter(starts_at__lte=timezone.now(), closed_at=None).exists()


def taken_back_at(device: Device) -> datetime | None:
    """When an operator last said that it is mended."""
    actions = [quarantine.RELEASED, maintenance.ENDED, enrolment.BROUGHT_BACK]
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
