from typing import Any

from django import forms

from backend.health.power import switches
from backend.health.power.contract import Switch

# The template gives these their places, and folds the others away.
_PROMINENT = ("kind", "number", "url", "user", "password")


class PlugForm(forms.Form):
    """Has the settings of every kind of switch. No stored text comes back to the browser, as it may be secret."""

    kind = forms.ChoiceField(choices=lambda: [(kind, each.title) for kind, each in switches().items()])
    switch: Switch  # once it is valid

    def __init__(self, data: Any, stored: Switch | None) -> None:
        super().__init__(data)
        schemas = [each.model_json_schema() for each in switches().values()]
        for name, setting in (each for schema in schemas for each in schema["properties"].items()):
            is_needed = all(name in schema.get("required", ()) for schema in schemas)
            self.fields.setdefault(name, _field(setting, is_needed))
        if stored:
            # Otherwise a new password would quietly move the device to the first outlet.
            kept = {
                name: value for name, value in stored if not isinstance(self.fields[name], forms.CharField)
            }
            self.initial = {"kind": stored.kind, **kept}

    def clean(self) -> dict[str, Any]:
        values = self.cleaned_data
        if self.errors:
            return values
        kind = switches()[values["kind"]]
        given = {name: value for name, value in values.items() if name != "kind" and value not in ("", None)}
        for name in given.keys() - kind.model_fields.keys():
            if self.fields[name].initial is None:
                self.add_error(
                    name, "This kind of plug has no such setting. Empty this, or choose another kind."
                )
        for name, setting in kind.model_fields.items():
            if setting.is_required() and name not in given:
                self.add_error(name, self.fields[name].error_messages["required"])
        if not self.errors:
            self.switch = kind(**given)
            for name, error in self.switch.errors().items():
                self.add_error(name, error)
        return values

    @property
    def other_fields(self) -> list[forms.BoundField]:
        return [each for each in self if each.name not in _PROMINENT]

    @property
    def shows_other_fields(self) -> bool:
        return any(each.errors or (each.value() and each.field.initial is None) for each in self.other_fields)


def _field(setting: dict[str, Any], is_needed: bool) -> forms.Field:
    """From a setting's JSON schema."""
    initial = None if setting.get("default") == "" else setting.get("default")
    common: dict[str, Any] = {
        "label": setting["title"],
        "help_text": setting.get("description", ""),
        "initial": initial,
        "required": is_needed or initial is not None,
    }
    if "enum" in setting:
        return forms.ChoiceField(choices=[(each, each) for each in setting["enum"]], **common)
    if setting["type"] == "integer":
        return forms.IntegerField(
            min_value=setting.get("minimum"), max_value=setting.get("maximum"), **common
        )
    if setting.get("format") == "password":
        common |= {"strip": False, "widget": forms.PasswordInput({"autocomplete": "new-password"})}
    return forms.CharField(max_length=setting.get("maxLength"), **common)
