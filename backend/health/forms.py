from typing import Any
from urllib.parse import urlsplit

from django import forms

from backend.bench.devices.outlets import Outlet
from backend.health.models import Plug


class PlugForm(forms.Form):
    """No stored URL or password comes back to the browser, so a change means entering them again."""

    kind = forms.ChoiceField(choices=Plug.Kind)
    url = forms.CharField(
        label="URL",
        max_length=1000,
        help_text="Of a Tasmota or Shelly plug, just `http://` and its address. Of another, the URL that switches "
        "it off, or off and on.",
    )
    number = forms.IntegerField(
        label="Outlet", initial=1, min_value=1, max_value=32, help_text="Counted from 1, also on a Shelly."
    )
    user = forms.CharField(max_length=100, required=False, help_text="`admin` if empty.")
    password = forms.CharField(
        max_length=200,
        required=False,
        strip=False,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text="If the plug has one.",
    )
    on_url = forms.CharField(label="URL that switches it on", max_length=1000, required=False)
    method = forms.ChoiceField(choices=[(each, each) for each in ("GET", "POST", "PUT")])

    def clean_url(self) -> str:
        return _checked_url(self.cleaned_data["url"])

    def clean_on_url(self) -> str:
        return self.cleaned_data["on_url"] and _checked_url(self.cleaned_data["on_url"])

    def clean(self) -> dict[str, Any]:
        values = self.cleaned_data
        if self.errors:
            return values
        outlet = Outlet(**values)
        parts = urlsplit(outlet.url)
        if outlet.is_known_kind and (parts.path.strip("/") or parts.query):
            self.add_error("url", "Give only `http://` and the plug's address. tunnelbench adds the rest.")
        if outlet.kind != "off-and-on":
            if outlet.on_url:
                self.add_error(
                    "on_url", "This kind of plug takes one URL. Empty this, or choose another kind."
                )
        elif outlet.on_url in ("", outlet.url):
            self.add_error("on_url", "Give the URL that switches it on. It must differ from the one for off.")
        if outlet.user and not outlet.password:
            self.add_error("password", "Give the password too, or leave the user empty.")
        return values

    def to_outlet(self) -> Outlet:
        return Outlet(**self.cleaned_data)


def _checked_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        is_whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_whole = False
    if not is_whole:
        raise forms.ValidationError("Start with `http://` or `https://`, and then the plug's address.")
    if "@" in parts.netloc:
        raise forms.ValidationError("Put the user and the password in their own fields.")
    if not (url.isascii() and url.isprintable()) or " " in url or "#" in url:
        raise forms.ValidationError(
            "Write a space as `%20`, and encode `#` and letters beyond ASCII likewise."
        )
    return url
