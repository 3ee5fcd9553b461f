"""The buttons with which operators set a device's firmware."""

from backend.accounts.access import MemberRequest
from backend.bench.errors import UserError
from backend.inventory.forms import DeviceImageForm
from backend.inventory.models import Image
from backend.inventory.services.devices import release_device
from backend.inventory.views import device_button
from backend.jobs.firmware import pins


def _chosen_image(request: MemberRequest) -> Image:
    form = DeviceImageForm(request.POST)
    if not form.is_valid():
        raise UserError("Choose one of the kept images.")
    image: Image = form.cleaned_data["image"]
    return image


device_allow_flashing = device_button(lambda device, by: pins.allow_flashing(device, True, by.user))
device_forbid_flashing = device_button(lambda device, by: pins.allow_flashing(device, False, by.user))
device_pin = device_button(lambda device, by: pins.pin(device, _chosen_image(by), by.user))
device_unpin = device_button(lambda device, by: pins.pin(device, None, by.user))
device_flash = device_button(lambda device, by: pins.flash_now(device, _chosen_image(by), by.user))
device_release = device_button(lambda device, by: release_device(device, by.user))
