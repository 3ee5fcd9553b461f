import pgtrigger.compiler
import pgtrigger.migrations
from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0004_no_shortlist"),
    ]

    operations = [
        pgtrigger.migrations.RemoveTrigger(
            model_name="jobresult",
            name="mark_on_update",
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="jobresult",
            trigger=pgtrigger.compiler.Trigger(
                name="mark_on_update",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="INSERT INTO results_stalegroup (model_id, category, firmware_series, is_urgent) SELECT DISTINCT model_id, category, firmware_series, visibility != 'public' OR origin != 'lab' FROM old_rows JOIN results_result ON results_result.id = result_id ORDER BY category, model_id; INSERT INTO results_stalegroup (model_id, category, firmware_series, is_urgent) SELECT DISTINCT model_id, category, firmware_series, visibility != 'public' OR origin != 'lab' FROM new_rows JOIN results_result ON results_result.id = result_id ORDER BY category, model_id; RETURN NULL;",
                    hash="88b868d36205d95ff6bd6094e6acb732df23c95c",
                    level="STATEMENT",
                    operation="UPDATE",
                    pgid="pgtrigger_mark_on_update_6c336",
                    referencing="REFERENCING OLD TABLE AS old_rows  NEW TABLE AS new_rows ",
                    table="jobs_jobresult",
                    when="AFTER",
                ),
            ),
        ),
    ]
