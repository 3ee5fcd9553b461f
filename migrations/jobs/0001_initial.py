import uuid

import django.db.models.deletion
import django.db.models.fields.json
import pgtrigger.compiler
import pgtrigger.migrations
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("inventory", "0001_initial"),
        ("results", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Backup",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("version", models.CharField(blank=True, max_length=200)),
                ("revision", models.CharField(blank=True, max_length=200)),
                ("compat_version", models.CharField(blank=True, max_length=20)),
                ("encrypted_archive", models.BinaryField()),
                ("packages", models.JSONField(blank=True, default=list)),
                ("taken_at", models.DateTimeField(auto_now=True)),
                (
                    "device",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="backups",
                        to="inventory.device",
                    ),
                ),
                (
                    "image",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="inventory.image",
                    ),
                ),
            ],
            options={
                "ordering": ["-taken_at"],
            },
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "run_id",
                    models.UUIDField(
                        default=uuid.uuid4,
                        editable=False,
                        help_text="Its results' ids derive from it.",
                        unique=True,
                    ),
                ),
                (
                    "priority",
                    models.CharField(
                        choices=[("low", "Low"), ("normal", "Normal"), ("high", "High")],
                        default="normal",
                        max_length=10,
                    ),
                ),
                (
                    "shortlisted",
                    models.BooleanField(
                        blank=True,
                        help_text="Near the front of a long queue. Null until a sweep has seen it there.",
                        null=True,
                    ),
                ),
                ("estimate_s", models.PositiveIntegerField(default=0, help_text="Of the whole plan.")),
                (
                    "left_s",
                    models.PositiveIntegerField(
                        blank=True, help_text="As expected when it last stopped.", null=True
                    ),
                ),
                (
                    "notify",
                    models.BooleanField(default=False, help_text="Its owner gets a mail when it ends."),
                ),
                ("notified_at", models.DateTimeField(blank=True, null=True)),
                ("plan", models.JSONField(help_text="A copy, so that editing the plan changes no job.")),
                (
                    "topologies",
                    models.GeneratedField(
                        db_persist=True,
                        expression=django.db.models.fields.json.KeyTextTransform("topology", "plan"),
                        output_field=models.TextField(),
                    ),
                ),
                ("returns_to_pinned", models.BooleanField(default=False)),
                (
                    "flash_failure",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("refused", "Refused"),
                            ("compat-version", "Compat Version"),
                            ("old-image", "Old Image"),
                            ("never-returned", "Never Returned"),
                            ("packages", "Packages"),
                        ],
                        help_text="Why its image was never measured.",
                        max_length=20,
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("finished", "Finished"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="queued",
                        max_length=20,
                    ),
                ),
                ("message", models.TextField(blank=True, help_text="Why it waits or failed, and the cure.")),
                ("cancel_requested", models.BooleanField(default=False)),
                (
                    "attempt",
                    models.PositiveIntegerField(
                        default=0, help_text="Counts claims. An older one may not write."
                    ),
                ),
                (
                    "lost_attempts",
                    models.PositiveIntegerField(default=0, help_text="Claims whose leases expired."),
                ),
                ("case_count", models.PositiveIntegerField()),
                ("current_case", models.PositiveIntegerField(blank=True, null=True)),
                ("current_trial", models.PositiveIntegerField(blank=True, null=True)),
                ("trials_done", models.PositiveIntegerField(blank=True, null=True)),
                (
                    "trials_left",
                    models.PositiveIntegerField(
                        blank=True, help_text="As expected: cases may settle early.", null=True
                    ),
                ),
                ("expected_end_at", models.DateTimeField(blank=True, null=True)),
                ("queued_at", models.DateTimeField(auto_now_add=True)),
                ("started_at", models.DateTimeField(blank=True, null=True)),
                ("ended_at", models.DateTimeField(blank=True, null=True)),
                ("log_removed_at", models.DateTimeField(blank=True, null=True)),
                (
                    "baseline",
                    models.ForeignKey(
                        blank=True,
                        help_text="The job with the other firmware, that it was queued to be compared with.",
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="rivals",
                        to="jobs.job",
                    ),
                ),
                (
                    "image",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="jobs",
                        to="inventory.image",
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "testbed",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="jobs",
                        to="inventory.testbed",
                    ),
                ),
                (
                    "wanted_model",
                    models.ForeignKey(
                        blank=True,
                        help_text="Any testbed with this router will do, so `testbed` may change until the job starts.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="wanted_by_jobs",
                        to="inventory.hardwaremodel",
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="Flash",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("writing", "Writing and rebooting"),
                            ("booted", "Booted"),
                            ("not-written", "Not written"),
                            ("old-image", "Booted another image"),
                            ("never-returned", "Did not come back"),
                        ],
                        default="writing",
                        max_length=20,
                    ),
                ),
                ("message", models.TextField(blank=True)),
                ("old_boot_id", models.CharField(max_length=200)),
                ("old_revision", models.CharField(blank=True, max_length=200)),
                (
                    "addresses",
                    models.JSONField(
                        blank=True, default=list, help_text="Test addresses that must come back."
                    ),
                ),
                (
                    "boot_id",
                    models.CharField(blank=True, help_text="Of the boot that ran the image.", max_length=200),
                ),
                ("started_at", models.DateTimeField(auto_now_add=True)),
                ("ended_at", models.DateTimeField(blank=True, null=True)),
                (
                    "device",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="flashes",
                        to="inventory.device",
                    ),
                ),
                (
                    "errand",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="flashes",
                        to="inventory.errand",
                    ),
                ),
                (
                    "image",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="flashes",
                        to="inventory.image",
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="flashes",
                        to="jobs.job",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "flashes",
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="JobResult",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("case_number", models.PositiveIntegerField()),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="job_results", to="jobs.job"
                    ),
                ),
                (
                    "result",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="job_result",
                        to="results.result",
                    ),
                ),
            ],
            options={
                "ordering": ["case_number", "id"],
            },
        ),
        migrations.CreateModel(
            name="Lease",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("acquired_at", models.DateTimeField(auto_now_add=True)),
                ("worker", models.CharField(blank=True, max_length=300)),
                ("expires_at", models.DateTimeField()),
                ("released_at", models.DateTimeField(blank=True, null=True)),
                (
                    "priority",
                    models.CharField(
                        blank=True,
                        choices=[("low", "Low"), ("normal", "Normal"), ("high", "High")],
                        max_length=10,
                    ),
                ),
                (
                    "device",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="leases",
                        to="inventory.device",
                    ),
                ),
                (
                    "errand",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="leases",
                        to="inventory.errand",
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="leases",
                        to="jobs.job",
                    ),
                ),
                (
                    "member",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "resource",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="leases",
                        to="inventory.resource",
                    ),
                ),
                (
                    "testbed",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="inventory.testbed",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="LogLine",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField()),
                ("place", models.CharField(blank=True, max_length=20)),
                ("kind", models.CharField(max_length=20)),
                ("text", models.TextField()),
                ("output", models.TextField(blank=True)),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="log", to="jobs.job"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Plan",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100, unique=True)),
                ("source", models.TextField(help_text="The YAML as it was written, comments included.")),
                ("content", models.JSONField()),
                ("preset", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "author",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["-preset", "name"],
            },
        ),
        migrations.CreateModel(
            name="Quota",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("weekly_hours", models.PositiveIntegerField(blank=True, null=True)),
                ("max_queued_jobs", models.PositiveIntegerField(blank=True, null=True)),
                (
                    "user",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="quota",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("started_at", None), ("state", "queued"), ("wanted_model", None)),
                fields=["testbed", "owner", "priority", "id"],
                include=("image", "queued_at", "estimate_s"),
                name="jobs_waiting_for_a_testbed",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(
                    ("started_at", None), ("state", "queued"), ("wanted_model__isnull", False)
                ),
                fields=["wanted_model", "owner", "priority", "image", "topologies", "id"],
                include=("queued_at", "estimate_s"),
                name="jobs_waiting_for_a_model",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("started_at", None), ("state", "queued")),
                fields=["shortlisted"],
                name="jobs_shortlisted",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("notified_at", None), ("notify", True)),
                fields=["ended_at"],
                name="jobs_to_tell_of",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("started_at__isnull", False)), fields=["state"], name="jobs_started"
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="job",
            trigger=pgtrigger.compiler.Trigger(
                name="mark_on_ending",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    condition="WHEN ((OLD.state IN ('queued', 'running')) != (NEW.state IN ('queued', 'running')))",
                    func="INSERT INTO results_stalegroup (model_id, category, firmware_series, is_urgent) SELECT DISTINCT model_id, category, firmware_series, false FROM jobs_jobresult JOIN results_result ON results_result.id = result_id WHERE job_id = NEW.id AND status != 'ok' ORDER BY category, model_id; RETURN NULL;",
                    hash="77facf564a7e1c5450806712e548857707e5752f",
                    operation='UPDATE OF "state"',
                    pgid="pgtrigger_mark_on_ending_ce9c5",
                    table="jobs_job",
                    when="AFTER",
                ),
            ),
        ),
        migrations.AddConstraint(
            model_name="flash",
            constraint=models.UniqueConstraint(
                condition=models.Q(("state", "writing")),
                fields=("device",),
                name="one_unfinished_flash_for_each_device",
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="jobresult",
            trigger=pgtrigger.compiler.Trigger(
                name="mark_on_insert",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="INSERT INTO results_stalegroup (model_id, category, firmware_series, is_urgent) SELECT DISTINCT model_id, category, firmware_series, false FROM new_rows JOIN results_result ON results_result.id = result_id ORDER BY category, model_id; RETURN NULL;",
                    hash="eaf4566c872f9d7f000e3b6f3648debcce737054",
                    level="STATEMENT",
                    operation="INSERT",
                    pgid="pgtrigger_mark_on_insert_cc945",
                    referencing="REFERENCING NEW TABLE AS new_rows ",
                    table="jobs_jobresult",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="jobresult",
            trigger=pgtrigger.compiler.Trigger(
                name="mark_on_update",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="INSERT INTO results_stalegroup (model_id, category, firmware_series, is_urgent) SELECT DISTINCT model_id, category, firmware_series, visibility != 'public' FROM old_rows JOIN results_result ON results_result.id = result_id ORDER BY category, model_id; INSERT INTO results_stalegroup (model_id, category, firmware_series, is_urgent) SELECT DISTINCT model_id, category, firmware_series, visibility != 'public' FROM new_rows JOIN results_result ON results_result.id = result_id ORDER BY category, model_id; RETURN NULL;",
                    hash="5ce4e40902a60bd208d4366658aa005afd06c410",
                    level="STATEMENT",
                    operation="UPDATE",
                    pgid="pgtrigger_mark_on_update_6c336",
                    referencing="REFERENCING OLD TABLE AS old_rows  NEW TABLE AS new_rows ",
                    table="jobs_jobresult",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="jobresult",
            trigger=pgtrigger.compiler.Trigger(
                name="mark_on_delete",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="INSERT INTO results_stalegroup (model_id, category, firmware_series, is_urgent) SELECT DISTINCT model_id, category, firmware_series, true FROM old_rows JOIN results_result ON results_result.id = result_id ORDER BY category, model_id; RETURN NULL;",
                    hash="17e3d87ff777dfbc35f4fd09966fdb81936ccdfa",
                    level="STATEMENT",
                    operation="DELETE",
                    pgid="pgtrigger_mark_on_delete_fbeae",
                    referencing="REFERENCING OLD TABLE AS old_rows ",
                    table="jobs_jobresult",
                    when="AFTER",
                ),
            ),
        ),
        migrations.AddIndex(
            model_name="lease",
            index=models.Index(
                condition=models.Q(("testbed__isnull", False)),
                fields=["released_at"],
                include=("acquired_at", "testbed", "member", "priority"),
                name="leases_to_charge",
            ),
        ),
        migrations.AddConstraint(
            model_name="lease",
            constraint=models.UniqueConstraint(
                condition=models.Q(("released_at__isnull", True)),
                fields=("device",),
                name="one_live_lease_for_each_device",
            ),
        ),
        migrations.AddConstraint(
            model_name="lease",
            constraint=models.UniqueConstraint(
                condition=models.Q(("released_at__isnull", True)),
                fields=("resource",),
                name="one_live_lease_for_each_resource",
            ),
        ),
        migrations.AddConstraint(
            model_name="lease",
            constraint=models.CheckConstraint(
                condition=models.Q(("device__isnull", True), ("resource__isnull", True), _connector="XOR"),
                name="lease_covers_one_thing",
            ),
        ),
        migrations.AddConstraint(
            model_name="lease",
            constraint=models.CheckConstraint(
                condition=models.Q(("job__isnull", True), ("errand__isnull", True), _connector="XOR"),
                name="lease_has_one_holder",
            ),
        ),
    ]
