from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from backend.accounts.models import ApiToken, User
from backend.accounts.tokens import issue_token
from backend.bench.errors import UserError
from tests.support.records import make_user

pytestmark = pytest.mark.django_db


def get(route, secret):
    response = Client().get(f"/api/v1/{route}", headers={"Authorization": f"Bearer {secret}"})
    return response.status_code, response.json().get("detail", "")


def test_a_token_opens_the_api_expires_and_is_not_stored():
    token, secret = issue_token(make_user(), "ci")
    assert get("jobs", secret) == (200, "")
    assert secret not in str(ApiToken.objects.values().get())
    assert ApiToken.objects.get().last_used_at
    assert token.expires_at - token.created_at <= timedelta(days=90)


@pytest.mark.parametrize("route", ["jobs", "submissions"])
def test_an_expired_token_opens_nothing_and_says_so(route):
    _, secret = issue_token(make_user(), "ci")
    ApiToken.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    status, detail = get(route, secret)
    assert status == 401
    assert "expired on" in detail


def test_a_disabled_users_token_opens_nothing():
    _, secret = issue_token(make_user(), "ci")
    User.objects.update(is_active=False)
    assert get("jobs", secret)[0] == 401


@pytest.mark.parametrize(
    ("scope", "own", "other", "lacking"),
    [("lab", "jobs", "submissions", "submit"), ("submit", "submissions", "jobs", "lab")],
)
def test_a_token_opens_only_its_scope(scope, own, other, lacking):
    _, secret = issue_token(make_user(), "ci", scopes=[scope])
    assert get(own, secret)[0] == 200
    status, detail = get(other, secret)
    assert status == 403
    assert f"lacks the scope '{lacking}'" in detail


def test_a_scope_gives_no_more_than_its_owners_role():
    _, secret = issue_token(make_user(), "ci")
    User.objects.update(is_lab_member=False)
    assert (get("jobs", secret)[0], get("submissions", secret)[0]) == (403, 200)
    with pytest.raises(UserError, match="your role allows: submit"):
        issue_token(User.objects.get(), "ci", scopes=["lab"])


@pytest.mark.parametrize("name", [" ", "x" * 101, "a\0b"])
def test_a_bad_name_is_refused(name):
    with pytest.raises(UserError, match="name"):
        issue_token(make_user(), name)
