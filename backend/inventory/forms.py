import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from django import forms
from django.conf import settings
from django.db import transaction
from django.db.models import Q

from backend.accounts import audit
from backend.accounts.models import User
from backend.bench.devices.facts import Facts
from backend.bench.devices.testbeds import check_address, check_test_address, check_word
from backend.bench.devices.wiring import WAN_NEEDS_DHCP
from backend.bench.errors import UserError
from backend.bench.openwrt.profiles import is_generic
from backend.bench.schema import check_name
from backend.common.installation.variables import check_site
from backend.common.pages import ScaledField
from backend.inventory.errands import InstallRequest
from backend.inventory.models import PLACES, Device, Image, Resource, Testbed
from backend.inventory.models.lab import CABLES
from backend.inventory.services import images
from backend.inventory.services.devices import ACCESS_FIELDS
from backend.inventory.services.packages import COMMON, readiness
from backend.inventory.services.workers import sites
from backend.inventory.states import IN_USE

PLACE_OF_ADDRESS = {name: place for cable in CABLES for place, name in cable.items()}
LARGEST_UPLOAD_MB = 512
_ASKED = ("version", "revision", "target")


class CheckedField(forms.CharField):
    """Text that goes through one of the testbed file's checks, so that the pages accept what it does."""

    def __init__(self, check: Callable[[str], str], *, is_prose: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.check = check
        if not is_prose:
            self.widget.attrs.update(autocapitalize="none", spellcheck="false")

    def clean(self, value: Any) -> str:
        text: str = super().clean(value)
        try:
            return self.check(text) if text else ""
        except ValueError as error:
            raise forms.ValidationError(f"This {error}.") from None


class DeviceForm(forms.ModelForm[Device]):
    name = CheckedField(check_name, max_length=100, help_text="What the lab calls it.")
    site = CheckedField(check_site, max_length=50, required=False)
    address = CheckedField(
        check_address,
        max_length=253,
        help_text="An IP address or a host name. OpenWrt takes SSH only on its LAN side.",
    )
    port = forms.IntegerField(initial=22, min_value=1, max_value=65535)
    user = CheckedField(
        check_word, initial="root", max_length=64, help_text="root, or one with passwordless sudo."
    )
    jump_address = CheckedField(check_address, label="Jump host", max_length=253, required=False)
    jump_port = forms.IntegerField(
        label="Jump host's port", initial=22, min_value=1, max_value=65535, required=False
    )
    jump_user = CheckedField(
        check_word, label="Jump host's user", initial="root", max_length=64, required=False
    )
    jump_namespace = CheckedField(
        check_word,
        label="Jump host's namespace",
        max_length=64,
        required=False,
        help_text="If the device can be reached only from there, as a router's LAN side from the client's namespace.",
    )
    namespace = CheckedField(
        check_word,
        label="Network namespace",
        max_length=64,
        required=False,
        help_text="One that `ip netns` lists there. It lets one machine be both client and server.",
    )

    class Meta:
        model = Device
        fields = ["name", *ACCESS_FIELDS, "notes"]
        widgets = {"notes": forms.Textarea({"rows": 2})}
        help_texts = {"notes": "Optional. Every member can read them."}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        known = ", ".join(each.name for each in sites()) or self.instance.site
        site = self.fields["site"]
        site.help_text = f"Only this site's workers log in to it. A new name, or one of: {known}."

    def clean_site(self) -> str:
        return str(self.cleaned_data["site"] or self.instance.site)

    def clean(self) -> dict[str, Any]:
        super().clean()
        values = self.cleaned_data
        # Without a jump host, another port for it would make one device look like two.
        for name in ("jump_port", "jump_user", "jump_namespace"):
            if name in values and not (values.get("jump_address") and values[name]):
                values[name] = Device._meta.get_field(name).get_default()  # type: ignore[union-attr]
        return values

    @property
    def changed_fields(self) -> list[str]:
        """Unlike `changed_data`, this compares the values as they would be stored."""
        return [name for name, value in self.cleaned_data.items() if value != self.initial[name]]


class InstallForm(forms.Form):
    """Only what every benchmark needs starts ticked: all tunnels together would overfill a small router."""

    wanted = forms.MultipleChoiceField(error_messages={"required": "Tick at least one tunnel or tool."})
    relay_feeds = forms.MultipleChoiceField(
        label="Feeds for the worker to fetch",
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="Only for a router without internet. The addresses come from the device: tick those you trust.",
    )

    def __init__(self, data: Any, facts: Facts) -> None:
        self.on_offer = {each.key: each.packages for each in readiness(facts) if each.packages}
        super().__init__(data, initial={"wanted": [COMMON]})
        for name, values in (("wanted", list(self.on_offer)), ("relay_feeds", facts.feeds)):
            self.fields[name].choices = [(each, each) for each in values]  # type: ignore[attr-defined]
        if not facts.feeds:
            del self.fields["relay_feeds"]

    def to_request(self) -> InstallRequest:
        packages = {package for key in self.cleaned_data["wanted"] for package in self.on_offer[key]}
        return InstallRequest(packages=sorted(packages), relay_feeds=self.cleaned_data.get("relay_feeds", []))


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


def upload_limit_bytes() -> int:
    return int(min(LARGEST_UPLOAD_MB, settings.IMAGE_BUDGET_MB) * images.MB)


class ImageChoice(forms.ModelChoiceField[Image]):
    def __init__(self, **options: Any) -> None:
        super().__init__(Image.objects.filter(is_kept=True).defer("packages"), **options)
        self.error_messages["invalid_choice"] = "That image is no longer kept. Choose another."

    def label_from_instance(self, obj: Image) -> str:
        return f"{obj}, {obj.profile or obj.target}, {obj.sha256[:8]}"


class DeviceImageForm(forms.Form):
    image = ImageChoice(empty_label="Choose an image")


class UploadForm(forms.Form):
    file = forms.FileField(
        label="Sysupgrade image", max_length=200, help_text="As it was built: do not unpack it."
    )
    note = forms.CharField(max_length=200, required=False, help_text="Optional, such as the patch it tests.")
    sha256 = forms.RegexField(
        r"\A[0-9a-fA-F]{64}(\s|\Z)",
        label="Expected SHA-256",
        required=False,
        strip=True,
        help_text="Optional. A file with another one is refused.",
        error_messages={"invalid": "A SHA-256 has 64 hexadecimal digits, as sha256sum prints them."},
    )
    version = forms.CharField(max_length=200, required=False, help_text="Such as 24.10.1 or SNAPSHOT.")
    revision = forms.CharField(
        max_length=200,
        required=False,
        help_text="From the build's `version.buildinfo`. A flash counts only if the router then reports it.",
    )
    target = forms.CharField(max_length=200, required=False, help_text="Such as x86/64.")
    board_names = forms.CharField(
        label="Boards",
        max_length=2000,
        required=False,
        help_text="As in `/tmp/sysinfo/board_name`, with spaces between them. None for x86 or armsr.",
    )

    def keep(self, user: User) -> Image:
        """Raises UserError. What the file says of itself counts over what was typed."""
        values = self.cleaned_data
        with tempfile.TemporaryDirectory(dir=images.incoming_folder()) as folder:
            path = Path(folder) / "upload"
            with path.open("wb") as file:
                file.writelines(values["file"].chunks())
            said = images.metadata_of(path)
            fields = {name: getattr(said, name) or values[name] for name in _ASKED}
            if missing := [name for name in _ASKED if not fields[name]]:
                raise UserError(
                    f"The file does not give its {', '.join(missing)}. If you are sure that it is a "
                    "sysupgrade image, fill that in below and choose the file again."
                )
            board_names = list(said.board_names) or values["board_names"].split()
            if not board_names and not is_generic(fields["target"]):
                raise UserError(
                    f"The file names no board, and one image does not serve every board of {fields['target']}. "
                    "Fill in its boards below and choose the file again."
                )
            if values["sha256"]:
                fields["sha256"] = values["sha256"][:64].lower()
            image = images.keep(
                path,
                source=Image.Source.UPLOAD,
                file_name=values["file"].name,
                board_names=board_names,
                note=values["note"],
                uploaded_by=user,
                **fields,
            )
        audit.record(user, "uploaded", image)
        return image
