"""The filters of the leaderboard, for its page and its API route alike, and the finder's question."""

from collections.abc import Iterable, Mapping
from typing import Any

from django import forms

from backend.bench.results.categories import UNKNOWN, Category
from backend.bench.tunnels import tunnels
from backend.common.pages import Menu
from backend.inventory.models import HardwareModel
from backend.public.finder.verdicts import Needs
from backend.public.leaderboard.facets import FILTERS
from backend.public.leaderboard.figures import METRICS
from backend.public.leaderboard.stored import facet_id
from backend.public.leaderboard.wording import (
    FIELD_LABELS,
    ORIGIN_WORDS,
    VALUE_WORDS,
    metric_title,
    value_words,
)

_ANY = ("", "Any")
_MAIN_FIELDS = ("q", "tunnel", "security", "topology", "direction", "payload")


def _choice(label: str, words: Mapping[Any, str], **options: Any) -> forms.TypedChoiceField:
    choices = [_ANY, *words.items()]
    options = {"required": False, "empty_value": None, "widget": Menu} | options
    return forms.TypedChoiceField(label=label, choices=choices, **options)


def _category_choice(field: str) -> forms.TypedChoiceField:
    return _choice(FIELD_LABELS[field], VALUE_WORDS[field] | {UNKNOWN: UNKNOWN})


def _switch(label: str, on: str, off: str, **options: Any) -> forms.TypedChoiceField:
    return _choice(label, {"false": off, "true": on}, coerce=lambda text: text == "true", **options)


def _stored_text(label: str, **options: Any) -> forms.CharField:
    """Its choices come from the results, and any other text just matches none."""
    return forms.CharField(
        label=label, required=False, max_length=220, empty_value=None, widget=Menu, **options
    )


class BoardFilter(forms.Form):
    q = forms.CharField(label="Name, alias or SoC", required=False, max_length=100, widget=forms.SearchInput)
    tunnel = _stored_text("Tunnel")
    security = _category_choice("security")
    topology = _category_choice("topology")
    direction = _category_choice("direction")
    payload = _category_choice("payload")
    firmware_series = _stored_text("Firmware series")
    soc = _stored_text("SoC")
    architecture = _stored_text("Architecture")
    origin = _choice("Origin", ORIGIN_WORDS)
    tuned = _switch("Set-up", "tuned", "stock")
    traffic = _category_choice("traffic")
    streams = _category_choice("streams")
    datapath = _category_choice("datapath")
    outer_transport = _category_choice("outer_transport")
    compression = _stored_text("Compression")
    medium = _category_choice("medium")
    line = _choice(FIELD_LABELS["line"], VALUE_WORDS["line"])
    cipher = _stored_text("Exact cipher")
    payload_bytes = forms.IntegerField(
        label="Exact payload (B)", required=False, min_value=1, max_value=10**6
    )
    ip_version = _choice("IP version", {4: "IPv4", 6: "IPv6"}, coerce=int)
    firewall = _stored_text("Firewall")
    nat = _switch("NAT", "on", "off")
    flow_offloading = _choice("Flow offloading", {name: name for name in ("off", "software", "hardware")})
    sort = _choice("Sort", {each: metric_title(each, None) for each in METRICS}, widget=forms.HiddenInput)
    virtual = _switch("Virtual", "virtual", "hardware", widget=forms.HiddenInput)
    # Links set these two. The form does not send them on, so that changing a filter can change the board.
    category = forms.CharField(label="Category", required=False, max_length=1000, empty_value=None)
    offered_bps = forms.FloatField(label="Offered rate", required=False, min_value=0)

    def clean_category(self) -> str | None:
        key: str | None = self.cleaned_data["category"]
        if key and len(Category._fields) - len(key.split("/")) not in (0, 1):
            raise forms.ValidationError("This is not the key of a category.")
        return key

    def category_fields(self) -> dict[str, str]:
        return {name: value for name in Category._fields if (value := self.cleaned_data[name]) is not None}

    def facets(self) -> list[int]:
        """Of the filters that leave results out, without choosing among boards or models."""
        return [facet_id(name, value) for name in FILTERS if (value := self.cleaned_data[name]) is not None]

    def offer(self, name: str, values: Iterable[str | None]) -> None:
        _offer(self, name, values)

    def problems(self) -> list[str]:
        return [f"{name}: {str(errors[0])[:200]}" for name, errors in self.errors.items()]

    def main_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in _MAIN_FIELDS]

    def more_fields(self) -> list[forms.BoundField]:
        left_out = (*_MAIN_FIELDS, "category", "offered_bps")
        return [each for each in self.visible_fields() if each.name not in left_out]

    def uses_more_fields(self) -> bool:
        set_by_link = "tuned" if self.data.get("category") else None
        return any(each.data for each in self.more_fields() if each.name != set_by_link)


class FinderForm(forms.Form):
    line_mbps = forms.FloatField(label="Line speed (Mbit/s)", min_value=0.1, max_value=400_000)
    tunnel = _stored_text("Tunnel")
    encrypted = forms.BooleanField(label="Encrypted", required=False)
    through_nat = forms.BooleanField(label="Through NAT", required=False)
    ipv6 = forms.BooleanField(label="IPv6 inside", required=False)
    layer_2 = forms.BooleanField(label="Layer 2", required=False)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        _offer(self, "tunnel", tunnels().keys() - {"none"})

    def clean_tunnel(self) -> str | None:
        name: str | None = self.cleaned_data["tunnel"]
        if name and (name == "none" or name not in tunnels()):
            raise forms.ValidationError("There is no such tunnel. Choose one from the list.")
        return name

    def need_fields(self) -> list[forms.BoundField]:
        return [each for each in self if each.widget_type == "checkbox"]

    def needs(self) -> Needs:
        ticks = {each.name: self.cleaned_data[each.name] for each in self.need_fields()}
        return Needs(round(self.cleaned_data["line_mbps"] * 1e6), **ticks)


class ModelChoice(forms.Form):
    model = forms.ModelChoiceField(HardwareModel.objects.shown())
    section = forms.ChoiceField(choices=[(each, each) for each in ("tunnels", "firmware")], required=False)


def _offer(form: forms.Form, name: str, values: Iterable[str | None]) -> None:
    """What was asked for stays chosen, even if no result has it."""
    known = {each for each in (*values, form.data.get(name, "")[:220]) if each}
    choices = [(each, value_words(name, each) if name in FIELD_LABELS else each) for each in known]
    form.fields[name].widget.choices = [_ANY, *sorted(choices, key=lambda each: each[1].lower())]
