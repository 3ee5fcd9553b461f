"""Keeps each device's plug. Its URLs are encrypted with its password, as they often hold one."""

from contextlib import suppress

from backend.accounts import audit
from backend.accounts.models import User
from backend.bench.errors import UserError
from backend.common.encryption import cipher, decrypt
from backend.common.locks import Lock, exclusively
from backend.health.models import Plug
from backend.health.power import switches
from backend.health.power.contract import Switch
from backend.inventory.models import Device, Errand


def plug_of(device: Device) -> Plug | None:
    return Plug.objects.filter(device=device).first()


def switch_of(plug: Plug) -> Switch:
    if plug.kind not in switches():
        raise UserError(f"This version knows no plug of the kind {plug.kind}. Enter it again.")
    lost = UserError("The plug's settings cannot be decrypted. Enter them again.")
    return switches()[plug.kind].model_validate_json(decrypt(plug.encrypted_outlet, lost))


def why_stale(plug: Plug, device: Device) -> str | None:
    """A stale plug is kept: its outlet may still feed the device, which a neighbour's power cycle must mind."""
    if plug.site != device.site:
        return f"The plug of {device} was set up for the site {plug.site}. Enter it again."
    if plug.machine != device.machine:
        return (
            f"The address of {device} has changed since its plug was entered. The plug may feed another machine, "
            "so it is not switched off. Enter it again, or remove it."
        )
    return None


def set_plug(device: Device, switch: Switch, user: User) -> None:
    if device.namespace:
        raise UserError(f"{device} is a namespace, so its plug would be its host's.")
    values = {
        "site": device.site,
        "machine": device.machine,
        "kind": switch.kind,
        "encrypted_outlet": cipher().encrypt(switch.model_dump_json().encode()),
    }
    with exclusively(Lock.QUEUE):
        _require_not_switching(device)
        Plug.objects.update_or_create(device=device, defaults=values)
        audit.record(user, "set the plug", device, switch.kind)


def remove_plug(device: Device, user: User) -> None:
    with exclusively(Lock.QUEUE):
        _require_not_switching(device)
        if Plug.objects.filter(device=device).delete()[0]:
            device.errands.filter(kind=Errand.Kind.POWER_ON, state=Errand.State.QUEUED).delete()
            audit.record(user, "removed the plug", device)


def on_same_outlet(device: Device) -> list[Device]:
    """Retired ones too, as they may still be plugged in."""
    outlets = {}
    for plug in Plug.objects.filter(site=device.site).select_related("device"):
        with suppress(UserError):
            outlets[plug.device] = switch_of(plug)
    own = outlets.pop(device, None)
    return [other for other, switch in outlets.items() if own and own.is_same_as(switch)]


def _require_not_switching(device: Device) -> None:
    kinds = [Errand.Kind.POWER_CYCLE, Errand.Kind.POWER_ON]
    if device.errands.filter(kind__in=kinds, state=Errand.State.RUNNING).exists():
        raise UserError(f"The plug of {device} is being switched. Try again when that has ended.")
