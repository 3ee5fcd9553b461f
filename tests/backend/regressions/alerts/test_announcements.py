import base64
import re
import socket
import threading
from xml.etree import ElementTree

import pytest
from allauth.account.models import EmailAddress
from django.db import transaction
from django.utils import timezone

from backend.common.installation.paths import ROOT
from backend.inventory.models import HardwareModel
from backend.notifications import outbox, webhooks
from backend.notifications.models import Delivery, Webhook
from backend.notifications.outbox import deliver_due
from backend.regressions.alerts.announcements import announce
from backend.regressions.models import Announcement, Follower
from tests.support.receiver import add_webhook, answering, running_receiver
from tests.support.records import make_user
from tests.support.regressions import make_regression, make_subscription
from tests.support.stories import make_story
from tests.support.threads import all_at_once

pytestmark = pytest.mark.django_db
ATOM = {"": "http://www.w3.org/2005/Atom"}


@pytest.fixture
def receiver():
    with running_receiver() as running:
        yield running


def mailable(name, verified=True, **fields):
    user = make_user(username=name, **fields)
    EmailAddress.objects.create(user=user, email=f"{name}@lab.test", verified=verified, primary=True)
    return user


def let_time_pass():
    Delivery.objects.exclude(due_at=None).update(due_at=timezone.now())


def is_genuine(secret, call):
    """By the manual's own example."""
    example = {}
    exec(re.search(r"```python\n(.+?)```", (ROOT / "docs/how-to/nightly.md").read_text(), re.S)[1], example)
    return example["is_genuine"](secret, call.headers, call.body)


def test_each_event_is_mailed_once_to_operators_the_owner_and_followers(mailoutbox):
    regression = make_regression(make_subscription(owner=mailable("owner")))
    mailable("bystander")
    for user in (
        mailable("operator", is_operator=True),
        mailable("follower", is_lab_member=False),
        mailable("unverified", verified=False),
        mailable("barred", is_active=False),
    ):
        Follower.objects.create(user=user)
    for _ in range(2):
        announce(regression, "confirmed")
        deliver_due()

    assert [each.to for each in mailoutbox] == [
        [f"{to}@lab.test"] for to in ("owner", "operator", "follower")
    ]
    subject = "[tunnelbench] Regression: WireGuard throughput fell by 45% on Netgear R7800 in 23.05.0"
    assert mailoutbox[0].subject == subject
    assert "from 200 Mbit/s to 110 Mbit/s" in mailoutbox[0].body
    assert f"/regressions/{regression.pk}/" in mailoutbox[0].body

    regression.state, regression.fixed_in = "fixed", regression.first_after
    regression.save()
    announce(regression, "fixed")
    deliver_due()
    assert ["Fixed in" in each.subject for each in mailoutbox] == [False] * 3 + [True] * 3


def test_nothing_is_told_if_the_callers_transaction_fails():
    regression = make_regression(make_subscription(owner=mailable("owner")))
    with transaction.atomic():
        announce(regression, "confirmed")
        transaction.set_rollback(True)
    assert not Announcement.objects.exists()
    assert not Delivery.objects.exists()


def test_mail_waits_for_a_server_that_is_down(settings, mailoutbox, receiver):
    add_webhook(receiver.url)
    announce(make_regression(make_subscription(owner=mailable("owner"))), "confirmed")
    working = settings.EMAIL_BACKEND
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        settings.EMAIL_HOST, settings.EMAIL_PORT = deaf.getsockname()
        settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
        deliver_due()
    assert "ConnectionRefusedError" in Delivery.objects.get(webhook=None).problem
    assert len(receiver.calls) == 1

    settings.EMAIL_BACKEND = working
    deliver_due()
    assert mailoutbox == []
    let_time_pass()
    deliver_due()
    assert (len(mailoutbox), len(receiver.calls)) == (1, 1)


