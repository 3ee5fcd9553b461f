"""The finder's question."""

from typing import Any

from django import forms

from backend.bench.tunnels import tunnels
from backend.public.finder.verdicts import Needs
from backend.public.leaderboard.forms import offer, stored_text


class FinderForm(forms.Form):
    line_mbps = forms.FloatField(label="Line speed (Mbit/s)", min_value=0.1, max_value=400_000)
    tunnel = stored_text("Tunnel")
    encrypted = forms.BooleanField(label="Encrypted", required=False)
    through_nat = forms.BooleanField(label="Through NAT", required=False)
    ipv6 = forms.BooleanField(label="IPv6 inside", required=False)
    layer_2 = forms.BooleanField(label="Layer 2", required=False)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        offer(self, "tunnel", tunnels().keys() - {"none"})

    def clean_tunnel(self) -> str | None:
        name: str | None = self.cleaned_data["tunnel"]
        if name and (name == "none" or name not in tunnels()):
            raise forms.ValidationError("There is no such tunnel. Choose one from the list.")
        return name

    def need_fields(self) -> list[forms.BoundField]:
        return [each for each in self if each.widget_type == "checkbox"]

    def needs(self) -> Needs:
        asked = dict(self.cleaned_data)
        return Needs(round(asked.pop("line_mbps") * 1e6), **asked)
