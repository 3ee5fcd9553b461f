"""A lab's results are public, and their messages could quote host names, ports, users and keys."""

from typing import Any

from django.db import migrations

from backend.bench.uploads.access_redaction import without_access

PRIVATE = ("address", "user", "namespace", "jump_address", "jump_user", "jump_namespace")
QUOTES_A_DEVICE = "no-cipher-speed"


def remove_logins(apps: Any, schema_editor: Any) -> None:
    devices = list(apps.get_model("inventory", "Device").objects.values_list("name", *PRIVATE))
    names = {name for row in devices for name in row[1:]} - {row[0] for row in devices}
    ours = apps.get_model("jobs", "JobResult").objects.values("result")
    results, trials = (apps.get_model("results", name).objects for name in ("Result", "Trial"))

    for pk, message, caveats in (
        results.filter(pk__in=ours).values_list("pk", "message", "caveats").iterator()
    ):
        new_message = message and without_access(message, names)
        new_caveats = [
            each | {"text": without_access(each["text"], names)} if each["code"] == QUOTES_A_DEVICE else each
            for each in caveats
        ]
        if (new_message, new_caveats) != (message, caveats):
            results.filter(pk=pk).update(message=new_message, caveats=new_caveats)
    failed = trials.filter(result__in=ours, figures__status="failed")
    for pk, figures in failed.values_list("pk", "figures").iterator():
        if message := figures.get("message"):
            trials.filter(pk=pk).update(figures=figures | {"message": without_access(message, names)})


class Migration(migrations.Migration):
    dependencies = [("jobs", "0002_codes_and_passwords")]

    operations = [migrations.RunPython(remove_logins, migrations.RunPython.noop)]
