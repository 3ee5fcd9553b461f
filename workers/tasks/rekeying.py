"""Runs a `rekey` errand."""

from functools import partial

from backend.inventory import keys, rotation
from backend.inventory.models import Device, Errand
from backend.jobs.leases.claims import Claim
from workers.engine.rekey import change_keys
from workers.tasks.attempt import Attempt


async def rekey(attempt: Attempt[Errand], device: Device) -> None:
    todo = await attempt.store(rotation.assignment)
    next_key = keys.private_half(todo.next) if todo.next else None
    await change_keys(device.to_access(), keys.private_half(todo.current), attempt, todo.change, next_key)
    await attempt.store(partial(_record, attempt.claim, device, todo.key_set))


def _record(claim: Claim[Errand], device: Device, key_set: str) -> None:
    with claim.fenced():
        Device.objects.filter(pk=device.pk).update(key_set=key_set)
