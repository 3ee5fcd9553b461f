"""allauth's forms, in the site's words."""

from typing import Any

from allauth.account import forms as account
from allauth.mfa.base import forms as mfa
from allauth.mfa.totp import forms as totp
from allauth.socialaccount import forms as social
from django import forms

from backend.accounts.names import RULE

_LABELS = {
    "login": "User name or mail address",
    "username": "User name",
    "email": "Mail address",
    "oldpassword": "Current password",
    "password2": "The same again",
}
_HELP = {
    "username": f"It is shown with your results, and cannot be changed. {RULE}",
    "password1": "At least 8 characters, and not a common password.",
}


class Worded(forms.Form):
    helps = _HELP

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name, field in self.fields.items():
            field.label = _LABELS.get(name) or str(field.label).capitalize()
            # allauth's help is HTML, which the site's forms show as text.
            field.help_text = self.helps.get(name, "")
            field.widget.attrs.pop("placeholder", None)


class LoginForm(Worded, account.LoginForm): ...  # type: ignore[misc]


class SignupForm(Worded, account.SignupForm): ...  # type: ignore[misc]


class GitHubSignupForm(Worded, social.SignupForm): ...  # type: ignore[misc]


class AddEmailForm(Worded, account.AddEmailForm): ...  # type: ignore[misc]


class ChangePasswordForm(Worded, account.ChangePasswordForm): ...  # type: ignore[misc]


class SetPasswordForm(Worded, account.SetPasswordForm): ...  # type: ignore[misc]


class ResetPasswordForm(Worded, account.ResetPasswordForm): ...  # type: ignore[misc]


class ResetPasswordKeyForm(Worded, account.ResetPasswordKeyForm): ...  # type: ignore[misc]


class CodeForm(Worded, mfa.AuthenticateForm):  # type: ignore[misc]
    helps = {"code": "From your authenticator app, or one of your recovery codes."}


class ConfirmByCodeForm(Worded, mfa.ReauthenticateForm):  # type: ignore[misc]
    helps = CodeForm.helps


class FirstCodeForm(Worded, totp.ActivateTOTPForm):  # type: ignore[misc]
    helps = {"code": "The six digits that the app then shows."}


class ReauthenticateForm(Worded, account.ReauthenticateForm): ...  # type: ignore[misc]
