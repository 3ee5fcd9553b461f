"""The buttons with which operators set a device's firmware."""

from functools import partial

from backend.accounts.access import MemberRequest, operators_only
from backend.bench.errors import UserError
from backend.common.pages import button
from backend.inventory.forms import DeviceImageForm
from backend.inventory.models import Device, Image
from backend.inventory.services.devices import release_device
from backend.jobs.firmware import pins


def _chosen_image(request: MemberRequest) -> Image:
    form = DeviceImageForm(request.POST)
    if not form.is_valid():
        raise UserError("Choose one of the kept images.")
    image: Image = form.cleaned_data["image"]
    return image


_button = partial(button, operators_only, Device)
device_allow_flashing = _button(lambda device, by: pins.allow_flashing(device, True, by.user))
device_forbid_flashing = _button(lambda device, by: pins.allow_flashing(device, False, by.user))
device_pin = _button(lambda device, by: pins.pin(device, _chosen_image(by), by.user))
device_unpin = _button(lambda device, by: pins.pin(device, None, by.user))
device_flash = _button(lambda device, by: pins.flash_now(device, _chosen_image(by), by.user))
device_release = _button(lambda device, by: release_device(device, by.user))
