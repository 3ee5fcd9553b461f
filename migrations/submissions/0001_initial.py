import uuid

import django.contrib.postgres.fields
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("results", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Usage",
            fields=[
                (
                    "key",
                    models.CharField(
                        help_text="A keyed hash, so no address is kept.",
                        max_length=64,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("count", models.PositiveIntegerField(default=0)),
                ("resets_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Submission",
            fields=[
                (
                    "id",
                    models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("draft", "Draft"),
                            ("held", "Waiting for review"),
                            ("published", "Published"),
                            ("rejected", "Rejected"),
                            ("withdrawn", "Withdrawn"),
                            ("corrected", "Replaced by a correction"),
                        ],
                        default="draft",
                        max_length=20,
                    ),
                ),
                ("upload", models.BinaryField(help_text="As it came, so for its author's eyes only.")),
                ("upload_sha256", models.CharField(db_index=True, max_length=64)),
                (
                    "received_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, help_text="When the upload first came."
                    ),
                ),
                ("answers", models.JSONField(blank=True, default=dict)),
                ("upload_kind", models.CharField(max_length=20)),
                ("description", models.CharField(max_length=200)),
                ("questions", models.JSONField(blank=True, default=list)),
                ("notes", models.JSONField(blank=True, default=list)),
                ("columns", models.JSONField(blank=True, default=list)),
                (
                    "report",
                    models.JSONField(blank=True, help_text="What the author saw in the preview.", null=True),
                ),
                ("evidence", models.JSONField(blank=True, default=dict, help_text="By the id of a result.")),
                ("result_count", models.PositiveIntegerField(default=0)),
                (
                    "stored_bytes",
                    models.PositiveBigIntegerField(default=0, help_text="Of the upload and its reading."),
                ),
                (
                    "holds",
                    models.JSONField(
                        blank=True, default=list, help_text="Why it needs review: [{code, text}]."
                    ),
                ),
                (
                    "marks",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(),
                        blank=True,
                        default=list,
                        help_text="Hashes by which a repeat is known.",
                        size=None,
                    ),
                ),
                (
                    "verdict",
                    models.TextField(blank=True, help_text="The moderator's reason, which the author reads."),
                ),
                (
                    "refused",
                    models.BooleanField(
                        default=False, help_text="A moderator turned down or hid some of it."
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "expires_at",
                    models.DateTimeField(
                        blank=True, help_text="Of a draft that nobody has claimed.", null=True
                    ),
                ),
                ("sent_at", models.DateTimeField(blank=True, null=True)),
                ("published_at", models.DateTimeField(blank=True, null=True)),
                (
                    "author",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="submissions",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "corrects",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="corrections",
                        to="submissions.submission",
                    ),
                ),
                (
                    "results",
                    models.ManyToManyField(blank=True, related_name="submissions", to="results.result"),
                ),
            ],
            options={
                "ordering": ["-created_at", "id"],
            },
        ),
    ]
