from django.apps import apps
from django.contrib import admin
from django.test import Client

from backend.accounts.models import ApiToken, User
from backend.accounts.tokens import user_with_token
from backend.inventory.models import LabKey
from tests.support.records import make_user


def log_in(name, password):
    return Client().post("/accounts/login/", {"login": name, "password": password})


def test_an_added_member_logs_in_with_the_password_that_is_shown_once(operator):
    password = operator.post("/members/", {"username": "new", "role": "member"}).context["password"]
    assert log_in("new", password).url == "/"
    assert password not in operator.get("/members/").text
    assert User.objects.filter(username="new", is_lab_member=True, is_operator=False).exists()


def test_a_user_name_cannot_differ_by_case_alone(lab, operator):
    response = operator.post("/members/", {"username": lab.member.username.upper(), "role": "member"})
    assert "has this user name already" in response.text


def test_a_deactivated_member_is_locked_out(lab, member, operator):
    password = operator.post(f"/members/{lab.member.pk}/password/").context["password"]
    operator.post(f"/members/{lab.member.pk}/", {"role": "member"})
    assert member.get("/jobs/").status_code == 302
    assert log_in(lab.member.username, password).url == "/accounts/inactive/"


def test_an_operator_cannot_change_their_own_role_or_take_over_an_admin(lab, operator):
    for user in (lab.operator, make_user(is_superuser=True)):
        assert operator.post(f"/members/{user.pk}/", {"role": "none"}).status_code == 403
        assert operator.post(f"/members/{user.pk}/password/").status_code == 403


def test_a_demoted_operator_loses_the_admin_too(logged_in):
    first, second = (make_user(is_operator=True, is_staff=True, is_superuser=True) for _ in range(2))
    logged_in(first).post(f"/members/{second.pk}/", {"role": "member", "is_active": "on"})
    assert logged_in(second).get("/admin/", follow=True).status_code == 403


def test_a_member_changes_their_password(lab, logged_in):
    lab.member.set_password("the old one")
    lab.member.save()
    new = {"oldpassword": "the old one", "password1": "a newer phrase", "password2": "a newer phrase"}
    assert logged_in(lab.member).post("/accounts/password/change/", new, follow=True).status_code == 200
    assert log_in(lab.member.username, "a newer phrase").status_code == 302


def test_sign_up_is_closed(client):
    response = client.post(
        "/accounts/signup/", {"username": "new", "password1": "a phrase!", "password2": "a phrase!"}
    )
    assert "Sign-up is closed" in response.text
    assert not User.objects.exists()


def test_wrong_passwords_are_limited_and_the_admin_is_no_way_round(client):
    User.objects.create_superuser("admin", password="the right one")
    for _ in range(5):
        log_in("admin", "a wrong one")
    assert "Too many failed login attempts" in log_in("admin", "the right one").text
    response = client.post("/admin/login/", {"username": "admin", "password": "the right one"})
    assert response.url.startswith("/accounts/login/")
    assert client.get("/admin/").status_code == 302


def test_a_token_is_shown_once_and_works_until_revoked(lab, member, operator):
    response = member.post("/accounts/tokens/", {"name": "script", "lifetime_days": "0"})
    secret = response.context["secret"]
    assert secret in response.text
    assert "no-store" in response["Cache-Control"]
    assert secret not in member.get("/accounts/tokens/").text
    revoke = f"/accounts/tokens/{ApiToken.objects.get(name='script').pk}/revoke/"
    assert operator.post(revoke).status_code == 404
    assert user_with_token(secret) == lab.member
    member.post(revoke)
    assert user_with_token(secret) is None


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
