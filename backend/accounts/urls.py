"""Of allauth's pages, only those that the site uses: each has a template of ours."""

from functools import wraps
from typing import Any

from allauth.account import views as account
from allauth.mfa.base import views as mfa
from allauth.mfa.totp import views as totp
from allauth.socialaccount import views as social
from allauth.socialaccount.providers.github import views as github
from django.conf import settings
from django.http import Http404, HttpRequest
from django.http.response import HttpResponseBase
from django.urls import include, path, re_path
from django.views.decorators.cache import never_cache

from backend.accounts import views
from backend.accounts.access import View
from backend.accounts.audit_log import audit_log
from backend.accounts.second_factor import CodeView


def _if_github_is_on(view: View) -> View:
    @wraps(view)
    def guarded(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        if not settings.GITHUB_LOGIN:
            raise Http404
        return view(request, *args, **kwargs)

    return guarded


_ACCOUNT = [
    path("login/", account.login, name="account_login"),
    path("logout/", account.logout, name="account_logout"),
    path("signup/", account.signup, name="account_signup"),
    path("inactive/", account.account_inactive, name="account_inactive"),
    path("email/", account.email, name="account_email"),
    path("confirm-email/", account.email_verification_sent, name="account_email_verification_sent"),
    re_path(r"^confirm-email/(?P<key>[-:\w]+)/$", account.confirm_email, name="account_confirm_email"),
    path("reauthenticate/", account.reauthenticate, name="account_reauthenticate"),
    path(
        "reauthenticate/code/",
        account.request_reauthentication_code,
        name="account_request_reauthentication_code",
    ),
    path(
        "reauthenticate/code/confirm/",
        account.confirm_reauthentication_code,
        name="account_confirm_reauthentication_code",
    ),
    path("password/change/", account.password_change, name="account_change_password"),
    path("password/set/", account.password_set, name="account_set_password"),
    path("password/reset/", account.password_reset, name="account_reset_password"),
    path("password/reset/done/", account.password_reset_done, name="account_reset_password_done"),
    path(
        "password/reset/key/done/",
        account.password_reset_from_key_done,
        name="account_reset_password_from_key_done",
    ),
    re_path(
        r"^password/reset/key/(?P<uidb36>[0-9A-Za-z]+)-(?P<key>.+)/$",
        account.password_reset_from_key,
        name="account_reset_password_from_key",
    ),
    path("tokens/", views.tokens, name="tokens"),
    path("tokens/<int:pk>/revoke/", views.token_revoke, name="token_revoke"),
]
_SECOND_FACTOR = [
    path("", mfa.index, name="mfa_index"),
    path("code/", CodeView.as_view(), name="mfa_authenticate"),
    path("confirm/", mfa.reauthenticate, name="mfa_reauthenticate"),
    path("on/", never_cache(totp.activate_totp), name="mfa_activate_totp"),
    path("off/", totp.deactivate_totp, name="mfa_deactivate_totp"),
    path("recovery-codes/", include("allauth.mfa.recovery_codes.urls")),
]
_GITHUB = [
    path("", _if_github_is_on(social.connections), name="socialaccount_connections"),
    path("login/", _if_github_is_on(github.oauth2_login), name="github_login"),
    path("login/callback/", _if_github_is_on(github.oauth2_callback), name="github_callback"),
    path("login/cancelled/", _if_github_is_on(social.login_cancelled), name="socialaccount_login_cancelled"),
    path("signup/", _if_github_is_on(social.signup), name="socialaccount_signup"),
]

urlpatterns = [
    path("accounts/", include(_ACCOUNT)),
    path("accounts/second-factor/", include(_SECOND_FACTOR)),
    path("accounts/github/", include(_GITHUB)),
    path("audit/", audit_log, name="audit_log"),
    path("members/", views.members, name="members"),
    path("members/<int:pk>/", views.member_edit, name="member_edit"),
    path("members/<int:pk>/password/", views.member_password, name="member_password"),
]
