import pgtrigger.compiler
import pgtrigger.migrations
from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("inventory", "0007_search_text"),
    ]

    operations = [
        pgtrigger.migrations.AddTrigger(
            model_name="firmware",
            trigger=pgtrigger.compiler.Trigger(
                name="mark_on_edit",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="INSERT INTO results_stalegroup (model_id, category, firmware_series, is_urgent) SELECT DISTINCT model_id, category, firmware_series, false FROM results_result WHERE firmware_id = NEW.id ORDER BY category, model_id; RETURN NULL;",
                    hash="0b4ca4dc18cea8691f0d6dcb8485995c2217d9e2",
                    operation="UPDATE",
                    pgid="pgtrigger_mark_on_edit_4d0c5",
                    table="inventory_firmware",
                    when="AFTER",
                ),
            ),
        ),
    ]
