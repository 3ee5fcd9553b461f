"""Moves webhooks and deliveries to the outbox. Ids stay, and so does each byte of a call that is retried."""

from typing import Any

from django.conf import settings
from django.core.management.color import no_style
from django.db import migrations
from pydantic_core import to_json

WHY = "You get this as an operator, the subscription's owner or a follower. Followers can stop at:"


def body_of(delivery: dict[str, Any], told: Any) -> str:
    if delivery["due_at"] is None:
        return ""
    if delivery["user_id"]:
        return f"{told.text}\n\n{WHY}\n{settings.SITE_URL}/regressions/#follow"
    if told is None:
        return to_json({"type": "test", "timestamp": delivery["made_at"], "data": {}}).decode()
    return to_json(
        {"type": f"regression.{told.event}", "timestamp": told.made_at, "data": told.data}
    ).decode()


def move(apps: Any, schema_editor: Any) -> None:
    Webhook, Delivery = (apps.get_model("notifications", name) for name in ("Webhook", "Delivery"))
    Webhook.objects.bulk_create(
        Webhook(**row) for row in apps.get_model("regressions", "Webhook").objects.values()
    )
    announcements = apps.get_model("regressions", "Announcement").objects.in_bulk()
    deliveries = []
    for row in apps.get_model("regressions", "Delivery").objects.values():
        told = announcements.get(row.pop("announcement_id"))
        about = {"subject": told.title, "announces": f"/regressions/{told.regression_id}/"} if told else {}
        deliveries.append(Delivery(**row, **about, body=body_of(row, told)))
    Delivery.objects.bulk_create(deliveries, batch_size=500)
    for statement in schema_editor.connection.ops.sequence_reset_sql(no_style(), [Webhook, Delivery]):
        schema_editor.execute(statement)


class Migration(migrations.Migration):
    dependencies = [("notifications", "0001_initial"), ("regressions", "0001_initial")]

    operations = [
        migrations.RunPython(move, migrations.RunPython.noop),
        migrations.DeleteModel(name="Delivery"),
        migrations.DeleteModel(name="Webhook"),
    ]
