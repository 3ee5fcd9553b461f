import re
from typing import Any

from django.db import migrations, models

QUOTING_FEEDS = {
    "jobs.Job": ["message"],
    "jobs.LogLine": ["text", "output"],
    "inventory.Errand": ["message", "log"],
}
# A copy, so that no later change to the redaction changes this migration.
PASSWORDS = {
    r'://[^\s"]{1,500}@': "://[login]@",
    r"""(?<![^\s'"])[^\s'":/@]{1,100}+:(?!//)[^\s"@]{1,200}+@(?=\w)""": "[login]@",
    r'(://[^\s"?]{1,500}+)\?[^\s"]++': r"\1?[query]",
}


def without_passwords(text: str) -> str:
    for pattern, mark in PASSWORDS.items():
        text = re.sub(pattern, mark, text)
    return text


def note_failed_cases(apps: Any, schema_editor: Any) -> None:
    failed = apps.get_model("jobs", "Job").objects.filter(state="failed")
    failed.filter(message__startswith="No case gave a figure.").update(every_case_failed=True)


def remove_passwords(apps: Any, schema_editor: Any) -> None:
    for label, fields in QUOTING_FEEDS.items():
        rows = apps.get_model(label).objects
        for field in fields:
            suspects = rows.filter(**{f"{field}__regex": r":\S*[@?]"}).values_list("pk", field)
            for pk, text in suspects.iterator():
                if (cleaned := without_passwords(text)) != text:
                    rows.filter(pk=pk).update(**{field: cleaned})


class Migration(migrations.Migration):
    dependencies = [
        ("inventory", "0002_logins"),
        ("jobs", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="job",
            name="every_case_failed",
            field=models.BooleanField(
                default=False, help_text="It failed for that alone: it got as far as trying each of them."
            ),
        ),
        migrations.RunPython(note_failed_cases, migrations.RunPython.noop),
        migrations.RunPython(remove_passwords, migrations.RunPython.noop),
    ]
