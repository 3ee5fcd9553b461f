import json
import re
from datetime import timedelta
from io import BytesIO
from zipfile import ZipFile

import pytest
from allauth.account.models import EmailAddress
from django.core.cache import cache
from django.db import transaction
from django.utils import timezone

from backend.accounts.mail import notify
from backend.inventory.models import SiteOutage
from backend.inventory.services.devices import quarantine
from backend.inventory.services.workers import tell_of_outages
from backend.jobs.notices import mail_ended_jobs
from backend.notifications.models import Alert, Delivery
from backend.notifications.outbox import deliver_due
from backend.regressions.alerts.announcements import announce
from backend.regressions.subscriptions.checks import call_operator
from backend.submissions.people.services import delete_account, zipped_data
from tests.support.celery import Celery
from tests.support.mail_server import MailServer
from tests.support.pages import make_job
from tests.support.records import make_device, make_testbed, make_user
from tests.support.regressions import make_regression, make_subscription
from tests.support.second_factor import SECRET, add_second_factor
from tests.support.services import wait_for

pytestmark = pytest.mark.django_db


@pytest.fixture
def server(settings):
    return MailServer().use(settings)


def mailable(name="olga", **fields):
    user = make_user(username=name, **fields)
    EmailAddress.objects.create(user=user, email=f"{name}@lab.test", verified=True, primary=True)
    return user


def deliver_after(**time):
    for each in Delivery.objects.exclude(due_at=None):
        each.made_at, each.due_at = each.made_at - timedelta(**time), each.due_at - timedelta(**time)
        each.save()
    deliver_due()


def outage(user):
    SiteOutage.objects.create(site=make_device(site="north").site)
    SiteOutage.objects.update(since=timezone.now() - timedelta(hours=1))
    tell_of_outages()


def ended_job(user):
    make_job(make_testbed(), owner=user, state="finished", notify=True, ended_at=timezone.now())
    mail_ended_jobs()


CAUSES = {
    "is quarantined": lambda user: quarantine(make_device(), "It does not answer."),
    "has no worker": outage,
    "needs an operator": lambda user: call_operator(make_subscription(), ["Choose a profile."]),
    "finished": ended_job,
    "Regression": lambda user: announce(make_regression(), "confirmed"),
}


@pytest.mark.parametrize("words", CAUSES)
def test_each_kind_of_notice_outlasts_a_mail_server_that_is_down(server, words):
    CAUSES[words](mailable(is_operator=True))
    for _ in range(12):
        deliver_after(hours=6)
    assert Delivery.objects.get().problem == "The mail server failed: ConnectionRefusedError."
    with server.up():
        deliver_due()
        assert server.received == []
        for _ in range(2):
            deliver_after(minutes=1)
    [mail] = server.received
    assert (mail["To"], words in mail["Subject"]) == ("olga@lab.test", True)
    assert mail["Date"].datetime < timezone.now() - timedelta(days=3)


@pytest.mark.parametrize("words", CAUSES)
def test_a_change_that_is_rolled_back_tells_nobody(words):
    operator = mailable(is_operator=True)
    with transaction.atomic():
        CAUSES[words](operator)
        assert Delivery.objects.exists()
        transaction.set_rollback(True)
    assert (Delivery.objects.count(), Alert.objects.count()) == (0, 0)


def test_a_server_that_is_down_is_tried_once_for_all_that_waits(server):
    user = mailable()
    for subject in "abc":
        notify(user, subject, "Text")
    for _ in range(2):
        deliver_due()
    assert sorted(Delivery.objects.values_list("attempts", flat=True)) == [0, 0, 1]
    with server.up():
        deliver_after(minutes=1)
    assert sorted(server.subjects) == ["a", "b", "c"]


