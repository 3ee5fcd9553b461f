import uuid

import pgtrigger.migrations
from django.db import migrations, models

# They hold only what is derived, and the next start fills the new tables.
FORMER = (
    "Agreement",
    "DerivedVersion",
    "FirmwareTally",
    "GroupTally",
    "KindTally",
    "ModelTally",
    "SubmitterTally",
)


class Migration(migrations.Migration):
    dependencies = [("results", "0003_agreements_by_result")]

    operations = [
        *map(migrations.DeleteModel, FORMER),
        migrations.CreateModel(
            name="Agreement",
            fields=[
                (
                    "id",
                    models.BigIntegerField(
                        help_text="The digest of its other columns.", primary_key=True, serialize=False
                    ),
                ),
                ("model_id", models.BigIntegerField()),
                ("category", models.TextField()),
                ("firmware_series", models.TextField()),
                ("result_id", models.UUIDField(db_index=True)),
                ("reproduced_by", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="DerivedVersion",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "rules",
                    models.BigIntegerField(default=0, help_text="By which all groups were last marked."),
                ),
                (
                    "contents",
                    models.UUIDField(default=uuid.uuid4, help_text="Changes when a public page may have."),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ResultCount",
            fields=[
                (
                    "id",
                    models.BigIntegerField(
                        help_text="The digest of its other columns.", primary_key=True, serialize=False
                    ),
                ),
                ("by", models.TextField(help_text="A key of counts.COLUMNS.")),
                ("model_id", models.BigIntegerField(null=True)),
                ("firmware_id", models.BigIntegerField(null=True)),
                ("tunnel", models.TextField(null=True)),
                ("traffic", models.TextField(null=True)),
                ("direction", models.TextField(null=True)),
                ("virtual", models.BooleanField(null=True)),
                ("status", models.TextField(null=True)),
                ("origin", models.TextField(null=True)),
                ("licence", models.TextField(null=True)),
                ("results", models.IntegerField()),
                ("usable", models.IntegerField()),
            ],
        ),
        pgtrigger.migrations.RemoveTrigger(
            model_name="result",
            name="announce_update",
        ),
        pgtrigger.migrations.RemoveTrigger(
            model_name="result",
            name="announce_delete",
        ),
        migrations.AddField(
            model_name="stalegroup",
            name="marked_by",
            field=models.IntegerField(
                db_default=models.Func(function="pg_backend_pid", output_field=models.IntegerField()),
                db_index=True,
            ),
        ),
        migrations.AddIndex(
            model_name="agreement",
            index=models.Index(
                fields=["model_id", "category", "firmware_series"], name="agreements_of_group"
            ),
        ),
        migrations.AddIndex(
            model_name="resultcount",
            index=models.Index(
                fields=["by", "model_id"], include=("results", "usable"), name="counts_by_model"
            ),
        ),
        migrations.AddIndex(
            model_name="resultcount",
            index=models.Index(
                fields=["by", "firmware_id"], include=("results", "usable"), name="counts_by_firmware"
            ),
        ),
    ]
