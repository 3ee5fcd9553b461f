from datetime import datetime, timedelta
from typing import Any

from allauth.account import forms as allauth_forms
from django import forms
from django.utils import timezone

from backend.accounts.models import User

ROLES = {"member": "Member", "operator": "Operator"}


class LoginForm(allauth_forms.LoginForm):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["login"].label = "User name"
        for field in self.fields.values():
            field.widget.attrs.pop("placeholder", None)


class ChangePasswordForm(allauth_forms.ChangePasswordForm):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["password1"].help_text = "At least 8 characters, and not a common password."
        for field in self.fields.values():
            field.label = field.label.capitalize()
            field.widget.attrs.pop("placeholder", None)


def _give_role(user: User, role: str) -> None:
    user.is_lab_member = role in ROLES
    user.is_operator = role == "operator"
    if not user.is_operator:
        # Or they could take the role back through Django's admin.
        user.is_staff = user.is_superuser = False


class NewMemberForm(forms.ModelForm[User]):
    role = forms.ChoiceField(choices=ROLES)

    class Meta:
        model = User
        fields = ["username"]
        labels = {"username": "User name"}
        help_texts = {"username": "Letters, digits and @ . + - _. A password is made for them."}

    def clean_username(self) -> str:
        name: str = self.cleaned_data["username"]
        # Logging in ignores case.
        if User.objects.filter(username__iexact=name).exists():
            raise forms.ValidationError("Somebody has this user name already.")
        return name

    def save(self, commit: bool = True) -> User:
        _give_role(self.instance, self.cleaned_data["role"])
        return super().save(commit)


class MemberForm(forms.ModelForm[User]):
    role = forms.ChoiceField(choices=ROLES | {"none": "No lab access"}, widget=forms.RadioSelect)
    field_order = ["role", "is_active"]

    class Meta:
        model = User
        fields = ["is_active"]
        help_texts = {
            "is_active": "A deactivated account can neither log in nor use its tokens. Its jobs stay."
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        user = self.instance
        self.initial["role"] = "operator" if user.is_operator else "member" if user.is_lab_member else "none"

    def save(self, commit: bool = True) -> User:
        _give_role(self.instance, self.cleaned_data["role"])
        return super().save(commit)


class TokenForm(forms.Form):
    name = forms.CharField(max_length=100, help_text="What it is for.")
    lifetime_days = forms.TypedChoiceField(
        label="Expires",
        choices={30: "In 30 days", 90: "In 90 days", 365: "In a year", 0: "Never"},
        coerce=int,
        initial=90,
    )

    def expires_at(self) -> datetime | None:
        days = self.cleaned_data["lifetime_days"]
        return timezone.now() + timedelta(days=days) if days else None
