from typing import Any

from django.db import migrations, models


def note_what_is_awaited(apps: Any, schema_editor: Any) -> None:
    regressions = apps.get_model("regressions", "Regression").objects
    seem_fixed = regressions.filter(state="confirmed", message__endswith="A second night must agree.")
    seem_fixed.update(awaits="second-night")
    stuck = regressions.filter(
        state="suspected", message__regex=r"^It (was not settled in|cannot be measured again:) "
    )
    stuck.update(awaits="operator")


def note_told_obstacles(apps: Any, schema_editor: Any) -> None:
    """Those of its last night. An earlier one has been mended, or it would be there too."""
    for subscription in apps.get_model("regressions", "Subscription").objects.all():
        night, told = subscription.nights.order_by("-id").first(), []
        builds = list(subscription.builds.all())
        for line in night.message.splitlines() if night else []:
            if named := [each.pk for each in builds if f"{each.version} {each.revision} " in line]:
                told += named
            elif "flashable" in line or " namespace" in line or "only routers are flashed" in line:
                told.append("router")
            elif not line.startswith("The night is skipped"):
                told.append("testbed")
        subscription.told_obstacles = told
        subscription.save(update_fields=["told_obstacles"])


class Migration(migrations.Migration):
    dependencies = [
        ("regressions", "0002_outbox"),
    ]

    operations = [
        migrations.AddField(
            model_name="regression",
            name="awaits",
            field=models.CharField(
                blank=True,
                choices=[("operator", "Operator"), ("second-night", "Second Night")],
                help_text="Goes with the message.",
                max_length=20,
            ),
        ),
        migrations.AddField(
            model_name="subscription",
            name="told_obstacles",
            field=models.JSONField(
                blank=True,
                default=list,
                help_text="What operators know to stop a night: `router`, `testbed` or a build's id.",
            ),
        ),
        migrations.RunPython(note_what_is_awaited, migrations.RunPython.noop),
        migrations.RunPython(note_told_obstacles, migrations.RunPython.noop),
    ]
