import datetime

import django.db.models.functions.comparison
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("inventory", "0002_logins"),
        ("results", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AlterModelOptions(
            name="result",
            options={"ordering": ["-sort_date", "id"]},
        ),
        migrations.RemoveIndex(
            model_name="result",
            name="results_newest_first",
        ),
        migrations.RemoveIndex(
            model_name="result",
            name="results_by_model",
        ),
        migrations.RemoveIndex(
            model_name="result",
            name="results_by_firmware",
        ),
        migrations.RemoveIndex(
            model_name="result",
            name="results_by_submitter",
        ),
        migrations.RemoveIndex(
            model_name="result",
            name="results_by_category",
        ),
        migrations.AddField(
            model_name="result",
            name="sort_date",
            field=models.GeneratedField(
                db_persist=True,
                expression=django.db.models.functions.comparison.Coalesce(
                    "measured_at", models.Value(datetime.datetime(1970, 1, 1, 0, 0, tzinfo=datetime.UTC))
                ),
                output_field=models.DateTimeField(),
            ),
        ),
        migrations.AddField(
            model_name="result",
            name="unreviewed",
            field=models.BooleanField(default=False, help_text="It was published without a moderator."),
        ),
        migrations.AlterField(
            model_name="result",
            name="measured_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddIndex(
            model_name="result",
            index=models.Index(
                fields=["-sort_date", "id", "tunnel", "traffic", "direction", "virtual", "status"],
                name="results_newest_first",
            ),
        ),
        migrations.AddIndex(
            model_name="result",
            index=models.Index(
                condition=models.Q(("visibility", "public")),
                fields=[
                    "model",
                    "-sort_date",
                    "id",
                    "firmware",
                    "tunnel",
                    "traffic",
                    "direction",
                    "virtual",
                    "status",
                ],
                name="results_by_model",
            ),
        ),
        migrations.AddIndex(
            model_name="result",
            index=models.Index(
                fields=[
                    "firmware",
                    "-sort_date",
                    "id",
                    "model",
                    "visibility",
                    "tunnel",
                    "traffic",
                    "direction",
                    "virtual",
                    "status",
                ],
                name="results_by_firmware",
            ),
        ),
        migrations.AddIndex(
            model_name="result",
            index=models.Index(
                condition=models.Q(("submitter__isnull", False)),
                fields=["submitter", "-sort_date", "id"],
                name="results_by_submitter",
            ),
        ),
        migrations.AddIndex(
            model_name="result",
            index=models.Index(fields=["category", "-sort_date", "id"], name="results_by_category"),
        ),
    ]
