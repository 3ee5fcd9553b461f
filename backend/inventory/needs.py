"""What each piece of work keeps from all other work.

Equipment goes by a key. A device's key is its `machine`, so the namespaces of one host, and the host itself,
exclude each other.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from backend.inventory.models import PLACES, Device, Errand, Testbed
from backend.inventory.models.lab import HOST_FIELDS

_TAKE_THE_HOST_DOWN = (Errand.Kind.REBOOT, Errand.Kind.POWER_CYCLE)
# A claim reads every device, and their facts would take much of its time.
_COLUMNS = ("name", "state", "model", "owes_return", "was_flashable", *HOST_FIELDS)


@dataclass(eq=False)
class Needs:
    devices: list[Device]
    """The router, or an errand's own device, is first."""
    resources: dict[int, str]
    testbed_id: int | None = None
    places: tuple[str, ...] = ()
    contested: tuple[str, ...] = ()
    """Enough of a testbed's keys to tell which other testbeds it excludes."""

    def __post_init__(self) -> None:
        self.router = self.devices[0]
        self.site = self.router.site
        self.names: dict[str, str] = {}
        for device in self.devices:
            self.names.setdefault(device.machine, device.name)
        self.names |= {resource_key(pk): name for pk, name in self.resources.items()}

    def unconfirmed(self) -> dict[str, Device]:
        """Of a testbed, by place."""
        placed = zip(self.places, self.devices, strict=False)
        return {place: device for place, device in placed if device.state == Device.State.NEW}


def resource_key(pk: int) -> str:
    return f"resource {pk}"


class Equipment:
    """The whole lab, in three queries."""

    def __init__(self) -> None:
        # Testbeds are read first, so that each of their devices is found.
        wiring = list(Testbed.objects.values_list("pk", *PLACES))
        resources: dict[int, dict[int, str]] = defaultdict(dict)
        shared = Testbed.resources.through.objects.values_list("testbed", "resource", "resource__name")
        for testbed_id, pk, name in shared:
            resources[testbed_id][pk] = name
        self.devices = Device.objects.order_by().only(*_COLUMNS).in_bulk()
        self.testbeds: dict[int, Needs] = {}
        for pk, *device_ids in wiring:
            places = {
                place: self.devices[each] for place, each in zip(PLACES, device_ids, strict=True) if each
            }
            self.testbeds[pk] = Needs(list(places.values()), resources[pk], pk, tuple(places))
        users = Counter(key for needs in self.testbeds.values() for key in needs.names)
        for needs in self.testbeds.values():
            needs.contested = tuple(key for key in needs.names if users[key] > 1) or (needs.router.machine,)

    def for_errand(self, errand: Errand) -> Needs | None:
        """None if its subject is newer than this reading."""
        if errand.testbed_id:
            return self.testbeds.get(errand.testbed_id)
        if (device := self.devices.get(errand.device_id or 0)) is None:
            return None
        devices = [device]
        if errand.kind in _TAKE_THE_HOST_DOWN:
            guests = self.on_hosts_of(devices)
            devices += [each for each in guests if each != device and each.state != Device.State.RETIRED]
        return Needs(devices, self.resources_around(devices) if errand.disturbs_neighbours else {})

    def on_hosts_of(self, devices: Iterable[Device]) -> list[Device]:
        keys = {device.machine for device in devices}
        return [each for each in self.devices.values() if each.machine in keys]

    def resources_around(self, devices: Iterable[Device]) -> dict[int, str]:
        keys = {device.machine for device in devices}
        around = (needs for needs in self.testbeds.values() if not keys.isdisjoint(needs.names))
        return {pk: name for needs in around for pk, name in needs.resources.items()}
