import re

import pytest
from allauth.account.models import EmailAddress
from allauth.mfa.models import Authenticator
from cryptography.fernet import Fernet
from django.core.management import CommandError, call_command
from django.test import Client

from backend.accounts import audit
from backend.accounts.models import SecondFactorSecret
from backend.inventory.services import encryption
from tests.support.records import make_user
from tests.support.second_factor import SECRET, add_second_factor, app_code

PASSWORD = "a long phrase"
CODE_PAGE = "/accounts/second-factor/code/"


@pytest.fixture
def olga():
    user = make_user(username="olga", is_operator=True, is_staff=True, is_superuser=True)
    user.set_password(PASSWORD)
    user.save()
    EmailAddress.objects.create(user=user, email="olga@lab.test", verified=True, primary=True)
    user.codes = add_second_factor(user)
    return user


def after_password(login="olga", password=PASSWORD):
    client = Client()
    client.post("/accounts/login/", {"login": login, "password": password})
    return client


def is_in(client):
    return client.get("/lab/").status_code == 200


def opens_with(code):
    client = after_password()
    client.post(CODE_PAGE, {"code": code})
    return is_in(client)


@pytest.mark.parametrize("login", ["olga", "OLGA", "olga@lab.test"])
def test_a_password_alone_opens_nothing(olga, login):
    client = after_password(login)
    assert client.get(CODE_PAGE).status_code == 200
    pages = [
        "/lab/",
        "/admin/",
        "/accounts/tokens/",
        "/accounts/second-factor/",
        "/api/v1/lab",
    ]
    assert [client.get(each).status_code for each in pages] == [302] * 4 + [401]
    client.post(CODE_PAGE, {"code": app_code()})
    assert [client.get(each).status_code for each in pages] == [200] * 5


def test_the_admins_login_asks_for_it_too(olga, client):
    form = client.post("/admin/login/", {"username": "olga", "password": PASSWORD})
    assert not is_in(client)
    assert client.post(form.url, {"login": "olga", "password": PASSWORD}).url == CODE_PAGE
    assert client.post(CODE_PAGE, {"code": app_code()}).url == "/admin/"
    assert "uthenticator" not in client.get("/admin/").text


def test_a_new_password_by_mail_leaves_it_in_place(olga, client, mailoutbox):
    client.post("/accounts/password/reset/", {"email": "olga@lab.test"})
    link = re.search(r"/accounts/password/reset/key/\S+", mailoutbox[-1].body)[0]
    client.post(client.get(link).url, dict.fromkeys(("password1", "password2"), "another phrase"))
    second = after_password(password="another phrase")
    assert (is_in(client), is_in(second), second.get(CODE_PAGE).status_code) == (False, False, 200)


def test_each_code_works_once(olga):
    for code in (app_code(), olga.codes[3]):
        assert [opens_with(code), opens_with(code)] == [True, False]
    assert not opens_with(app_code(ahead_s=300))


@pytest.mark.parametrize(
    "fields", [{}, {"code": ""}, {"code": "٣" * 6}, {"code": "\0"}, {"credential": "{}"}]
)
def test_a_bad_answer_leads_back_to_the_question(olga, fields):
    client = after_password()
    assert "Enter your code" in client.post(CODE_PAGE, fields, follow=True).text
    assert not is_in(client)


def test_guesses_are_limited_across_logins_and_recorded(olga):
    assert not any(opens_with(f"0000{n}") for n in range(5))
    assert not opens_with(app_code())
    assert audit.trail(olga).filter(action="wrong second factor").count() == 5


def test_its_secrets_are_encrypted_and_outlast_a_change_of_keys(olga, settings, monkeypatch, tmp_path):
    assert SECRET not in str([*Authenticator.objects.values(), *map(bytes, secrets())])
    monkeypatch.setenv("TUNNELBENCH_HOME", str(tmp_path))
    (tmp_path / "secrets").mkdir()
    newest = Fernet.generate_key().decode()
    settings.ENCRYPTION_KEYS = [newest, *settings.ENCRYPTION_KEYS]
    encryption.retire_older_keys()
    settings.ENCRYPTION_KEYS = [newest]
    assert [opens_with(app_code()), opens_with(olga.codes[0])] == [True, True]


def secrets():
    return SecondFactorSecret.objects.values_list("encrypted_text", flat=True)


def test_a_lost_key_opens_nothing_and_says_so(olga, settings):
    settings.ENCRYPTION_KEYS = [Fernet.generate_key().decode()]
    client = after_password()
    assert "lost the key" in client.post(CODE_PAGE, {"code": app_code()}).text
    assert not is_in(client)


def test_the_host_removes_it_for_someone_who_lost_the_phone(olga, mailoutbox):
    call_command("remove_second_factor", "olga")
    assert audit.trail(olga).first().action == "second factor removed"
    assert (is_in(after_password()), secrets().count()) == (True, 0)
    assert "second factor was removed" in mailoutbox[0].subject
    for name, words in (("olga", "has no second factor"), ("nobody", "No account")):
        with pytest.raises(CommandError, match=words):
            call_command("remove_second_factor", name)


def test_no_secret_outlives_its_codes_or_its_account(olga):
    client = after_password()
    client.post(CODE_PAGE, {"code": app_code()})
    client.post("/accounts/second-factor/confirm/", {"code": olga.codes[1]})
    client.post("/accounts/second-factor/recovery-codes/generate/")
    assert (secrets().count(), opens_with(olga.codes[0])) == (2, False)
    olga.delete()
    assert secrets().count() == 0


def test_it_does_not_keep_an_operator_from_adding_an_address(olga):
    EmailAddress.objects.all().delete()
    client = after_password()
    client.post(CODE_PAGE, {"code": app_code()})
    client.post("/accounts/reauthenticate/", {"password": PASSWORD})
    client.post("/accounts/email/", {"email": "new@lab.test", "action_add": ""})
    assert EmailAddress.objects.get().email == "new@lab.test"


def test_only_an_operator_without_it_is_nudged(olga, client):
    for user, is_nudged in ((olga, False), (make_user(is_operator=True), True), (make_user(), False)):
        client.force_login(user)
        assert ("Add a second factor" in client.get("/lab/").text) == is_nudged


def test_each_form_says_which_code_it_wants(olga):
    assert "or one of your recovery codes" in after_password().get(CODE_PAGE).text
    Authenticator.objects.all().delete()
    asking = "/accounts/reauthenticate/?next=/accounts/second-factor/on/"
    page = after_password().post(asking, {"password": PASSWORD}, follow=True)
    assert "six digits that the app then shows" in page.text
