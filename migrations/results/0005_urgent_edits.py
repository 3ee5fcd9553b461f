import pgtrigger.compiler
import pgtrigger.migrations
from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("results", "0004_aggregates"),
    ]

    operations = [
        pgtrigger.migrations.RemoveTrigger(
            model_name="result",
            name="mark_on_update",
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="result",
            trigger=pgtrigger.compiler.Trigger(
                name="mark_on_update",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="INSERT INTO results_stalegroup (model_id, category, firmware_series, is_urgent) SELECT DISTINCT model_id, category, firmware_series, visibility != 'public' OR origin != 'lab' FROM old_rows  ORDER BY category, model_id; INSERT INTO results_stalegroup (model_id, category, firmware_series, is_urgent) SELECT DISTINCT model_id, category, firmware_series, visibility != 'public' OR origin != 'lab' FROM new_rows  ORDER BY category, model_id; RETURN NULL;",
                    hash="a25386049189c40b4899742ffa3ead86abf7f87d",
                    level="STATEMENT",
                    operation="UPDATE",
                    pgid="pgtrigger_mark_on_update_34188",
                    referencing="REFERENCING OLD TABLE AS old_rows  NEW TABLE AS new_rows ",
                    table="results_result",
                    when="AFTER",
                ),
            ),
        ),
    ]
