import django.contrib.postgres.fields
import django.db.models.deletion
import django.db.models.functions.text
import pgtrigger.compiler
import pgtrigger.migrations
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("inventory", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="DerivedVersion",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("version", models.PositiveSmallIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="FirmwareTally",
            fields=[
                ("results", models.IntegerField(help_text="Those that are settled.")),
                ("usable", models.IntegerField()),
                ("firmware_id", models.BigIntegerField(primary_key=True, serialize=False)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="ModelTally",
            fields=[
                ("results", models.IntegerField(help_text="Those that are settled.")),
                ("usable", models.IntegerField()),
                ("model_id", models.BigIntegerField(primary_key=True, serialize=False)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="SubmitterTally",
            fields=[
                ("results", models.IntegerField(help_text="Those that are settled.")),
                ("usable", models.IntegerField()),
                ("submitter_id", models.BigIntegerField(primary_key=True, serialize=False)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Agreement",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("model_id", models.BigIntegerField()),
                ("category", models.TextField()),
                ("firmware_series", models.CharField(max_length=220)),
                ("virtual", models.BooleanField()),
                ("tuned", models.BooleanField()),
                ("offered_bps", models.FloatField(null=True)),
                ("median", models.FloatField()),
                (
                    "labs",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(),
                        help_text="The voters that agree and are labs.",
                        size=None,
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        fields=["model_id", "category", "firmware_series"], name="agreements_by_group"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="GroupTally",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("model_id", models.BigIntegerField()),
                ("category", models.TextField()),
                ("firmware_series", models.CharField(max_length=220)),
                ("firmware_id", models.BigIntegerField()),
                ("submitter_id", models.BigIntegerField(null=True)),
                ("tunnel", models.CharField(max_length=200)),
                ("traffic", models.CharField(max_length=20)),
                ("direction", models.CharField(max_length=20)),
                ("virtual", models.BooleanField()),
                ("status", models.CharField(max_length=20)),
                ("origin", models.CharField(max_length=20)),
                ("licence", models.CharField(max_length=100)),
                ("results", models.IntegerField()),
                ("usable", models.IntegerField()),
            ],
            options={
                "indexes": [
                    models.Index(fields=["model_id", "category", "firmware_series"], name="tallies_by_group")
                ],
            },
        ),
        migrations.CreateModel(
            name="KindTally",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("results", models.IntegerField(help_text="Those that are settled.")),
                ("usable", models.IntegerField()),
                ("tunnel", models.CharField(max_length=200)),
                ("traffic", models.CharField(max_length=20)),
                ("direction", models.CharField(help_text="Empty for none.", max_length=20)),
                ("virtual", models.BooleanField()),
                ("status", models.CharField(max_length=20)),
                ("origin", models.CharField(max_length=20)),
                ("licence", models.CharField(max_length=100)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("tunnel", "traffic", "direction", "virtual", "status", "origin", "licence"),
                        name="one_tally_for_each_kind",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Result",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                (
                    "origin",
                    models.CharField(
                        choices=[("lab", "Lab"), ("community", "Community"), ("published", "Published")],
                        max_length=20,
                    ),
                ),
                (
                    "evidence",
                    models.CharField(
                        choices=[
                            ("typed", "Typed"),
                            ("raw-output", "Backed by raw output"),
                            ("engine", "Measured by tunnelbench"),
                        ],
                        max_length=20,
                    ),
                ),
                ("credit", models.CharField(max_length=300)),
                ("licence", models.CharField(max_length=100)),
                ("stored_at", models.DateTimeField(auto_now_add=True)),
                (
                    "visibility",
                    models.CharField(
                        choices=[("public", "Public"), ("held", "Held"), ("withdrawn", "Withdrawn")],
                        default="public",
                        max_length=20,
                    ),
                ),
                (
                    "voter",
                    models.CharField(help_text="Results with the same voter share one vote.", max_length=320),
                ),
                ("category", models.TextField()),
                ("category_version", models.PositiveSmallIntegerField()),
                ("firmware_series", models.CharField(max_length=220)),
                ("tuned", models.BooleanField()),
                ("measured_at", models.DateTimeField()),
                ("virtual", models.BooleanField()),
                ("topology", models.CharField(max_length=20)),
                ("tunnel", models.CharField(max_length=200)),
                ("options", models.JSONField(blank=True, default=dict)),
                ("settings", models.JSONField(blank=True, default=dict)),
                ("traffic", models.CharField(max_length=20)),
                ("direction", models.CharField(blank=True, max_length=20, null=True)),
                ("simultaneous", models.BooleanField(default=False)),
                ("streams", models.PositiveIntegerField(blank=True, null=True)),
                ("payload_bytes", models.PositiveIntegerField(blank=True, null=True)),
                ("status", models.CharField(max_length=20)),
                ("message", models.TextField(blank=True, null=True)),
                ("throughput_bps", models.FloatField(blank=True, null=True)),
                ("throughput_low_bps", models.FloatField(blank=True, null=True)),
                ("throughput_high_bps", models.FloatField(blank=True, null=True)),
                ("measured_by", models.CharField(blank=True, max_length=20, null=True)),
                ("rtt_ms", models.FloatField(blank=True, null=True)),
                ("rtt_low_ms", models.FloatField(blank=True, null=True)),
                ("rtt_high_ms", models.FloatField(blank=True, null=True)),
                ("rtt_p50_ms", models.FloatField(blank=True, null=True)),
                ("rtt_p90_ms", models.FloatField(blank=True, null=True)),
                ("rtt_p99_ms", models.FloatField(blank=True, null=True)),
                ("jitter_ms", models.FloatField(blank=True, null=True)),
                ("loss_percent", models.FloatField(blank=True, null=True)),
                ("packet_rate_pps", models.FloatField(blank=True, null=True)),
                ("overhead_bytes", models.FloatField(blank=True, null=True)),
                ("link_utilisation_percent", models.FloatField(blank=True, null=True)),
                ("cipher_speed_bps", models.FloatField(blank=True, null=True)),
                ("load", models.JSONField(blank=True, default=dict)),
                ("bottleneck", models.CharField(blank=True, max_length=20, null=True)),
                ("caveats", models.JSONField(blank=True, default=list)),
                ("path_verified", models.BooleanField(blank=True, null=True)),
                ("conditions", models.JSONField(blank=True, default=dict)),
                (
                    "firmware",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="results",
                        to="inventory.firmware",
                    ),
                ),
                (
                    "model",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="results",
                        to="inventory.hardwaremodel",
                    ),
                ),
                (
                    "submitter",
                    models.ForeignKey(
                        blank=True,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["-measured_at", "id"],
            },
        ),
        migrations.CreateModel(
            name="StaleGroup",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("model_id", models.BigIntegerField()),
                ("category", models.TextField()),
                ("firmware_series", models.CharField(max_length=220)),
                ("is_urgent", models.BooleanField(default=False)),
            ],
            options={
                "indexes": [
                    models.Index(fields=["model_id", "category", "firmware_series"], name="stale_by_group"),
                    models.Index(fields=["is_urgent", "id"], name="stale_in_turn"),
                ],
            },
        ),
        migrations.CreateModel(
            name="Trial",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                (
                    "figures",
                    models.JSONField(help_text="The report's trial, less its number and raw output."),
                ),
                ("raw_output", models.TextField(blank=True)),
                (
                    "result",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="trials",
                        to="results.result",
                    ),
                ),
            ],
            options={
                "ordering": ["number"],
            },
        ),
        migrations.AddIndex(
            model_name="result",
            index=models.Index(
                fields=["-measured_at", "id", "tunnel", "traffic", "direction", "virtual", "status"],
                name="results_newest_first",
            ),
        ),
        migrations.AddIndex(
            model_name="result",
            index=models.Index(
                condition=models.Q(("visibility", "public")),
                fields=[
                    "model",
                    "-measured_at",
                    "id",
                    "firmware",
                    "tunnel",
                    "traffic",
                    "direction",
                    "virtual",
                    "status",
                ],
                name="results_by_model",
            ),
        ),
        migrations.AddIndex(
            model_name="result",
            index=models.Index(
                fields=[
                    "firmware",
                    "-measured_at",
                    "id",
                    "model",
                    "visibility",
                    "tunnel",
                    "traffic",
                    "direction",
                    "virtual",
                    "status",
                ],
                name="results_by_firmware",
            ),
        ),
        migrations.AddIndex(
            model_name="result",
            index=models.Index(
                condition=models.Q(("submitter__isnull", False)),
                fields=["submitter", "-measured_at", "id"],
                name="results_by_submitter",
            ),
        ),
        migrations.AddIndex(
            model_name="result",
            index=models.Index(
                fields=["tunnel", "traffic", "direction", "virtual", "status", "origin"],
                name="results_by_kind",
            ),
        ),
        migrations.AddIndex(
            model_name="result",
            index=models.Index(fields=["category", "-measured_at", "id"], name="results_by_category"),
        ),
        migrations.AddIndex(
            model_name="result",
            index=models.Index(fields=["model", "category", "firmware_series"], name="results_by_group"),
        ),
        migrations.AddConstraint(
            model_name="result",
            constraint=models.CheckConstraint(
                condition=models.Q(("path_verified", False), ("status", "ok"), _negated=True),
                name="ok_needs_an_unrefuted_path",
                violation_error_message="A result whose path failed verification cannot be ok.",
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="result",
            trigger=pgtrigger.compiler.Trigger(
                name="mark_on_insert",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="INSERT INTO results_stalegroup (model_id, category, firmware_series, is_urgent) SELECT DISTINCT model_id, category, firmware_series, false FROM new_rows  ORDER BY category, model_id; RETURN NULL;",
                    hash="42aadde4cf0f96afec4b292bce19cae3313c5d64",
                    level="STATEMENT",
                    operation="INSERT",
                    pgid="pgtrigger_mark_on_insert_b6e42",
                    referencing="REFERENCING NEW TABLE AS new_rows ",
                    table="results_result",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="result",
            trigger=pgtrigger.compiler.Trigger(
                name="mark_on_update",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="INSERT INTO results_stalegroup (model_id, category, firmware_series, is_urgent) SELECT DISTINCT model_id, category, firmware_series, visibility != 'public' FROM old_rows  ORDER BY category, model_id; INSERT INTO results_stalegroup (model_id, category, firmware_series, is_urgent) SELECT DISTINCT model_id, category, firmware_series, visibility != 'public' FROM new_rows  ORDER BY category, model_id; RETURN NULL;",
                    hash="411e6eed01e2828a7b39a08226c7f4baec2a1ec6",
                    level="STATEMENT",
                    operation="UPDATE",
                    pgid="pgtrigger_mark_on_update_34188",
                    referencing="REFERENCING OLD TABLE AS old_rows  NEW TABLE AS new_rows ",
                    table="results_result",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="result",
            trigger=pgtrigger.compiler.Trigger(
                name="mark_on_delete",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="INSERT INTO results_stalegroup (model_id, category, firmware_series, is_urgent) SELECT DISTINCT model_id, category, firmware_series, true FROM old_rows  ORDER BY category, model_id; RETURN NULL;",
                    hash="89cd638e0fb06cfad26855cb6b870eafd9feb994",
                    level="STATEMENT",
                    operation="DELETE",
                    pgid="pgtrigger_mark_on_delete_e6949",
                    referencing="REFERENCING OLD TABLE AS old_rows ",
                    table="results_result",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="result",
            trigger=pgtrigger.compiler.Trigger(
                name="announce_update",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    condition='WHEN (OLD."visibility" IS DISTINCT FROM (NEW."visibility"))',
                    func="NOTIFY changed_subjects, 'everything'; RETURN NULL;",
                    hash="4714629d9c0db36cbb2595e3a2bc1aa2b4fe5672",
                    operation="UPDATE",
                    pgid="pgtrigger_announce_update_b3ed6",
                    table="results_result",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="result",
            trigger=pgtrigger.compiler.Trigger(
                name="announce_delete",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="NOTIFY changed_subjects, 'everything'; RETURN NULL;",
                    hash="da3331ea90e93f74ae9639366e9b81964e91f9ec",
                    operation="DELETE",
                    pgid="pgtrigger_announce_delete_5c6da",
                    table="results_result",
                    when="AFTER",
                ),
            ),
        ),
        migrations.AddIndex(
            model_name="trial",
            index=models.Index(
                django.db.models.functions.text.MD5(
                    django.db.models.functions.text.Replace(
                        django.db.models.functions.text.Replace(
                            django.db.models.functions.text.Replace(
                                django.db.models.functions.text.Replace(
                                    "raw_output", models.Value(" "), output_field=models.TextField()
                                ),
                                models.Value("\t"),
                                output_field=models.TextField(),
                            ),
                            models.Value("\r"),
                            output_field=models.TextField(),
                        ),
                        models.Value("\n"),
                        output_field=models.TextField(),
                    )
                ),
                name="trials_by_raw_output",
            ),
        ),
        migrations.AddConstraint(
            model_name="trial",
            constraint=models.UniqueConstraint(fields=("result", "number"), name="each_trial_is_stored_once"),
        ),
    ]