def test_the_signature_is_that_of_the_standards_own_example():
    key, body = base64.b64decode("MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"), b'{"test": 2432232314}'
    found = webhooks.signature(key, "msg_p5jXN8AQM9LWM0D4loKWxJek", 1614265330, body)
    assert found == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def test_a_retry_has_the_same_id_and_body_and_a_good_signature(client, receiver):
    secret, regression = add_webhook(receiver.url), make_regression()
    announce(regression, "confirmed")
    as_it_was = client.get(f"/api/v1/regressions/{regression.pk}").json()
    receiver.answer = answering(503)
    deliver_due()
    regression.state = "accepted"
    regression.save()
    receiver.answer = answering(200)
    for _ in range(2):
        let_time_pass()
        deliver_due()

    first, second = receiver.calls
    assert (first.headers["webhook-id"], first.body) == (second.headers["webhook-id"], second.body)
    assert (second.json["type"], second.json["data"]) == ("regression.confirmed", as_it_was)
    assert is_genuine(secret, second)
    second.body += b" "
    assert not is_genuine(secret, second)


def test_retries_back_off_and_end(receiver):
    add_webhook(receiver.url)
    receiver.answer = answering(500)
    announce(make_regression(), "confirmed")
    pauses_min = []
    for _ in range(10):
        deliver_due()
        if due_at := Delivery.objects.get().due_at:
            pauses_min.append(round((due_at - timezone.now()).total_seconds() / 60))
        let_time_pass()
    assert pauses_min == [1, 5, 30, 120, 360, 720, 1440]
    assert len(receiver.calls) == 8


def test_a_redirect_is_neither_followed_nor_read(receiver):
    def redirect_without_end(request):
        answering(307, b"<b>", Location="/elsewhere")(request)
        receiver.stopping.wait(30)

    add_webhook(receiver.url)
    receiver.answer = redirect_without_end
    announce(make_regression(), "confirmed")
    deliver_due()
    assert [each.path for each in receiver.calls] == ["/hook"]
    assert Delivery.objects.get().problem == "Answered 307. Redirects are not followed."


def test_a_stuck_receiver_does_not_hold_up_another(receiver):
    has_both = threading.Event()

    def answer_once_the_other_has_both(request):
        answering(500 if has_both.wait(4) else 400)(request)

    def note(request):
        answering(204)(request)
        if len(receiver.calls) == 2:
            has_both.set()

    with running_receiver() as stuck:
        stuck.answer, receiver.answer = answer_once_the_other_has_both, note
        add_webhook(stuck.url, "a")
        add_webhook(receiver.url, "b")
        for _ in range(2):
            announce(make_regression(), "confirmed")
        deliver_due()
    outcomes = Delivery.objects.order_by("id").values_list("webhook__name", "attempts", "problem")
    assert list(outcomes) == [("a", 1, "Answered 500."), ("b", 1, ""), ("a", 0, ""), ("b", 1, "")]


def test_an_answer_that_trickles_is_given_up(receiver, monkeypatch):
    def trickle(request):
        request.wfile.write(b"HTTP/1.1 200 OK\r\nX: ")
        while not receiver.stopping.wait(0.02):
            request.wfile.write(b"x")

    monkeypatch.setattr(outbox, "DEADLINE_S", 0.2)
    receiver.answer = trickle
    add_webhook(receiver.url)
    announce(make_regression(), "confirmed")
    deliver_due()
    assert Delivery.objects.exclude(due_at=None).get().problem == "No whole answer within 0.2 s."


def test_a_secret_that_cannot_be_read_sends_nothing(receiver):
    add_webhook(receiver.url)
    Webhook.objects.update(encrypted_secret=b"of a lost key")
    announce(make_regression(), "confirmed")
    deliver_due()
    assert receiver.calls == []
    assert "cannot be decrypted" in Delivery.objects.get().problem


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_several_workers_announce_and_send_once(receiver, mailoutbox):
    add_webhook(receiver.url)
    regressions = [make_regression() for _ in range(3)]
    mailable("operator", is_operator=True)
    all_at_once(lambda: [announce(each, "confirmed") for each in regressions], 4)
    all_at_once(deliver_due, 4)
    assert sorted(each.json["data"]["id"] for each in receiver.calls) == [each.pk for each in regressions]
    assert len(mailoutbox) == 3


def test_the_feed_keeps_its_entries_and_shows_no_suspicion(client):
    def entries():
        feed = ElementTree.fromstring(client.get("/regressions/feed.atom").content)
        return [
            (each.findtext("id", "", ATOM), each.findtext("title", "", ATOM))
            for each in feed.findall("entry", ATOM)
        ]

    make_regression(state="suspected")
    assert entries() == []
    regression = make_regression()
    announce(regression, "confirmed")
    [first] = entries()
    regression.state, regression.fixed_in = "fixed", regression.first_after
    regression.save()
    announce(regression, "fixed")
    newest, oldest = entries()
    assert oldest == first
    assert newest[0] != first[0]
    assert newest[1].startswith("Fixed in 23.05.0: ")


