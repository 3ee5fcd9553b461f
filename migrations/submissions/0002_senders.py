from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("submissions", "0001_initial"), ("results", "0002_undated_and_unreviewed")]

    operations = [
        migrations.AddField(
            model_name="submission",
            name="sender",
            field=models.CharField(
                blank=True,
                default="",
                help_text="A keyed hash of an unclaimed draft's network.",
                max_length=64,
            ),
        ),
        # No moderator saw what no check held.
        migrations.RunSQL(
            """
            UPDATE results_result SET unreviewed = true WHERE id IN (
                SELECT result_id FROM submissions_submission_results
                JOIN submissions_submission AS submission ON submission.id = submission_id
                WHERE holds = '[]'
            )
            """,
            migrations.RunSQL.noop,
        ),
    ]
