from importlib import import_module

from allauth.account.models import EmailAddress
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone

from backend.common.encryption import cipher
from backend.notifications.models import Delivery, Webhook
from backend.notifications.outbox import deliver_due
from backend.regressions.alerts.announcements import announce
from tests.support.receiver import running_receiver
from tests.support.records import make_user
from tests.support.regressions import make_regression


def test_deliveries_that_wait_in_the_old_tables_are_sent(db, client, mailoutbox):
    regression = make_regression()
    announce(regression, "confirmed")
    told, user = regression.announcements.get(), make_user()
    EmailAddress.objects.create(user=user, email="olga@lab.test", verified=True, primary=True)
    state = MigrationLoader(connection).project_state(
        [("regressions", "0001_initial"), ("notifications", "0001_initial")]
    )
    hooks, deliveries = (state.apps.get_model("regressions", name) for name in ("Webhook", "Delivery"))
    with connection.schema_editor() as editor:
        editor.create_model(hooks)
        editor.create_model(deliveries)

    with running_receiver() as receiver:
        hook = hooks.objects.create(name="chat", url=receiver.url, encrypted_secret=cipher().encrypt(b"key"))
        waiting = {"announcement_id": told.pk, "due_at": timezone.now(), "attempts": 2}
        call = deliveries.objects.create(webhook=hook, **waiting)
        deliveries.objects.create(user_id=user.pk, **waiting)
        deliveries.objects.create(user_id=user.pk, announcement_id=told.pk, delivered_at=timezone.now())
        deliveries.objects.create(webhook=hook, due_at=timezone.now(), attempts=3)
        with connection.schema_editor() as editor:
            import_module("migrations.regressions.0002_outbox").move(state.apps, editor)
        deliver_due()

    retried, test = receiver.calls
    assert retried.headers["webhook-id"] == f"msg_{call.public_id.hex}"
    assert (retried.json["type"], retried.json["data"]) == ("regression.confirmed", told.data)
    assert test.json["type"] == "test"
    [mail] = mailoutbox
    assert (mail.subject, told.text in mail.body) == (f"[tunnelbench] {told.title}", True)
    assert Webhook.objects.create(name="next").pk > hook.pk
    assert Delivery.objects.create(user=user).pk == 5
    client.force_login(make_user(is_operator=True))
    assert client.get("/regressions/webhooks/").text.count(f'href="/regressions/{regression.pk}/"') == 3
