import pgtrigger.compiler
import pgtrigger.migrations
from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("inventory", "0005_errand_states"),
    ]

    operations = [
        pgtrigger.migrations.RemoveTrigger(
            model_name="hardwaremodel",
            name="announce_update",
        ),
        pgtrigger.migrations.RemoveTrigger(
            model_name="hardwaremodel",
            name="announce_delete",
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="hardwaremodel",
            trigger=pgtrigger.compiler.Trigger(
                name="mark_on_edit",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="INSERT INTO results_stalegroup (model_id, category, firmware_series, is_urgent) SELECT OLD.id, '', '', false WHERE OLD IS DISTINCT FROM NEW; RETURN NULL;",
                    hash="9b1078e9130e5d6a45f1b46f83d89a19f63fee4e",
                    operation="UPDATE OR DELETE",
                    pgid="pgtrigger_mark_on_edit_27516",
                    table="inventory_hardwaremodel",
                    when="AFTER",
                ),
            ),
        ),
    ]
