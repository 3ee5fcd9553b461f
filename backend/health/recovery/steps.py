"""What a worker writes while it restarts a device."""

from django.conf import settings
from django.db.models.functions import Now

from backend.accounts import audit
from backend.bench.devices.outlets import Outlet
from backend.common.locks import Lock, exclusively
from backend.health.models import Plug, RecoveryStep
from backend.health.recovery import plugs, rules
from backend.inventory.errands import start_errand
from backend.inventory.models import Device, Errand
from backend.jobs.leases.claims import Claim, live_leases
from backend.jobs.models import Lease


def step_of(errand: Errand) -> RecoveryStep:
    values = {"device": errand.device, "action": errand.kind, "requested_by": errand.requested_by}
    return RecoveryStep.objects.get_or_create(errand=errand, defaults=values)[0]


def clear_to_act(claim: Claim[Errand]) -> Outlet | None:
    """The last check. Leases all that goes down with the device, renews the claim, and gives the outlet to cut.

    Raises an Obstacle or ClaimLost.
    """
    with exclusively(Lock.QUEUE), claim.fenced() as errand:
        device, step = Device.objects.get(pk=errand.subject.pk), step_of(errand)
        others = rules.require_restartable(device, errand.kind, is_automatic=step.recovery_id is not None)
        own = live_leases(errand).get(device=device)
        for other in others:
            lease, _ = Lease.objects.get_or_create(
                device=other,
                released_at=None,
                defaults={"errand": errand, "worker": own.worker, "expires_at": own.expires_at},
            )
            if lease.errand_id != errand.pk:
                raise rules.NotNow(f"It would also cut off {other}, which is in use.")
        claim.renew()
        plug = plugs.plug_of(device) if errand.kind == Errand.Kind.POWER_CYCLE else None
        return plugs.outlet_of(plug) if plug else None


def commit_to_act(claim: Claim[Errand]) -> list[int]:
    """Checks once more, and puts the act on record before it is done. Returns the ids of all that go down."""
    with exclusively(Lock.QUEUE), claim.fenced() as errand:
        outlet = clear_to_act(claim)
        if RecoveryStep.objects.filter(errand=errand, has_acted=False).update(has_acted=True):
            audit.record(errand.requested_by, "cut the power" if outlet else "rebooted", errand.subject)
        if outlet and outlet.kind != "cycle":
            Plug.objects.filter(device=errand.device).update(off_since=Now())
        return [lease.device_id for lease in live_leases(errand) if lease.device_id]


def note_power_on(claim: Claim[Errand]) -> None:
    with claim.fenced() as errand:
        Plug.objects.filter(device=errand.device).update(off_since=None)


def permit_s() -> int:
    """For how long after a check nobody else can have been given the device."""
    return int(settings.LEASE_S) - 1


def finish(step: RecoveryStep, outcome: str, detail: str) -> None:
    """The next rung must rest on cleaning that failed after this one, so the tries start afresh."""
    step.outcome, step.detail = outcome, detail
    step.save(update_fields=["outcome", "detail"])
    if Device.objects.filter(pk=step.device_id, state=Device.State.DIRTY).exists():
        step.device.errands.filter(kind=Errand.Kind.CLEAN, state=Errand.State.QUEUED).delete()
        start_errand(Errand.Kind.CLEAN, device=step.device)
