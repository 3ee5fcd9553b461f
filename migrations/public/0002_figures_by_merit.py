from django.db import migrations, models

# Their figures were pooled from unlike results, and must not be shown until the next start has derived them again.
DERIVED = """
    boardfigure boardstock casecoverage casefigures caseterm casetrack figurebasis findercandidate knownboard
    knownfacet modelcoverage modelstock sizesweep sweeppoint tunnelcoverage
"""


class Migration(migrations.Migration):
    dependencies = [
        ("public", "0001_initial"),
        ("results", "0003_agreements_by_result"),
    ]

    operations = [
        migrations.RunSQL(f"TRUNCATE {', '.join(f'public_{name}' for name in DERIVED.split())}"),
        migrations.RemoveIndex(
            model_name="boardfigure",
            name="board_figures_by_model",
        ),
        migrations.RemoveIndex(
            model_name="boardfigure",
            name="board_figures_unfiltered",
        ),
        migrations.RemoveIndex(
            model_name="findercandidate",
            name="candidates_by_speed",
        ),
        migrations.RemoveIndex(
            model_name="sizesweep",
            name="sweeps_newest_first",
        ),
        migrations.RenameField(
            model_name="casetrack",
            old_name="newest_series",
            new_name="best_series",
        ),
        migrations.RenameField(
            model_name="sizesweep",
            old_name="measured_at",
            new_name="sort_date",
        ),
        migrations.RenameField(
            model_name="sweeppoint",
            old_name="measured_at",
            new_name="sort_date",
        ),
        migrations.AddField(
            model_name="boardfigure",
            name="merit",
            field=models.SmallIntegerField(default=0, help_text="See backend.bench.results.pools."),
            preserve_default=False,
        ),
        migrations.AlterField(
            model_name="boardfigure",
            name="results",
            field=models.IntegerField(
                help_text="Of the whole set, whether the figure stands on them or not."
            ),
        ),
        migrations.AddIndex(
            model_name="boardfigure",
            index=models.Index(
                fields=["board_id", "model_id", "metric", "-newness", "-results"],
                include=("facets", "merit", "median", "low", "high", "is_lower_bound", "basis_id"),
                name="board_figures_by_model",
            ),
        ),
        migrations.AddIndex(
            model_name="boardfigure",
            index=models.Index(
                condition=models.Q(("is_unfiltered", True)),
                fields=["board_id", "metric", "model_id", "-merit", "-newness"],
                include=("median", "low", "high", "is_lower_bound", "basis_id"),
                name="board_figures_unfiltered",
            ),
        ),
        migrations.AddIndex(
            model_name="findercandidate",
            index=models.Index(
                fields=["-slowest_bps", "id"],
                include=(
                    "model_id",
                    "answers",
                    "tunnel",
                    "is_encrypted",
                    "suffices_bps",
                    "one_way_bps",
                    "borderline_bps",
                    "link_limited_bps",
                ),
                name="candidates_by_speed",
            ),
        ),
        migrations.AddIndex(
            model_name="sizesweep",
            index=models.Index(fields=["model_id", "-sort_date", "id"], name="sweeps_newest_first"),
        ),
    ]
