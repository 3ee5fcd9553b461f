from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("inventory", "0001_initial"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="device",
            name="one_row_for_each_device",
        ),
        migrations.AddField(
            model_name="device",
            name="jump_namespace",
            field=models.CharField(blank=True, default="", max_length=64),
        ),
        migrations.AddField(
            model_name="device",
            name="jump_other_host_keys",
            field=models.JSONField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="device",
            name="key_missing_on",
            field=models.CharField(
                blank=True,
                default="",
                help_text="`device` or `jump`, if the last login showed so.",
                max_length=10,
            ),
        ),
        migrations.AddField(
            model_name="device",
            name="lets_anyone_in",
            field=models.BooleanField(default=False, help_text="It asked for no key and no password."),
        ),
        migrations.AddField(
            model_name="device",
            name="other_host_keys",
            field=models.JSONField(blank=True, help_text="Void once `host_key` changes.", null=True),
        ),
        migrations.AlterField(
            model_name="errand",
            name="kind",
            field=models.CharField(
                choices=[
                    ("scan", "Read the host key"),
                    ("probe", "Probe"),
                    ("check", "Check the testbed"),
                    ("install", "Install packages"),
                    ("clean", "Clean"),
                    ("flash", "Flash an image"),
                    ("settle", "Await the end of a flash"),
                    ("inspect", "Check its health"),
                    ("baseline", "Measure the baseline"),
                    ("reboot", "Reboot"),
                    ("power-cycle", "Switch off and on"),
                    ("power-on", "Switch back on"),
                    ("rekey", "Change the lab's key"),
                    ("install-key", "Install the lab's key"),
                ],
                max_length=20,
            ),
        ),
        migrations.AddConstraint(
            model_name="device",
            constraint=models.UniqueConstraint(
                condition=models.Q(("state", "retired"), _negated=True),
                fields=(
                    "site",
                    "address",
                    "port",
                    "namespace",
                    "jump_address",
                    "jump_port",
                    "jump_namespace",
                ),
                name="one_row_for_each_device",
                violation_error_message="Another device has this site, address, port, jump host and namespace.",
            ),
        ),
    ]
