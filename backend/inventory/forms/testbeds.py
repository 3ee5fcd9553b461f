from contextlib import suppress
from typing import Any

from django import forms
from django.db import transaction
from django.db.models import Q

from backend.bench.schema import check_name
from backend.bench.testbeds import check_test_address
from backend.config.pages import ScaledField
from backend.inventory.forms.fields import CheckedField
from backend.inventory.models import Device, Resource, Testbed

PLACE_OF_ADDRESS = {
    "client_address": "client",
    "router_lan_address": "router",
    "router_wan_address": "router",
    "server_address": "server",
}


def _probed_addresses(device: Device) -> dict[str, str]:
    """Those that could be wired into a testbed, each with its label."""
    facts = device.probed
    found = {}
    for interface in facts.interfaces if facts else []:
        for address in interface.addresses:
            with suppress(ValueError):
                found[str(check_test_address(address.ip))] = f"{address} on {interface.name}"
    return found


def _address_field(name: str, label: str, *, required: bool) -> forms.ChoiceField:
    widget = forms.Select({"data-addresses-of": f"id_{PLACE_OF_ADDRESS[name]}"})
    return forms.ChoiceField(label=label, required=required, widget=widget)


class TestbedForm(forms.ModelForm[Testbed]):
    name = CheckedField(check_name, max_length=100)
    client_address = _address_field("client_address", "Client's address", required=False)
    router_lan_address = _address_field(
        "router_lan_address", "LAN address, towards the client", required=False
    )
    router_wan_address = _address_field(
        "router_wan_address", "WAN address, towards the server", required=True
    )
    server_address = _address_field("server_address", "Server's address", required=True)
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
        fields = ["name", "client", "router", "server", *PLACE_OF_ADDRESS, "link_speed_bps", "resources"]
        labels = {"resources": "Shared resources"}
        widgets = {"resources": forms.CheckboxSelectMultiple}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        own = [self.instance.router_id, self.instance.server_id, self.instance.client_id]
        devices = Device.objects.filter(Q(state__in=[Device.State.READY, Device.State.DIRTY]) | Q(pk__in=own))
        self.addresses = {device: _probed_addresses(device) for device in devices}
        for name, place in PLACE_OF_ADDRESS.items():
            if address := getattr(self.instance, name):
                self.addresses.get(getattr(self.instance, place), {}).setdefault(
                    address, f"{address}, not seen by the last probe"
                )
        for place in set(PLACE_OF_ADDRESS.values()):
            field: Any = self.fields[place]
            field.queryset, field.empty_label = devices, "None" if place == "client" else "Choose"
        groups = [(device.name, list(found.items())) for device, found in self.addresses.items()]
        for name in PLACE_OF_ADDRESS:
            field = self.fields[name]
            field.choices = [("", "Choose" if field.required else "None"), *groups]

    def clean(self) -> dict[str, Any]:
        super().clean()
        values = self.cleaned_data
        has_client = bool(values.get("client"))
        if not has_client:
            values["client_address"] = ""
        for name, place in PLACE_OF_ADDRESS.items():
            device, address = values.get(place), values.get(name)
            if device and address and address not in self.addresses[device]:
                self.add_error(
                    name, f"{device.name} does not have this address. If it is new, probe the device again."
                )
            elif address == "" and has_client:
                self.add_error(name, "A testbed with a client needs this address.")
            elif address == "":
                values[name] = None
        return values

    @transaction.atomic
    def save(self, commit: bool = True) -> Testbed:
        """Raises UserError if the wiring makes no sense."""
        self.instance.to_bench()
        testbed = super().save(commit)
        if name := self.cleaned_data["new_resource"]:
            testbed.resources.add(Resource.objects.get_or_create(name=name)[0])
        return testbed
