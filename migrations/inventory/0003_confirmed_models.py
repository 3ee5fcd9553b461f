import pgtrigger.compiler
import pgtrigger.migrations
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("inventory", "0002_logins"),
        ("results", "0001_initial"),
    ]

    operations = [
        # What a moderator has checked no longer rests on a contributor's word.
        migrations.RunSQL(
            "UPDATE inventory_hardwaremodel SET community_only = false WHERE community_only AND NOT proposed",
            migrations.RunSQL.noop,
        ),
        migrations.AddField(
            model_name="hardwaremodel",
            name="seconded",
            field=models.BooleanField(
                db_default=False, editable=False, help_text="Two people have public results on it. Derived."
            ),
        ),
        migrations.AlterField(
            model_name="hardwaremodel",
            name="community_only",
            field=models.BooleanField(
                default=False,
                help_text="Only contributors vouch for it: no moderator, lab, study or catalogue.",
            ),
        ),
        migrations.AddField(
            model_name="hardwaremodel",
            name="confirmed",
            field=models.GeneratedField(
                db_persist=True,
                expression=models.Q(("community_only", False), ("seconded", True), _connector="OR"),
                help_text="It is more than one contributor's word, so it may take a rank.",
                output_field=models.BooleanField(),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="hardwaremodel",
            trigger=pgtrigger.compiler.Trigger(
                name="mark_on_confirming",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    condition="WHEN (OLD.confirmed != NEW.confirmed)",
                    func="INSERT INTO results_stalegroup (model_id, category, firmware_series, is_urgent) SELECT DISTINCT model_id, category, firmware_series, NOT NEW.confirmed FROM results_result WHERE model_id = NEW.id ORDER BY category, model_id; RETURN NULL;",
                    hash="8513ddb1a70392c5dce3ab70600e5548dcefa2c4",
                    operation="UPDATE",
                    pgid="pgtrigger_mark_on_confirming_9f243",
                    table="inventory_hardwaremodel",
                    when="AFTER",
                ),
            ),
        ),
    ]
