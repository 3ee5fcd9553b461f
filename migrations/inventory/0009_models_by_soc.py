from django.db import migrations, models
from django.db.models.functions import Upper


class Migration(migrations.Migration):
    dependencies = [
        ("inventory", "0008_firmware_edits"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="hardwaremodel", index=models.Index(Upper("soc"), name="models_by_soc")
        ),
    ]
