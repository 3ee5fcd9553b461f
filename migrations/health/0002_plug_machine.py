from typing import Any

from django.db import migrations, models

HOST_FIELDS = ("site", "address", "port", "jump_address", "jump_port", "jump_namespace")


def note_machines(apps: Any, schema_editor: Any) -> None:
    """A plug whose device has been given another address since it was entered gets none, and so is stale."""
    for plug in apps.get_model("health", "Plug").objects.select_related("device"):
        trail = apps.get_model("accounts", "AuditEntry").objects.filter(subject=f"device:{plug.device_id}")
        entered = trail.filter(action="set the plug").aggregate(last=models.Max("id", default=0))["last"]
        edits = trail.filter(action="edited", id__gt=entered).values_list("detail", flat=True)
        if not any(name in HOST_FIELDS for detail in edits for name in detail.split(", ")):
            plug.machine = " ".join(str(getattr(plug.device, name)) for name in HOST_FIELDS).rstrip()
            plug.save(update_fields=["machine"])


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0001_initial"),
        ("inventory", "0002_logins"),
        ("health", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="plug",
            name="machine",
            field=models.TextField(default="", help_text="How the device was reached when this was entered."),
        ),
        migrations.RunPython(note_machines, migrations.RunPython.noop),
    ]
