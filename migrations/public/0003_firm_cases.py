from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("public", "0002_figures_by_merit")]

    operations = [
        migrations.AddField(
            model_name=name,
            name="is_firm",
            field=models.BooleanField(default=False, help_text="It has a lab's or a reproduced figure."),
        )
        for name in ("casefigures", "casetrack")
    ]