def test_markup_stays_text_in_the_feed_and_the_mail(client, mailoutbox):
    regression = make_story(subscription=make_subscription(owner=mailable("owner")), virtual=True)
    HardwareModel.objects.update(name="<script>&\x1b\nBcc: x@lab.test")
    announce(regression, "confirmed")
    deliver_due()

    shown = "Netgear <script>&  Bcc: x@lab.test (virtual router)"
    entry = ElementTree.fromstring(client.get("/regressions/feed.atom").content).find("entry", ATOM)
    assert shown in entry.findtext("title", "", ATOM)
    assert entry.find("title", ATOM).get("type", "text") == "text"
    assert "&lt;script&gt;&amp;" in entry.findtext("summary", "", ATOM)
    assert "<script" not in entry.findtext("summary", "", ATOM)
    [mail] = mailoutbox
    assert shown in mail.body
    assert "nothing about any hardware" in mail.body
    assert (mail.message()["Bcc"], mail.message().get_content_type()) == (None, "text/plain")


def test_a_model_that_calls_itself_virtual_is_not_labelled_twice():
    regression = make_story(virtual=True)
    HardwareModel.objects.update(name="Virtual router")
    announce(regression, "confirmed")
    assert Announcement.objects.get().title.lower().count("virtual router") == 1


def test_an_operator_adds_tests_and_deletes_a_webhook(client, receiver):
    client.force_login(make_user(is_operator=True))
    added = client.post("/regressions/webhooks/", {"name": "<b>chat", "url": receiver.url})
    secret, webhook = added.context["secret"], Webhook.objects.get()
    assert secret in added.text
    assert "no-store" in added["Cache-Control"]
    assert base64.b64decode(secret[6:]) not in bytes(webhook.encrypted_secret)
    assert "whsec_" not in client.get("/regressions/webhooks/").text

    assert "accepted the test" in client.post(f"/regressions/webhooks/{webhook.pk}/test/", follow=True).text
    assert receiver.calls[0].json["type"] == "test"
    assert is_genuine(secret, receiver.calls[0])

    renewed = client.post(f"/regressions/webhooks/{webhook.pk}/secret/").context["secret"]
    receiver.answer = answering(500, b"<b>inner words")
    failed = client.post(f"/regressions/webhooks/{webhook.pk}/test/", follow=True).text
    assert "Answered 500." in failed
    assert "inner words" not in failed
    assert "<b>" not in failed
    assert [is_genuine(each, receiver.calls[1]) for each in (secret, renewed)] == [False, True]
    assert not Delivery.objects.exclude(due_at=None).exists()

    client.post(f"/regressions/webhooks/{webhook.pk}/delete/")
    assert not Webhook.objects.exists()


@pytest.mark.parametrize(
    "url", ["", "127.0.0.1/hook", "ftp://127.0.0.1/", "http://", "http://127.0.0.1/a b", "http://[1/"]
)
def test_an_address_that_is_not_a_web_address_is_refused(client, url):
    client.force_login(make_user(is_operator=True))
    assert "url" in client.post("/regressions/webhooks/", {"name": "chat", "url": url}).context["form"].errors
    assert not Webhook.objects.exists()


def test_webhooks_are_only_for_operators(client, receiver):
    add_webhook(receiver.url)
    client.force_login(make_user(is_moderator=True))
    pk = Webhook.objects.get().pk
    for path in ("", f"{pk}/test/", f"{pk}/secret/", f"{pk}/delete/"):
        for method in (client.get, client.post):
            assert method(f"/regressions/webhooks/{path}").status_code == 403
    assert receiver.calls == []


def test_any_account_can_follow_and_stop(client):
    client.force_login(make_user(is_lab_member=False))
    for _ in range(2):
        page = client.post("/regressions/follow/", {"follow": "yes"}, follow=True).text
    assert Follower.objects.count() == 1
    assert "Stop following" in page
    assert "verify an address" in page
    assert "Follow by mail" in client.post("/regressions/follow/", {"follow": "no"}, follow=True).text
    assert not Follower.objects.exists()
