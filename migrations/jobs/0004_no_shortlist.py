from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0003_logins_in_results"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="job",
            name="jobs_shortlisted",
        ),
        migrations.RemoveField(
            model_name="job",
            name="shortlisted",
        ),
    ]
