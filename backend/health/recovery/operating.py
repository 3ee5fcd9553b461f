"""What operators ask of recovery."""

from django.db import transaction

from backend.accounts import audit
from backend.accounts.models import User
from backend.bench.errors import UserError
from backend.common.locks import Lock, exclusively
from backend.health.models import RebootPermission, RecoveryStep
from backend.health.recovery import rules, steps
from backend.inventory.errands import start_errand
from backend.inventory.models import Device


def restart(device: Device, action: str, user: User) -> RecoveryStep:
    """It waits for work that is running, and the worker checks again."""
    with exclusively(Lock.QUEUE):
        device.refresh_from_db()
        if pending := device.recovery_steps.filter(outcome=RecoveryStep.Outcome.PENDING).first():
            if pending.action == action:
                return pending
            raise UserError(f"{device} is being restarted already. Try again when that has ended.")
        rules.require_restartable(device, action, is_automatic=False)
        audit.record(user, f"asked for a {action}", device)
        return steps.step_of(start_errand(action, device=device, user=user))


@transaction.atomic
def allow_restarts(device: Device, is_allowed: bool, user: User) -> None:
    if is_allowed:
        RebootPermission.objects.update_or_create(device=device, defaults={"machine": device.machine})
    else:
        RebootPermission.objects.filter(device=device).delete()
    audit.record(user, "allowed restarts" if is_allowed else "forbade restarts", device)
