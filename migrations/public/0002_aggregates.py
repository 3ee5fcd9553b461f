import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models

# They hold only what is derived, and the next start fills the new tables.
FORMER = (
    *("BoardFigure", "BoardStock", "CaseCoverage", "CaseFigures", "CaseTerm", "CaseTrack", "FigureBasis"),
    *("FinderCandidate", "KnownBoard", "KnownFacet", "ModelCoverage", "ModelStock", "SizeSweep"),
    *("SweepPoint", "TunnelCoverage"),
)


class Migration(migrations.Migration):
    dependencies = [("inventory", "0001_initial"), ("public", "0001_initial")]

    operations = [
        *map(migrations.DeleteModel, FORMER),
        migrations.CreateModel(
            name="BoardFigure",
            fields=[
                (
                    "id",
                    models.BigIntegerField(
                        help_text="The digest of its other columns.", primary_key=True, serialize=False
                    ),
                ),
                ("model_id", models.BigIntegerField()),
                ("category", models.TextField()),
                ("firmware_series", models.TextField()),
                (
                    "newness",
                    models.TextField(
                        db_collation="C", help_text="The firmware series, written so that it sorts."
                    ),
                ),
                ("board", models.TextField()),
                ("board_id", models.BigIntegerField()),
                ("metric", models.TextField()),
                (
                    "filters",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(),
                        help_text="Each `name=value` that all of its results have.",
                        size=None,
                    ),
                ),
                (
                    "filter_ids",
                    django.contrib.postgres.fields.ArrayField(base_field=models.BigIntegerField(), size=None),
                ),
                ("is_unfiltered", models.BooleanField()),
                (
                    "results",
                    models.IntegerField(
                        help_text="All that the filters leave, whether it stands on them or not."
                    ),
                ),
                ("votes", models.IntegerField()),
                (
                    "is_vouched_for",
                    models.BooleanField(help_text="It is reproduced, or a result is reviewed."),
                ),
                ("merit", models.SmallIntegerField(help_text="See backend.bench.results.pools.")),
                ("median", models.FloatField()),
                ("low", models.FloatField()),
                ("high", models.FloatField()),
                ("is_lower_bound", models.BooleanField()),
                ("details", models.TextField()),
            ],
            options={
                "indexes": [
                    models.Index(
                        fields=["model_id", "category", "firmware_series"], name="board_figures_of_group"
                    ),
                    models.Index(
                        fields=["board_id", "metric", "model_id", "-newness", "-results"],
                        include=("filter_ids", "merit", "median", "low", "high", "is_lower_bound", "id"),
                        name="board_figures_by_model",
                    ),
                    models.Index(
                        condition=models.Q(("is_unfiltered", True)),
                        fields=["board_id", "metric", "model_id", "-merit", "-newness"],
                        include=("median", "low", "high", "is_lower_bound", "id"),
                        name="board_figures_unfiltered",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="BoardSummary",
            fields=[
                (
                    "id",
                    models.BigIntegerField(
                        help_text="The digest of its other columns.", primary_key=True, serialize=False
                    ),
                ),
                ("model_id", models.BigIntegerField(db_index=True, null=True)),
                (
                    "is_confirmed",
                    models.BooleanField(help_text="Confirmed models and the others have a total each."),
                ),
                ("category", models.TextField()),
                ("board", models.TextField()),
                ("board_id", models.BigIntegerField()),
                ("filter", models.TextField(help_text="Empty for none.")),
                ("filter_id", models.BigIntegerField()),
                ("vouched_for", models.IntegerField(help_text="Models with a figure that is vouched for.")),
                ("model_count", models.IntegerField()),
                ("votes", models.IntegerField()),
                ("results", models.IntegerField()),
                ("metrics", models.IntegerField(help_text="A bit for each that it can be ranked by.")),
            ],
            options={
                "indexes": [
                    models.Index(
                        fields=["filter_id", "model_id"],
                        include=(
                            "board_id",
                            "is_confirmed",
                            "vouched_for",
                            "model_count",
                            "votes",
                            "results",
                            "metrics",
                        ),
                        name="board_summaries_by_filter",
                    ),
                    models.Index(
                        condition=models.Q(("model_id", None)),
                        fields=["filter_id"],
                        include=(
                            "board_id",
                            "is_confirmed",
                            "vouched_for",
                            "model_count",
                            "votes",
                            "results",
                            "metrics",
                            "board",
                        ),
                        name="board_totals",
                    ),
                    models.Index(
                        condition=models.Q(("model_id", None)),
                        fields=["filter"],
                        name="board_filters_offered",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="FinderCandidate",
            fields=[
                (
                    "id",
                    models.BigIntegerField(
                        help_text="The digest of its other columns.", primary_key=True, serialize=False
                    ),
                ),
                ("model_id", models.BigIntegerField(db_index=True)),
                ("is_confirmed", models.BooleanField()),
                ("category", models.TextField(help_text="Of its downloads.")),
                (
                    "answers",
                    models.SmallIntegerField(
                        help_text="A bit for each set of needed abilities that leads to it."
                    ),
                ),
                ("tunnel", models.TextField()),
                ("is_encrypted", models.BooleanField()),
                ("slowest_bps", models.FloatField()),
                ("suffices_bps", models.FloatField()),
                ("one_way_bps", models.FloatField()),
                ("borderline_bps", models.FloatField()),
                ("link_limited_bps", models.FloatField()),
                ("ways", models.TextField()),
            ],
            options={
                "indexes": [
                    models.Index(
                        fields=["is_confirmed", "-slowest_bps", "id"],
                        include=(
                            "answers",
                            "tunnel",
                            "is_encrypted",
                            "suffices_bps",
                            "one_way_bps",
                            "borderline_bps",
                            "link_limited_bps",
                        ),
                        name="candidates_fastest_first",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="ModelSummary",
            fields=[
                (
                    "id",
                    models.BigIntegerField(
                        help_text="The digest of its other columns.", primary_key=True, serialize=False
                    ),
                ),
                ("is_confirmed", models.BooleanField()),
                ("virtual", models.BooleanField()),
                (
                    "tunnels",
                    django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), size=None),
                ),
                ("tunnel_count", models.IntegerField()),
                (
                    "build_ids",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(), help_text="Oldest first.", size=None
                    ),
                ),
                (
                    "build_labels",
                    django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), size=None),
                ),
                ("build_count", models.IntegerField()),
                ("sweeps", models.TextField(help_text="Of packet sizes, newest first.")),
                (
                    "model",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="inventory.hardwaremodel",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="CaseFigure",
            fields=[
                (
                    "id",
                    models.BigIntegerField(
                        help_text="The digest of its other columns.", primary_key=True, serialize=False
                    ),
                ),
                ("tunnel", models.TextField()),
                ("setup", models.TextField()),
                ("setup_id", models.BigIntegerField()),
                ("workload", models.TextField()),
                ("workload_id", models.BigIntegerField()),
                ("headlines", models.TextField(db_default="", help_text="By metric, a merit and a median.")),
                (
                    "is_firm",
                    models.BooleanField(db_default=False, help_text="It has a lab's or a reproduced figure."),
                ),
                ("category", models.TextField()),
                ("firmware_series", models.TextField()),
                ("firmware_id", models.BigIntegerField(null=True)),
                ("spans_series", models.BooleanField()),
                ("standings", models.TextField()),
                ("sweep_points", models.TextField()),
                ("details", models.TextField()),
                (
                    "model",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="inventory.hardwaremodel",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        fields=["model_id", "category", "firmware_series"], name="case_figures_of_group"
                    ),
                    models.Index(
                        fields=["model_id", "firmware_id", "workload_id"], name="case_figures_by_build"
                    ),
                    models.Index(
                        fields=["model_id", "setup_id", "workload_id", "firmware_id"],
                        name="case_figures_by_model",
                    ),
                    models.Index(
                        condition=models.Q(("spans_series", True)),
                        fields=["setup_id", "workload_id", "model_id", "firmware_series"],
                        include=("headlines",),
                        name="case_figures_of_series",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="CaseSummary",
            fields=[
                (
                    "id",
                    models.BigIntegerField(
                        help_text="The digest of its other columns.", primary_key=True, serialize=False
                    ),
                ),
                ("tunnel", models.TextField()),
                ("setup", models.TextField()),
                ("setup_id", models.BigIntegerField()),
                ("workload", models.TextField()),
                ("workload_id", models.BigIntegerField()),
                ("headlines", models.TextField(db_default="", help_text="By metric, a merit and a median.")),
                (
                    "is_firm",
                    models.BooleanField(db_default=False, help_text="It has a lab's or a reproduced figure."),
                ),
                ("confirmed_models", models.IntegerField()),
                (
                    "series",
                    django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), size=None),
                ),
                (
                    "models_by_series",
                    django.contrib.postgres.fields.ArrayField(base_field=models.IntegerField(), size=None),
                ),
                ("build_count", models.IntegerField(db_default=0)),
                (
                    "history",
                    models.TextField(
                        db_default="",
                        help_text="By metric, the last builds and whether the newest is clearly worse.",
                    ),
                ),
                (
                    "model",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="inventory.hardwaremodel",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["model_id", "tunnel"], name="case_summaries_by_model"),
                    models.Index(
                        fields=["setup_id", "workload_id"],
                        include=("model_id", "headlines"),
                        name="case_summaries_by_case",
                    ),
                ],
            },
        ),
    ]
