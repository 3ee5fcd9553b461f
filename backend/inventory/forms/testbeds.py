from contextlib import suppress
from typing import Any

from django import forms
from django.db import transaction
from django.db.models import Q

from backend.bench.devices.testbeds import check_test_address
from backend.bench.devices.wiring import WAN_NEEDS_DHCP
from backend.bench.schema import check_name
from backend.common.pages import ScaledField
from backend.inventory.forms.fields import CheckedField
from backend.inventory.models import PLACES, Device, Resource, Testbed
from backend.inventory.models.lab import CABLES
from backend.inventory.states import IN_USE

PLACE_OF_ADDRESS = {name: place for cable in CABLES for place, name in cable.items()}


def _probed_addresses(device: Device) -> dict[str, str]:
    """Those that could be wired into a testbed, each with its label."""
    facts = device.probed
    found = {}
    for interface in facts.interfaces if facts else []:
        for address in interface.addresses:
            with suppress(ValueError):
                found[str(check_test_address(address.ip))] = f"{address} on {interface.name}"
    return found


def _address_field(name: str, label: str) -> forms.ChoiceField:
    widget = forms.Select({"data-addresses-of": f"id_{PLACE_OF_ADDRESS[name]}"})
    return forms.ChoiceField(label=label, required=False, widget=widget)


class TestbedForm(forms.ModelForm[Testbed]):
    name = CheckedField(check_name, max_length=100)
    client_address = _address_field("client_address", "Client's address")
    router_lan_address = _address_field("router_lan_address", "LAN address, towards the client")
    router_wan_address = _address_field("router_wan_address", "WAN address, towards the server")
    server_address = _address_field("server_address", "Server's address, towards the router")
    server_lan_address = _address_field("server_lan_address", "LAN address, towards the target")
    target_address = _address_field("target_address", "Target's address")
    link_speed_bps = ScaledField(
        label="Link speed (Mbit/s)",
        unit_size=10**6,
        help_text="Of the slowest link. If empty, the ports' own speeds are used.",
    )
    new_resource = CheckedField(
        check_name,
        label="New shared resource",
        max_length=100,
        required=False,
        help_text="A switch or a physical host that others use too. Testbeds that share one take turns.",
    )

    class Meta:
        model = Testbed
        fields = ["name", *PLACES, *PLACE_OF_ADDRESS, "client_on_wifi", "link_speed_bps", "resources"]
        labels = {"resources": "Shared resources", "client_on_wifi": "It is on Wi-Fi"}
        widgets = {"resources": forms.CheckboxSelectMultiple}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        own = [getattr(self.instance, f"{place}_id") for place in PLACES]
        devices = Device.objects.filter(Q(state__in=IN_USE) | Q(pk__in=own))
        self.addresses = {device: _probed_addresses(device) for device in devices}
        for name, place in PLACE_OF_ADDRESS.items():
            if address := getattr(self.instance, name):
                self.addresses.get(getattr(self.instance, place), {}).setdefault(
                    address, f"{address}, not seen by the last probe"
                )
        for place in PLACES:
            field: Any = self.fields[place]
            field.queryset, field.empty_label = devices, "Choose" if field.required else "None"
        groups = [(device.name, list(found.items())) for device, found in self.addresses.items()]
        for name in PLACE_OF_ADDRESS:
            field = self.fields[name]
            field.choices = [("", "None"), *groups]

    def clean(self) -> dict[str, Any]:
        super().clean()
        values = self.cleaned_data
        if "server" in values and not values["server"] and (values.get("client") or values.get("target")):
            self.add_error("server", "A client or a target needs a server. Only a router alone needs none.")
        if not values.get("client"):
            values["client_on_wifi"] = False
        # Each cable is there if the place that it leads to, away from the router, is taken.
        for place, cable in zip(("client", "server", "target"), CABLES, strict=True):
            for name in cable.values():
                if not values.get(place):
                    values[name] = None
                elif name in values:
                    self._check_address(name, place)
        return values

    def _check_address(self, name: str, cable: str) -> None:
        device, address = self.cleaned_data.get(PLACE_OF_ADDRESS[name]), self.cleaned_data[name]
        if not address:
            self.add_error(name, f"A testbed with a {cable} needs this address.")
            if name == "router_wan_address" and device and len(self.addresses[device]) < 2:
                self.add_error(name, f"{WAN_NEEDS_DHCP} Then probe the router again.")
        elif device and address not in self.addresses[device]:
            self.add_error(
                name, f"{device.name} does not have this address. If it is new, probe the device again."
            )

    @transaction.atomic
    def save(self, commit: bool = True) -> Testbed:
        """Raises UserError if the wiring makes no sense."""
        self.instance.to_bench()
        testbed = super().save(commit)
        if name := self.cleaned_data["new_resource"]:
            testbed.resources.add(Resource.objects.get_or_create(name=name)[0])
        return testbed
