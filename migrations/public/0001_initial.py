import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("inventory", "0001_initial"),
        ("results", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="BoardStock",
            fields=[
                ("board_id", models.BigIntegerField()),
                ("facet_id", models.BigIntegerField(help_text="0 for no filter.")),
                ("votes", models.IntegerField()),
                ("results", models.IntegerField()),
                ("with_throughput", models.IntegerField()),
                ("with_packet_rate", models.IntegerField()),
                ("with_latency", models.IntegerField()),
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "facet_id", "board_id", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("model_count", models.IntegerField()),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="CaseTerm",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("fields", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="FigureBasis",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("firmware_series", models.TextField()),
                ("fields", models.TextField(help_text="JSON, into which no query looks.")),
            ],
        ),
        migrations.CreateModel(
            name="KnownBoard",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("category", models.TextField()),
                ("virtual", models.BooleanField()),
                ("tuned", models.BooleanField()),
                ("offered_bps", models.FloatField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="KnownFacet",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("name", models.TextField()),
                ("value", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="ModelCoverage",
            fields=[
                (
                    "model",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="inventory.hardwaremodel",
                    ),
                ),
                ("virtual", models.BooleanField()),
                ("tunnel_count", models.PositiveIntegerField()),
                ("build_count", models.PositiveIntegerField()),
                (
                    "tunnels",
                    django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), size=None),
                ),
                (
                    "builds",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(), help_text="Oldest first.", size=None
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="SweepPoint",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("group_id", models.BigIntegerField(db_index=True)),
                ("sweep_id", models.BigIntegerField(db_index=True)),
                ("model_id", models.BigIntegerField()),
                ("payload_bytes", models.PositiveIntegerField()),
                ("throughput_bps", models.FloatField()),
                ("has_caveats", models.BooleanField()),
                ("measured_by_sender", models.BooleanField()),
                ("newest_id", models.UUIDField()),
                ("measured_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="TunnelCoverage",
            fields=[
                ("tunnel", models.TextField(primary_key=True, serialize=False)),
                ("hardware_count", models.PositiveIntegerField()),
                ("model_count", models.PositiveIntegerField(help_text="With virtual ones.")),
            ],
        ),
        migrations.CreateModel(
            name="BoardFigure",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("group_id", models.BigIntegerField(db_index=True, help_text="The digest of its group.")),
                ("board_id", models.BigIntegerField()),
                ("model_id", models.BigIntegerField()),
                ("metric", models.SmallIntegerField(help_text="Its place among the metrics.")),
                (
                    "newness",
                    models.TextField(
                        db_collation="C", help_text="The firmware series, written so that it sorts."
                    ),
                ),
                (
                    "facets",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(),
                        help_text="Those that the whole set has.",
                        size=None,
                    ),
                ),
                ("is_unfiltered", models.BooleanField()),
                ("results", models.IntegerField()),
                ("votes", models.IntegerField()),
                ("median", models.FloatField()),
                ("low", models.FloatField()),
                ("high", models.FloatField()),
                ("is_lower_bound", models.BooleanField()),
                ("basis_id", models.BigIntegerField()),
            ],
            options={
                "indexes": [
                    models.Index(
                        fields=["board_id", "model_id", "metric", "-newness", "-results"],
                        include=("facets", "median", "low", "high", "is_lower_bound", "basis_id"),
                        name="board_figures_by_model",
                    ),
                    models.Index(
                        condition=models.Q(("is_unfiltered", True)),
                        fields=["board_id", "metric", "model_id", "-newness"],
                        include=("median", "low", "high", "is_lower_bound", "basis_id"),
                        name="board_figures_unfiltered",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="CaseCoverage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("tunnel", models.TextField()),
                ("setup_id", models.BigIntegerField()),
                ("workload_id", models.BigIntegerField()),
                ("firmware_series", models.TextField(help_text="Empty for any series.")),
                ("model_count", models.IntegerField()),
            ],
            options={
                "indexes": [models.Index(fields=["tunnel", "firmware_series"], name="coverage_by_tunnel")],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("setup_id", "workload_id", "firmware_series"),
                        name="each_case_is_counted_once",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="CaseFigures",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("model_id", models.BigIntegerField()),
                ("setup_id", models.BigIntegerField()),
                ("workload_id", models.BigIntegerField()),
                ("throughput_bps", models.FloatField(null=True)),
                ("packet_rate_pps", models.FloatField(null=True)),
                ("rtt_ms", models.FloatField(null=True)),
                ("group_id", models.BigIntegerField(help_text="The digest of its group.")),
                ("firmware_id", models.BigIntegerField(null=True)),
                ("firmware_series", models.TextField()),
                ("spans_series", models.BooleanField()),
                ("tunnel", models.TextField()),
                ("standings", models.TextField()),
                ("details", models.TextField()),
            ],
            options={
                "indexes": [
                    models.Index(fields=["group_id"], name="figures_by_group"),
                    models.Index(fields=["model_id", "firmware_id", "workload_id"], name="figures_by_build"),
                    models.Index(
                        fields=["model_id", "setup_id", "workload_id", "firmware_id"], name="figures_by_case"
                    ),
                    models.Index(
                        condition=models.Q(("spans_series", True)),
                        fields=["setup_id", "workload_id", "firmware_series", "model_id"],
                        include=("throughput_bps", "packet_rate_pps", "rtt_ms"),
                        name="figures_by_series",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="CaseTrack",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("model_id", models.BigIntegerField()),
                ("setup_id", models.BigIntegerField()),
                ("workload_id", models.BigIntegerField()),
                ("throughput_bps", models.FloatField(null=True)),
                ("packet_rate_pps", models.FloatField(null=True)),
                ("rtt_ms", models.FloatField(null=True)),
                ("builds", models.PositiveIntegerField()),
                (
                    "newest_series",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(null=True), size=None
                    ),
                ),
                (
                    "last_builds",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(null=True),
                        help_text="Null unless there is one before.",
                        size=None,
                    ),
                ),
                (
                    "got_worse",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BooleanField(),
                        help_text="Clearly, from the build before to the last.",
                        size=None,
                    ),
                ),
                ("recent_builds", models.TextField(help_text="Three lists of ids, oldest first.")),
            ],
            options={
                "indexes": [
                    models.Index(fields=["model_id", "workload_id", "setup_id"], name="tracks_by_model"),
                    models.Index(fields=["setup_id", "workload_id"], name="tracks_by_case"),
                ],
            },
        ),
        migrations.CreateModel(
            name="FinderCandidate",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("set_up_id", models.BigIntegerField(help_text="The id of its board for downloads.")),
                ("model_id", models.BigIntegerField()),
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
                ("ways", models.TextField(help_text="JSON, into which no query looks.")),
            ],
            options={
                "indexes": [
                    models.Index(fields=["set_up_id", "model_id"], name="candidates_by_set_up"),
                    models.Index(
                        fields=["-slowest_bps", "id"],
                        include=(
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
                ],
            },
        ),
        migrations.CreateModel(
            name="ModelStock",
            fields=[
                ("board_id", models.BigIntegerField()),
                ("facet_id", models.BigIntegerField(help_text="0 for no filter.")),
                ("votes", models.IntegerField()),
                ("results", models.IntegerField()),
                ("with_throughput", models.IntegerField()),
                ("with_packet_rate", models.IntegerField()),
                ("with_latency", models.IntegerField()),
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "board_id",
                        "model_id",
                        "facet_id",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("model_id", models.BigIntegerField()),
            ],
            options={
                "indexes": [
                    models.Index(
                        fields=["facet_id", "model_id"],
                        include=(
                            "board_id",
                            "votes",
                            "results",
                            "with_throughput",
                            "with_packet_rate",
                            "with_latency",
                        ),
                        name="stocks_by_model",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="SizeSweep",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("model_id", models.BigIntegerField()),
                ("measured_at", models.DateTimeField()),
                (
                    "sizes_bytes",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.PositiveIntegerField(), size=None
                    ),
                ),
                (
                    "throughputs_bps",
                    django.contrib.postgres.fields.ArrayField(base_field=models.FloatField(), size=None),
                ),
                ("has_caveats", models.BooleanField()),
                ("measured_by_sender", models.BooleanField()),
                (
                    "example",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="results.result",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["model_id", "-measured_at", "id"], name="sweeps_newest_first")
                ],
            },
        ),
    ]
