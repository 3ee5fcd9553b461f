import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("inventory", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Plug",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("site", models.SlugField(help_text="At another site, the same address is another thing.")),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("tasmota", "Tasmota"),
                            ("shelly-1", "Shelly, first generation"),
                            ("shelly-2", "Shelly, second generation or later"),
                            ("off-and-on", "Other: one URL for off, one for on"),
                            ("cycle", "Other: one URL that does both"),
                        ],
                        max_length=20,
                    ),
                ),
                ("encrypted_outlet", models.BinaryField(help_text="Its URLs and credentials.")),
                (
                    "off_since",
                    models.DateTimeField(
                        blank=True,
                        help_text="Set before it is switched off, until it is known to be on.",
                        null=True,
                    ),
                ),
                (
                    "device",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="plug",
                        to="inventory.device",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="RebootPermission",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "machine",
                    models.TextField(
                        help_text="How it was reached then. Another way in may lead to another machine."
                    ),
                ),
                (
                    "device",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="reboot_permission",
                        to="inventory.device",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Recovery",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "outcome",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("recovered", "Recovered"),
                            ("quarantined", "Quarantined"),
                            ("stopped", "Stopped"),
                        ],
                        max_length=20,
                    ),
                ),
                (
                    "is_told",
                    models.BooleanField(default=False, help_text="Operators have heard that it is held up."),
                ),
                ("started_at", models.DateTimeField(auto_now_add=True)),
                ("ended_at", models.DateTimeField(blank=True, null=True)),
                (
                    "device",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="recoveries",
                        to="inventory.device",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "recoveries",
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="RecoveryStep",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "action",
                    models.CharField(
                        choices=[
                            ("clean", "Clean and check"),
                            ("reboot", "Reboot over SSH"),
                            ("power-cycle", "Power cycle"),
                            ("power-on", "Switch back on"),
                            ("quarantine", "Quarantine"),
                        ],
                        max_length=20,
                    ),
                ),
                (
                    "outcome",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                            ("skipped", "Skipped"),
                            ("postponed", "Postponed"),
                            ("refused", "Refused"),
                        ],
                        default="pending",
                        max_length=20,
                    ),
                ),
                (
                    "detail",
                    models.TextField(blank=True, help_text="For operators, as it may hold addresses."),
                ),
                (
                    "has_acted",
                    models.BooleanField(default=False, help_text="Set before the device is touched."),
                ),
                (
                    "met_other_work",
                    models.BooleanField(
                        default=False,
                        help_text="A flash, an install or another lab was seen at work on the device.",
                    ),
                ),
                ("started_at", models.DateTimeField(auto_now_add=True)),
                (
                    "device",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="recovery_steps",
                        to="inventory.device",
                    ),
                ),
                (
                    "errand",
                    models.OneToOneField(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="recovery_step",
                        to="inventory.errand",
                    ),
                ),
                (
                    "recovery",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="steps",
                        to="health.recovery",
                    ),
                ),
                (
                    "requested_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="Check",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(help_text="Of the errand: inspect, clean or baseline.", max_length=20),
                ),
                ("outcome", models.CharField(help_text="Of its worst finding.", max_length=20)),
                ("findings", models.JSONField()),
                ("upload_bps", models.FloatField(blank=True, null=True)),
                ("download_bps", models.FloatField(blank=True, null=True)),
                (
                    "conditions",
                    models.CharField(blank=True, help_text="A hash of firmware and wiring.", max_length=64),
                ),
                (
                    "is_usual",
                    models.BooleanField(default=False, help_text="Later baselines are compared with it."),
                ),
                ("checked_at", models.DateTimeField(auto_now_add=True)),
                (
                    "device",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="checks",
                        to="inventory.device",
                    ),
                ),
                (
                    "testbed",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="checks",
                        to="inventory.testbed",
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(
                            ("device__isnull", True), ("testbed__isnull", True), _connector="XOR"
                        ),
                        name="check_has_one_subject",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Port",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("address", models.GenericIPAddressField(protocol="IPv4")),
                ("interface", models.CharField(max_length=200)),
                ("peer_ids", models.JSONField(default=list, help_text="The devices that it was wired to.")),
                ("speed_bps", models.PositiveBigIntegerField(blank=True, null=True)),
                ("duplex", models.CharField(blank=True, max_length=4)),
                (
                    "usual_speed_bps",
                    models.PositiveBigIntegerField(
                        blank=True,
                        help_text="The highest that was seen since an operator last accepted one.",
                        null=True,
                    ),
                ),
                ("usual_duplex", models.CharField(blank=True, max_length=4)),
                (
                    "device",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="ports",
                        to="inventory.device",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("device", "address"), name="one_row_for_each_port")
                ],
            },
        ),
        migrations.CreateModel(
            name="Problem",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "key",
                    models.CharField(
                        help_text="What it is about. It may hold a test address.", max_length=100
                    ),
                ),
                ("outcome", models.CharField(help_text="warning or failed", max_length=20)),
                ("text", models.TextField(help_text="Fit for members: it holds no address.")),
                ("since", models.DateTimeField(auto_now_add=True)),
                ("is_told", models.BooleanField(default=False)),
                (
                    "device",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="problems",
                        to="inventory.device",
                    ),
                ),
                (
                    "testbed",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="problems",
                        to="inventory.testbed",
                    ),
                ),
            ],
            options={
                "ordering": ["since", "id"],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(
                            ("device__isnull", True), ("testbed__isnull", True), _connector="XOR"
                        ),
                        name="problem_has_one_subject",
                    ),
                    models.UniqueConstraint(fields=("device", "key"), name="one_row_for_a_devices_problem"),
                    models.UniqueConstraint(fields=("testbed", "key"), name="one_row_for_a_testbeds_problem"),
                ],
            },
        ),
        migrations.AddConstraint(
            model_name="recovery",
            constraint=models.UniqueConstraint(
                condition=models.Q(("ended_at", None)),
                fields=("device",),
                name="one_open_recovery_for_each_device",
            ),
        ),
        migrations.AddIndex(
            model_name="recoverystep",
            index=models.Index(
                condition=models.Q(("outcome", "pending")), fields=["id"], name="recovery_steps_pending"
            ),
        ),
    ]