@pytest.mark.parametrize("answer", ["451 Try later", "550 No", "421 Closing"])
@pytest.mark.parametrize("about", ["bad@lab.test", "[tunnelbench] first"])
def test_a_refused_mail_holds_up_no_other_and_is_tried_again(server, about, answer):
    notify(mailable("bad"), "first", "Text")
    notify(mailable("good"), "second", "Text")
    server.answers[about] = answer
    with server.up():
        deliver_due()
        assert server.subjects == ["second"]
        server.answers.clear()
        deliver_after(minutes=10)
    assert server.subjects == ["second", "first"]


def test_mail_is_given_up_after_a_week_and_forgotten_after_a_month(server):
    user = mailable(is_operator=True)
    announce(make_regression(), "confirmed")
    quarantine(make_device(), "It does not answer.")
    for _ in range(2):
        deliver_after(days=31)
    assert list(Delivery.objects.values_list("user", "due_at", "body")) == [(user.pk, None, "")]
    assert Delivery.objects.get().announces
    assert Alert.objects.get().acknowledged_at is None


def test_waiting_mail_follows_its_account(server):
    moved, barred, gone = (mailable(name) for name in ("moved", "barred", "gone"))
    for user in (moved, barred, gone):
        notify(user, "Hello", "Text")
    deliver_due()
    EmailAddress.objects.filter(user=moved).update(email="new@lab.test")
    barred.is_active = False
    barred.save()
    delete_account(gone, withdraw_results=False)
    with server.up():
        deliver_after(minutes=1)
    assert [each["To"] for each in server.received] == ["new@lab.test"]
    assert Delivery.objects.count() == 2


def test_a_notice_is_plain_text_with_one_subject_line(server):
    notify(mailable(), "Hello\r\nBcc: else@example.org", "<b>A & B</b>\n.\nZażółć")
    notify(make_user(email="unverified@example.org"), "Hello", "Nothing")
    with server.up():
        deliver_due()
    [mail] = server.received
    assert (mail["Subject"], mail["Bcc"]) == ("[tunnelbench] Hello Bcc: else@example.org", None)
    assert mail.get_content_type() == "text/plain"
    assert mail.get_content().splitlines() == ["<b>A & B</b>", ".", "Zażółć"]


def test_a_link_comes_once_the_server_is_back_and_is_not_kept(client, server):
    cache.clear()
    fields = {"username": "ada", "email": "ada@example.org", "password1": "a long phrase"}
    assert "It keeps trying" in client.post("/accounts/signup/", fields, follow=True).text
    assert Delivery.objects.get().user.username == "ada"
    with server.up():
        deliver_after(minutes=1)
    [mail] = server.received
    assert mail["Subject"].count("[tunnelbench]") == 1
    client.post(re.search(r"/accounts/confirm-email/\S+", mail.get_content())[0])
    assert EmailAddress.objects.get().verified
    assert list(Delivery.objects.values_list("body", "address")) == [("", "")]


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_the_upkeep_worker_sends_an_alert_once_the_server_is_up():
    server = MailServer()
    mailable(is_operator=True)
    quarantine(make_device(name="attic"), "It does not answer.")
    with Celery(TUNNELBENCH_EMAIL_URL=server.url) as celery:
        celery.start("upkeep", "beat")
        wait_for(lambda: Delivery.objects.get().problem, "an attempt")
        with server.up():
            Delivery.objects.update(due_at=timezone.now())
            wait_for(lambda: Delivery.objects.get().delivered_at, "the mail")
    assert server.subjects == ["attic is quarantined"]


def test_an_export_names_the_mail_and_the_second_factor_without_their_secrets():
    user = mailable()
    add_second_factor(user)
    notify(user, "Hello", "A private link")
    text = ZipFile(BytesIO(b"".join(zipped_data(user)))).read("account.json").decode()
    account = json.loads(text)
    assert [each["subject"] for each in account["mail"]] == ["Hello"]
    assert {each["type"] for each in account["second_factor"]} == {"totp", "recovery_codes"}
    assert (SECRET in text, "private link" in text) == (False, False)
