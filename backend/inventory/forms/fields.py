from collections.abc import Callable
from typing import Any

from django import forms


class CheckedField(forms.CharField):
    """Text that goes through one of the testbed file's checks, so that the pages accept what it does."""

    def __init__(self, check: Callable[[str], str], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.check = check
        self.widget.attrs.update(autocapitalize="none", spellcheck="false")

    def clean(self, value: Any) -> str:
        text: str = super().clean(value)
        try:
            return self.check(text) if text else ""
        except ValueError as error:
            raise forms.ValidationError(f"This {error}.") from None
