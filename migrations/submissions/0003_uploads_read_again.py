"""Marks the uploads that 0.1.0 read, for the next start to read again, and takes away dates that nobody gave."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("submissions", "0002_senders"), ("results", "0003_agreements_by_result")]

    operations = [
        migrations.AddField(
            model_name="submission",
            name="reading_outdated",
            field=models.BooleanField(default=False, help_text="The next start reads its upload again."),
        ),
        migrations.RunSQL(
            """
            UPDATE submissions_submission SET reading_outdated = true
            WHERE state IN ('draft', 'held', 'published') AND report IS NOT NULL
            """,
            migrations.RunSQL.noop,
        ),
        # wg-bench's rows and those of a dump have no upload here.
        migrations.RunSQL(
            """
            UPDATE results_result
            SET measured_at = NULL, caveats = jsonb_path_query_array(caveats, '$[*] ? (@.code != "undated")')
            WHERE caveats @> '[{"code": "undated"}]';

            UPDATE results_result SET category_version = 0, conditions = conditions || jsonb_build_object(
                'other', jsonb_build_object('Tuning', substr(note ->> 'text', length('Its author notes: ') + 1, 200))
            )
            FROM (
                SELECT id AS result_id, jsonb_path_query_first(caveats, '$[*] ? (@.code == "note")') AS note
                FROM results_result WHERE origin = 'published' AND credit LIKE 'wg-bench %' AND tuned
            ) AS notes
            WHERE id = result_id AND note IS NOT NULL
            """,
            migrations.RunSQL.noop,
        ),
    ]
