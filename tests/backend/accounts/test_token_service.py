from datetime import timedelta

import pytest
from django.utils import timezone

from backend.accounts.models import ApiToken, User
from backend.accounts.tokens import issue_token, user_with_token
from backend.bench.errors import UserError
from tests.support.records import make_user

pytestmark = pytest.mark.django_db


def test_a_token_finds_its_user_and_is_not_stored():
    token, secret = issue_token(make_user(), "ci")
    assert user_with_token(secret) == token.user
    assert secret not in str(ApiToken.objects.values().get())
    assert ApiToken.objects.get().last_used_at


def test_an_expired_token_opens_nothing():
    _, secret = issue_token(make_user(), "ci")
    ApiToken.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    assert user_with_token(secret) is None


def test_a_disabled_users_token_opens_nothing():
    _, secret = issue_token(make_user(), "ci")
    User.objects.update(is_active=False)
    assert user_with_token(secret) is None


@pytest.mark.parametrize("name", [" ", "x" * 101, "a\0b"])
def test_a_bad_name_is_refused(name):
    with pytest.raises(UserError, match="name"):
        issue_token(make_user(), name)
