import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("inventory", "0001_initial"),
    ]

    operations = [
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
    ]
