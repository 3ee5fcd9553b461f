from typing import Any

from django.db import migrations, models


def note_link_speed(apps: Any, schema_editor: Any) -> None:
    for status in apps.get_model("inventory", "VirtualLabStatus").objects.exclude(testbed=None):
        type(status).objects.filter(pk=status.pk).update(link_speed_bps=status.testbed.link_speed_bps)


def drop_next_try(apps: Any, schema_editor: Any) -> None:
    """Pages take it from `not_before`."""
    errands = apps.get_model("inventory", "Errand").objects
    for pk, message in errands.filter(message__contains="\nThe next try is at ").values_list("pk", "message"):
        errands.filter(pk=pk).update(message=message.rpartition("\nThe next try is at ")[0])


class Migration(migrations.Migration):
    dependencies = [
        ("inventory", "0003_confirmed_models"),
    ]

    operations = [
        migrations.AddField(
            model_name="device",
            name="was_flashable",
            field=models.BooleanField(
                default=False,
                help_text="An edit withdrew the leave to flash, and no operator has decided anew.",
            ),
        ),
        migrations.AddField(
            model_name="virtuallabstatus",
            name="link_speed_bps",
            field=models.PositiveBigIntegerField(
                blank=True, help_text="To which its link was shaped at its last start.", null=True
            ),
        ),
        migrations.RunPython(note_link_speed, migrations.RunPython.noop),
        migrations.RunPython(drop_next_try, migrations.RunPython.noop),
    ]
