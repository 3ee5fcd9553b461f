from typing import Any

from django import forms

from backend.bench.devices.facts import Facts
from backend.bench.devices.testbeds import check_address, check_word
from backend.bench.schema import check_name
from backend.common.installation.sites import check_site
from backend.inventory.errands import InstallRequest
from backend.inventory.forms.fields import CheckedField
from backend.inventory.models import Device
from backend.inventory.services.packages import COMMON, readiness
from backend.inventory.services.workers import sites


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
        fields = [
            "name",
            "site",
            "address",
            "port",
            "user",
            "jump_address",
            "jump_port",
            "jump_user",
            "jump_namespace",
            "namespace",
            "notes",
        ]
        widgets = {"notes": forms.Textarea({"rows": 2})}
        help_texts = {"notes": "Optional. Every member can read them."}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        known = ", ".join(site.name for site in sites()) or self.instance.site
        self.fields[
            "site"
        ].help_text = f"Only this site's workers log in to it. A new name, or one of: {known}."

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
