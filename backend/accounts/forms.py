"""The forms for members and tokens."""

from datetime import datetime, timedelta
from typing import Any

from django import forms
from django.db.models import Q, QuerySet
from django.utils import timezone

from backend.accounts.models import ApiToken, User
from backend.accounts.signups import RULE, check_user_name
from backend.accounts.tokens import DEFAULT_LIFETIME_DAYS

_ROLES = {"is_lab_member": "Lab member", "is_moderator": "Moderator", "is_operator": "Operator"}
_ROLE_HELP = {"is_operator": "May do all of that, and change the inventory, accounts and anyone's jobs."}
_HOLDERS = {
    "contributor": Q(is_lab_member=False, is_moderator=False, is_operator=False),
    "lab-member": Q(is_lab_member=True),
    "moderator": Q(is_moderator=True),
    "operator": Q(is_operator=True),
}


class MemberSearch(forms.Form):
    q = forms.CharField(label="Name or mail address", required=False)
    role = forms.ChoiceField(
        choices={"": "Any"} | {role: role.replace("-", " ").capitalize() for role in _HOLDERS}, required=False
    )

    def narrow(self, users: QuerySet[User]) -> QuerySet[User]:
        if not self.is_valid():
            return users.none()
        text, role = self.cleaned_data["q"], self.cleaned_data["role"]
        return users.filter(Q(username__icontains=text) | Q(email__icontains=text), _HOLDERS.get(role, Q()))


class NewMemberForm(forms.ModelForm[User]):
    class Meta:
        model = User
        fields = ["username", *_ROLES]
        labels = {"username": "User name"} | _ROLES
        help_texts = {"username": f"{RULE} A password is made for them."} | _ROLE_HELP

    def clean_username(self) -> str:
        name: str = self.cleaned_data["username"]
        check_user_name(name)
        # Logging in ignores case.
        if User.objects.filter(username__iexact=name).exists():
            raise forms.ValidationError("Somebody has this user name already.")
        return name


class MemberForm(forms.ModelForm[User]):
    class Meta:
        model = User
        fields = [*_ROLES, "is_active", "needs_verified_email"]
        labels = _ROLES | {"needs_verified_email": "Needs a verified mail address to log in"}
        help_texts = _ROLE_HELP | {
            "is_active": "A deactivated account can neither log in nor use its tokens. Its waiting and running "
            "jobs are cancelled. Its ended jobs and its results stay.",
            "needs_verified_email": "Turn it off for someone you know whom mail does not reach.",
        }

    def save(self, commit: bool = True) -> User:
        if not self.instance.is_operator:
            # Or they could take the role back through Django's admin.
            self.instance.is_staff = self.instance.is_superuser = False
        return super().save(commit)

    def describe_changes(self) -> str:
        return "; ".join(
            f"{self[name].label}: {'on' if self.cleaned_data[name] else 'off'}" for name in self.changed_data
        )


class TokenForm(forms.Form):
    name = forms.CharField(max_length=100, help_text="What it is for.")
    lifetime_days = forms.TypedChoiceField(
        label="Expires",
        choices={7: "In a week", 30: "In 30 days", 90: "In 90 days", 365: "In a year"},
        coerce=int,
        initial=DEFAULT_LIFETIME_DAYS,
    )

    def __init__(self, *args: Any, user: User) -> None:
        super().__init__(*args)
        self.fields["scopes"] = forms.MultipleChoiceField(
            choices={scope: ApiToken.Scope(scope).label for scope in user.scopes},
            initial=[ApiToken.Scope.SUBMIT],
            widget=forms.CheckboxSelectMultiple,
        )

    def expires_at(self) -> datetime:
        return timezone.now() + timedelta(days=self.cleaned_data["lifetime_days"])
