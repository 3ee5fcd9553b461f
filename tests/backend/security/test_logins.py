"""Limits on guessing, and what ends access."""

import re

import pytest
from django.core import mail
from django.test import Client

from backend.accounts.api import MOST_UNKNOWN_TOKENS
from backend.accounts.models import AuditEntry, User
from tests.support.walking import by_session, by_token, user_in

PASSWORD = "the right one"
NEW = {"password1": "quite another one", "password2": "quite another one"}


@pytest.fixture(params=["with Redis", "without Redis"])
def _either_cache(request, settings, tmp_path):
    if request.param == "without Redis":
        settings.CACHES = {"default": settings.CACHES["default"] | {"LOCATION": f"unix://{tmp_path}/absent"}}


@pytest.fixture
def iris():
    return User.objects.create_user("iris", "iris@example.org", PASSWORD, is_lab_member=True)


def logs_in(login, password=PASSWORD, **request):
    return (
        Client().post("/accounts/login/", {"login": login, "password": password}, **request).status_code
        == 302
    )


def lockouts():
    return list(AuditEntry.objects.filter(action="locked out").values_list("subject", "detail"))


@pytest.mark.usefixtures("_either_cache")
def test_five_failures_lock_a_name_whatever_the_address_host_or_spelling(iris):
    for number, name in enumerate(["iris", "IRIS", "Iris", "\u0131ris", "iri\u017f"]):
        assert not logs_in(
            name, "wrong", REMOTE_ADDR=f"198.18.0.{number}", HTTP_HOST=f"localhost:{number + 1}"
        )
    assert [logs_in("iris", REMOTE_ADDR="198.18.0.9") for _ in range(2)] == [False, False]
    assert lockouts() == [(f"user:{iris.pk}", "Too many failed logins, the last from 198.18.0.9")]


@pytest.mark.usefixtures("_either_cache")
def test_ten_failures_lock_an_address_whatever_it_claims_to_forward(iris):
    for number in range(11):
        logs_in(f"my password {number}", HTTP_X_FORWARDED_FOR=f"198.18.0.{number}")
    assert lockouts() == [("", "Too many failed logins, the last from 127.0.0.1")]
    assert (logs_in("iris"), logs_in("iris", REMOTE_ADDR="198.18.0.1")) == (False, True)


def test_the_admin_has_no_form_that_asks_for_a_password():
    root = user_in("superuser")
    root.set_password(PASSWORD)
    root.save()
    staff = by_session(user_in("superuser"))
    staff.post("/admin/login/", {"username": root.username, "password": PASSWORD})
    assert staff.session["_auth_user_id"] != str(root.pk)
    assert staff.get("/admin/password_change/").url == "/accounts/password/change/"


@pytest.mark.usefixtures("_either_cache")
def test_guessing_tokens_locks_the_address_but_repeating_one_does_not(iris):
    def status(token):
        return Client().get("/api/v1/plans", headers={"Authorization": f"Bearer {token}"}).status_code

    right = by_token(iris)
    assert {status("revoked") for _ in range(MOST_UNKNOWN_TOKENS + 1)} == {401}
    assert right.get("/api/v1/plans").status_code == 200
    assert {status(f"guess-{number}") for number in range(MOST_UNKNOWN_TOKENS - 1)} == {401}
    refusal = right.get("/api/v1/plans")
    assert (refusal.status_code, refusal["Retry-After"], status("another")) == (429, "300", 429)
    assert right.get("/api/v1/plans", REMOTE_ADDR="198.18.0.1").status_code == 200
    assert lockouts() == [("", "Too many unknown tokens, the last from 127.0.0.1")]


def change_it(user):
    by_session(user).post("/accounts/password/change/", {"oldpassword": PASSWORD} | NEW)


def reset_it(user):
    client = Client()
    client.post("/accounts/password/reset/", {"email": user.email})
    link = re.search(r"/accounts/password/reset/key/\S+", mail.outbox[-1].body)[0]
    client.post(client.get(link).url, NEW)


def have_it_replaced(user):
    by_session(user_in("operator")).post(f"/members/{user.pk}/password/")


def have_it_set_in_the_admin(user):
    by_session(user_in("superuser")).post(f"/admin/accounts/user/{user.pk}/password/", NEW)


def lose_the_role(user):
    by_session(user_in("operator")).post(f"/members/{user.pk}/", {"is_active": "on"})


def be_deactivated(user):
    by_session(user_in("operator")).post(f"/members/{user.pk}/", {"is_lab_member": "on"})


@pytest.mark.parametrize(
    ("act", "status", "action"),
    [
        (change_it, 401, "password changed"),
        (reset_it, 401, "password reset"),
        (have_it_replaced, 401, "password replaced"),
        (have_it_set_in_the_admin, 401, "changed in the admin"),
        (lose_the_role, 403, "account changed"),
        (be_deactivated, 401, "account changed"),
    ],
)
def test_a_new_password_or_a_lost_role_ends_access_and_is_recorded(iris, act, status, action):
    clients = by_session(iris), by_token(iris)
    assert [each.get("/api/v1/jobs").status_code for each in clients] == [200, 200]
    act(iris)
    assert [each.get("/api/v1/jobs").status_code for each in clients] == [status, status]
    assert list(AuditEntry.objects.values_list("action", "subject")) == [(action, f"user:{iris.pk}")]


def test_a_login_that_only_strengthens_the_stored_hash_keeps_the_tokens(iris, settings):
    script = by_token(iris)
    settings.PASSWORD_HASHERS = [
        "django.contrib.auth.hashers.ScryptPasswordHasher",
        *settings.PASSWORD_HASHERS,
    ]
    assert logs_in("iris")
    assert User.objects.get(pk=iris.pk).password.startswith("scrypt")
    assert script.get("/api/v1/jobs").status_code == 200
