import pytest
from allauth.account.models import EmailAddress
from django.utils import timezone

from backend.accounts.models import User
from backend.accounts.signups import UNCONFIRMED_LIFETIME
from backend.submissions.quotas import delete_expired

pytestmark = pytest.mark.django_db


def test_only_old_sign_ups_that_nobody_confirmed_lose_their_name():
    now = timezone.now()
    differences = {
        "forgotten": {},
        "recent": {"date_joined": now},
        "confirmed": {},
        "seen": {"last_login": now},
        "vouched": {"needs_verified_email": False},
        "trusted": {"is_moderator": True},
        "banned": {"is_active": False},
    }
    for name, fields in differences.items():
        usual = {"needs_verified_email": True, "date_joined": now - UNCONFIRMED_LIFETIME}
        user = User.objects.create(username=name, **usual | fields)
        EmailAddress.objects.create(user=user, email=f"{name}@example.org", verified=name == "confirmed")

    delete_expired()

    assert differences.keys() - User.objects.values_list("username", flat=True) == {"forgotten"}
