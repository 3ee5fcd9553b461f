from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("results", "0002_undated_and_unreviewed")]

    # The table is derived, and the next start fills it again.
    operations = [
        migrations.DeleteModel(name="Agreement"),
        migrations.CreateModel(
            name="Agreement",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("group_id", models.BigIntegerField(db_index=True, help_text="The digest of its group.")),
                ("result_id", models.UUIDField(db_index=True)),
                ("reproduced_by", models.TextField()),
            ],
        ),
    ]
