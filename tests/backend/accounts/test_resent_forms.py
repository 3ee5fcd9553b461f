"""Reloading a page that showed a secret makes no other."""

import re

import pytest
from django.test import Client
from django.urls import reverse

from backend.accounts.models import ApiToken, User
from backend.notifications.models import Webhook
from tests.support.records import make_user
from tests.support.submitting import client_of
from tests.support.threads import all_at_once

TOKENS = "/accounts/tokens/"


def filled(client, url, **fields):
    return fields | {
        "csrfmiddlewaretoken": re.search(r'csrfmiddlewaretoken" value="(\w+)', client.get(url).text)[1]
    }


def token_form(client):
    return filled(client, TOKENS, name="laptop", lifetime_days=7, scopes="submit")


def test_reloading_makes_no_second_token_and_a_fresh_form_does(db):
    client = client_of(make_user(), enforce_csrf_checks=True)
    form = token_form(client)
    assert client.post(TOKENS, form).context["secret"]

    again = client.post(TOKENS, form)

    assert (again.context["secret"], "sent before" in again.text, ApiToken.objects.count()) == (None, True, 1)
    assert client.post(TOKENS, token_form(client)).context["secret"]


@pytest.mark.slow
def test_a_form_sent_twice_at_once_makes_one_token(transactional_db):
    client = client_of(make_user())
    form = token_form(client)

    def post():
        tab = Client()
        tab.cookies.update(client.cookies)
        return tab.post(TOKENS, form).status_code

    assert (all_at_once(post, 3), ApiToken.objects.count()) == ([200] * 3, 1)


def test_reloading_keeps_the_password_that_was_shown(db):
    client, member = client_of(make_user(is_operator=True)), make_user()
    url = f"/members/{member.pk}/"
    form = filled(client, url)
    password = client.post(f"{url}password/", form).context["password"]

    assert "sent before" in client.post(f"{url}password/", form, follow=True).text
    assert User.objects.get(pk=member.pk).check_password(password)


def test_reloading_keeps_the_webhooks_secret_that_was_shown(db):
    client = client_of(make_user(is_operator=True))
    webhook = Webhook.objects.create(name="chat", url="http://127.0.0.1:9/", encrypted_secret=b"")
    url, form = reverse("webhook_secret", args=[webhook.pk]), filled(client, reverse("webhooks"))
    client.post(url, form)
    shown = bytes(Webhook.objects.get().encrypted_secret)

    assert "sent before" in client.post(url, form, follow=True).text
    assert bytes(Webhook.objects.get().encrypted_secret) == shown != b""
