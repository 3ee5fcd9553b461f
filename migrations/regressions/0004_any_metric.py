from django.db import migrations, models

import backend.regressions.metrics


class Migration(migrations.Migration):
    dependencies = [("regressions", "0003_codes")]

    operations = [
        migrations.AlterField(
            model_name="finding",
            name="metric",
            field=models.CharField(choices=backend.regressions.metrics.metric_choices, max_length=64),
        ),
    ]
