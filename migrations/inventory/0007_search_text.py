import django.db.models.functions.comparison
import django.db.models.functions.text
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("inventory", "0006_model_edits"),
    ]

    operations = [
        migrations.AddField(
            model_name="hardwaremodel",
            name="search_text",
            field=models.GeneratedField(
                db_persist=True,
                expression=models.Func(
                    django.db.models.functions.text.Concat(
                        django.db.models.functions.comparison.Cast("vendor", models.TextField()),
                        django.db.models.functions.comparison.Cast("name", models.TextField()),
                        django.db.models.functions.comparison.Cast("revision", models.TextField()),
                        django.db.models.functions.comparison.Cast("soc", models.TextField()),
                        django.db.models.functions.comparison.Cast("aliases", models.TextField()),
                        django.db.models.functions.comparison.Cast("board_names", models.TextField()),
                    ),
                    models.Value("[-_.,/() ]"),
                    models.Value(""),
                    models.Value("g"),
                    function="regexp_replace",
                    output_field=models.TextField(),
                ),
                output_field=models.TextField(),
            ),
        ),
    ]
