"""Keeps what the lab knows of a device's login up to date: its host keys, and whether it has the lab's key."""

from typing import Any

from backend.bench.devices import testbeds
from backend.bench.errors import UserError
from backend.inventory.models import Device, Errand, Testbed
from backend.inventory.models.lab import LEARNED_KEY_FIELDS
from backend.inventory.services import keys, passwords
from backend.jobs.leases import Claim
from workers.engine.errors import KeyRefused
from workers.engine.ssh.keys import change_keys, install_key, welcome, with_all_host_keys
from workers.engine.ssh.login import hops, jump_name
from workers.tasks.attempt import Attempt


async def learn_keys(attempt: Attempt[Any], device: Device) -> None:
    """Changes `device` as it does its row."""
    access = await with_all_host_keys(device.to_access(), attempt.key)
    found = await welcome(hops(access)["device"], attempt.key)
    learned = access.model_dump(mode="json")
    await attempt.store(
        _record,
        attempt.claim,
        device,
        other_host_keys=learned["other_host_keys"],
        jump_other_host_keys=(learned["jump"] or {}).get("other_host_keys"),
        lets_anyone_in=found.lets_anyone_in,
        key_missing_on="" if found.has_key else "device",
    )


async def note_refusal(attempt: Attempt[Errand], device: Device, refusal: KeyRefused) -> None:
    hop = "jump" if refusal.name == jump_name(device.name) else "device"
    await attempt.store(_record, attempt.claim, device, key_missing_on=hop, lets_anyone_in=False)


async def install_lab_key(attempt: Attempt[Errand], device: Device) -> None:
    hop = hops(device.to_access()).get(attempt.claim.work.request.get("hop", "device"))
    if hop is None or not hop.host_key:
        raise UserError("Confirm the host key first.")
    password = await attempt.store(passwords.take, device, hop)
    try:
        await install_key(hop, attempt.key, attempt, password)
    except KeyRefused as refusal:
        if password or refusal.name != hop.name:
            raise
        raise KeyRefused(
            f"{hop.name} wants a password. Type it again: it is kept for one try, and for no more than "
            f"{passwords.LIFE_S} s.",
            refusal.name,
        ) from None
    # In the middle of a change of keys, it now has the current one alone.
    await attempt.store(_record, attempt.claim, device, key_missing_on="", key_set="")


async def rekey(attempt: Attempt[Errand], device: Device) -> None:
    todo = await attempt.store(keys.rekey_request)
    next_key = keys.private_half(todo.next) if todo.next else None
    await change_keys(device.to_access(), keys.private_half(todo.current), attempt, todo.change, next_key)
    await attempt.store(_record, attempt.claim, device, key_set=todo.key_set)


def with_learned_keys(testbed: Testbed) -> testbeds.Testbed:
    for device in testbed.places.values():
        device.refresh_from_db(fields=LEARNED_KEY_FIELDS)
    return testbed.to_bench()


def _record(claim: Claim[Any], device: Device, **fields: object) -> None:
    with claim.fenced():
        if not Device.objects.select_for_update(no_key=True).get(pk=device.pk).is_reached_as(device):
            return  # edited meanwhile, so this may be about another machine
        Device.objects.filter(pk=device.pk).update(**fields)
        device.refresh_from_db(fields=list(fields))
    if others := fields.get("other_host_keys"):
        # A router that is flashed may be the jump host of others.
        Device.objects.filter(site=device.site, jump_host_key=device.host_key).update(
            jump_other_host_keys=others
        )
