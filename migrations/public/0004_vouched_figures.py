from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("public", "0003_firm_cases")]

    operations = [
        migrations.AddField(
            model_name="boardfigure",
            name="is_vouched_for",
            field=models.BooleanField(default=False, help_text="It is reproduced, or a result is reviewed."),
        ),
        *(
            migrations.AddField(
                model_name=name,
                name="vouched_for",
                field=models.IntegerField(default=0, help_text="Models with a figure that is vouched for."),
            )
            for name in ("boardstock", "modelstock")
        ),
        migrations.RemoveIndex(model_name="modelstock", name="stocks_by_model"),
        migrations.AddIndex(
            model_name="modelstock",
            index=models.Index(
                fields=["facet_id", "model_id"],
                include=(
                    *("board_id", "votes", "results", "vouched_for"),
                    *("with_throughput", "with_packet_rate", "with_latency"),
                ),
                name="stocks_by_model",
            ),
        ),
    ]
