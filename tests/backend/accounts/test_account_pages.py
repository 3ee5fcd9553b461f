import pytest
from django.apps import apps
from django.contrib import admin
from django.test import Client

from backend.accounts import audit
from backend.accounts.models import ApiToken, User
from backend.accounts.tokens import find_token
from backend.inventory.models import LabKey
from tests.support.records import make_user

pytestmark = pytest.mark.usefixtures("fresh_site")


def log_in(name, password):
    return Client().post("/accounts/login/", {"login": name, "password": password})


def test_an_added_member_logs_in_with_the_password_that_is_shown_once(operator):
    password = operator.post("/members/", {"username": "new", "is_lab_member": "on"}).context["password"]
    assert log_in("new", password).url == "/"
    assert password not in operator.get("/members/").text
    assert User.objects.filter(username="new", is_lab_member=True, is_operator=False).exists()


def test_a_user_name_cannot_differ_by_case_alone(lab, operator):
    response = operator.post("/members/", {"username": make_user().username.upper()})
    assert "has this user name already" in response.text


def test_a_deactivated_member_is_locked_out(lab, member, operator):
    password = operator.post(f"/members/{lab.member.pk}/password/").context["password"]
    operator.post(f"/members/{lab.member.pk}/", {"is_lab_member": "on"})
    assert member.get("/jobs/").status_code == 302
    assert log_in(lab.member.username, password).url == "/accounts/inactive/"


def test_an_operator_cannot_change_their_own_role_or_take_over_an_admin(lab, operator):
    for user in (lab.operator, make_user(is_superuser=True)):
        assert operator.post(f"/members/{user.pk}/", {}).status_code == 403
        assert operator.post(f"/members/{user.pk}/password/").status_code == 403


def test_a_demoted_operator_loses_the_admin_too(logged_in):
    first, second = (make_user(is_operator=True, is_staff=True, is_superuser=True) for _ in range(2))
    logged_in(first).post(f"/members/{second.pk}/", {"is_lab_member": "on", "is_active": "on"})
    assert logged_in(second).get("/admin/", follow=True).status_code == 403


def test_a_member_changes_their_password(lab, logged_in):
    lab.member.set_password("the old one")
    lab.member.save()
    new = {"oldpassword": "the old one", "password1": "a newer phrase", "password2": "a newer phrase"}
    assert logged_in(lab.member).post("/accounts/password/change/", new, follow=True).status_code == 200
    assert log_in(lab.member.username, "a newer phrase").status_code == 302


def test_an_operator_finds_an_account_among_many_and_each_change_is_audited(lab, operator):
    User.objects.bulk_create(User(username=f"many-{number:03}") for number in range(120))
    wanted = make_user(is_lab_member=False, email="needle@example.org")
    assert len(operator.get("/members/").context["page"]) == 50
    assert list(operator.get("/members/?q=NEEDLE").context["page"]) == [wanted]
    assert not operator.get("/members/?q=%00").context["page"]
    operator.post(f"/members/{wanted.pk}/", {"is_moderator": "on", "is_active": "on"})
    assert list(operator.get("/members/?role=moderator").context["page"]) == [wanted]
    operator.post(f"/members/{wanted.pk}/password/")
    assert [(each.actor, each.action, each.detail) for each in audit.trail(wanted)] == [
        (lab.operator, "password replaced", ""),
        (lab.operator, "account changed", "Moderator: on"),
    ]
    assert "Moderator: on" in operator.get(f"/members/{wanted.pk}/").text


def test_a_contributor_makes_tokens_that_expire_and_cannot_use_the_lab(logged_in):
    client = logged_in(make_user(is_lab_member=False))
    for days, scope in (("0", "submit"), ("30", "lab")):
        client.post("/accounts/tokens/", {"name": "script", "lifetime_days": days, "scopes": scope})
    assert not ApiToken.objects.exists()
    client.post("/accounts/tokens/", {"name": "script", "lifetime_days": "30", "scopes": "submit"})
    assert ApiToken.objects.get().scopes == ["submit"]


def test_wrong_passwords_are_limited_and_the_admin_is_no_way_round(client):
    User.objects.create_superuser("admin", password="the right one")
    for _ in range(5):
        log_in("admin", "a wrong one")
    assert "Too many failed login attempts" in log_in("admin", "the right one").text
    response = client.post("/admin/login/", {"username": "admin", "password": "the right one"})
    assert response.url.startswith("/accounts/login/")
    assert client.get("/admin/").status_code == 302


def test_a_token_is_shown_once_and_works_until_revoked(lab, member, operator):
    response = member.post("/accounts/tokens/", {"name": "script", "lifetime_days": "30", "scopes": "lab"})
    secret = response.context["secret"]
    assert secret in response.text
    assert "no-store" in response["Cache-Control"]
    assert secret not in member.get("/accounts/tokens/").text
    revoke = f"/accounts/tokens/{ApiToken.objects.get(name='script').pk}/revoke/"
    assert operator.post(revoke).status_code == 404
    assert (find_token(secret).user, find_token(secret).scopes) == (lab.member, ["lab"])
    member.post(revoke)
    assert find_token(secret) is None


def test_the_admin_opens_every_row_and_holds_no_keys(lab, logged_in):
    client = logged_in(make_user(is_staff=True, is_superuser=True))
    registered = [model for model in apps.get_models() if admin.site.is_registered(model)]
    assert not {LabKey, ApiToken} & set(registered)
    for model in registered:
        url = f"/admin/{model._meta.app_label}/{model._meta.model_name}/"
        assert client.get(url).status_code == 200
        if row := model.objects.first():
            assert client.get(f"{url}{row.pk}/change/").status_code == 200


def test_logging_in_works_and_is_still_limited_while_redis_is_down(client, settings, tmp_path):
    settings.CACHES = {"default": settings.CACHES["default"] | {"LOCATION": f"unix://{tmp_path}/gone"}}
    user = make_user()
    user.set_password("the right one")
    user.save()
    right = {"login": user.username, "password": "the right one"}
    assert client.post("/accounts/login/", right).status_code == 302
    client.logout()
    for _ in range(5):
        client.post("/accounts/login/", right | {"password": "wrong"})
    assert "Too many failed login attempts" in client.post("/accounts/login/", right).text
