import django.contrib.postgres.fields
import django.contrib.postgres.indexes
import django.db.models.deletion
import django.db.models.functions.datetime
import django.utils.timezone
import pgtrigger.compiler
import pgtrigger.migrations
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Device",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100, unique=True)),
                (
                    "site",
                    models.SlugField(default="main", help_text="Only workers of this site log in to it."),
                ),
                ("address", models.CharField(max_length=253)),
                ("port", models.PositiveIntegerField(default=22)),
                ("user", models.CharField(default="root", max_length=64)),
                ("namespace", models.CharField(blank=True, max_length=64)),
                (
                    "host_key",
                    models.TextField(blank=True, help_text="Pinned once an operator has confirmed it."),
                ),
                ("jump_address", models.CharField(blank=True, max_length=253)),
                ("jump_port", models.PositiveIntegerField(default=22)),
                ("jump_user", models.CharField(default="root", max_length=64)),
                ("jump_host_key", models.TextField(blank=True)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("new", "Not yet confirmed"),
                            ("ready", "Ready"),
                            ("dirty", "Dirty"),
                            ("quarantined", "Quarantined"),
                            ("maintenance", "In maintenance"),
                            ("retired", "Retired"),
                        ],
                        default="new",
                        max_length=20,
                    ),
                ),
                (
                    "state_reason",
                    models.TextField(blank=True, help_text="Why it is quarantined or in maintenance."),
                ),
                (
                    "retired_dirty",
                    models.BooleanField(
                        default=False, help_text="If it comes back, it must be cleaned first."
                    ),
                ),
                ("facts", models.JSONField(blank=True, null=True)),
                ("probed_at", models.DateTimeField(blank=True, null=True)),
                ("quarantined_at", models.DateTimeField(blank=True, null=True)),
                ("is_flashable", models.BooleanField(default=False)),
                (
                    "owes_return",
                    models.BooleanField(default=False, help_text="It is due to go back to its pinned image."),
                ),
                (
                    "key_set",
                    models.CharField(
                        blank=True, help_text="Which lab keys it was last given.", max_length=50
                    ),
                ),
                ("notes", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Image",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("sha256", models.CharField(max_length=64, unique=True, verbose_name="SHA-256")),
                (
                    "source",
                    models.CharField(
                        choices=[
                            ("official", "Official image"),
                            ("asu", "Attended Sysupgrade build"),
                            ("upload", "Uploaded by an operator"),
                        ],
                        max_length=20,
                    ),
                ),
                ("file_name", models.CharField(max_length=200)),
                ("size_bytes", models.PositiveBigIntegerField()),
                (
                    "signed_by",
                    models.CharField(blank=True, help_text="The id of the usign key.", max_length=16),
                ),
                ("version", models.CharField(max_length=200)),
                (
                    "revision",
                    models.CharField(
                        help_text="What the router must report once it has booted.", max_length=200
                    ),
                ),
                ("target", models.CharField(max_length=200)),
                ("profile", models.CharField(blank=True, max_length=200)),
                (
                    "board_names",
                    models.JSONField(
                        blank=True, default=list, help_text="Empty for generic images, as on x86."
                    ),
                ),
                (
                    "compat_version",
                    models.CharField(blank=True, help_text="Empty if the file does not say.", max_length=20),
                ),
                (
                    "packages",
                    models.JSONField(blank=True, help_text="From name to version, where known.", null=True),
                ),
                (
                    "note",
                    models.CharField(
                        blank=True, help_text="Such as the patch that it tests.", max_length=200
                    ),
                ),
                ("stored_at", models.DateTimeField(auto_now_add=True)),
                (
                    "needed_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, help_text="The longest unneeded goes first."
                    ),
                ),
                ("is_kept", models.BooleanField(default=True)),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="ImagePart",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("content", models.BinaryField()),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="ImageTransfer",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("asked_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                (
                    "is_answered",
                    models.BooleanField(default=False, help_text="With no parts if the file is gone."),
                ),
            ],
        ),
        migrations.CreateModel(
            name="LabKey",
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
                        choices=[("next", "Next"), ("current", "Current"), ("former", "Former")],
                        default="current",
                        max_length=10,
                    ),
                ),
                ("changed_at", models.DateTimeField(auto_now=True)),
                ("public_key", models.TextField()),
                ("encrypted_private_key", models.BinaryField()),
                ("created_at", models.DateTimeField(auto_now_add=True)),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Pulse",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=50, unique=True)),
                ("at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Resource",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100, unique=True)),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="SiteOutage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("site", models.SlugField(unique=True)),
                ("since", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("is_told", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name="Testbed",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100, unique=True)),
                ("router_wan_address", models.GenericIPAddressField(blank=True, null=True, protocol="IPv4")),
                ("router_lan_address", models.GenericIPAddressField(blank=True, null=True, protocol="IPv4")),
                ("server_address", models.GenericIPAddressField(blank=True, null=True, protocol="IPv4")),
                ("server_lan_address", models.GenericIPAddressField(blank=True, null=True, protocol="IPv4")),
                ("client_address", models.GenericIPAddressField(blank=True, null=True, protocol="IPv4")),
                ("client_on_wifi", models.BooleanField(default=False)),
                ("target_address", models.GenericIPAddressField(blank=True, null=True, protocol="IPv4")),
                (
                    "link_speed_bps",
                    models.PositiveBigIntegerField(
                        blank=True,
                        help_text="Of the slowest link. If empty, the ports' own speeds are used.",
                        null=True,
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="VirtualLabStatus",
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
                            ("building", "Building"),
                            ("booting", "Booting"),
                            ("ready", "Ready"),
                            ("failed", "Failed"),
                            ("stopped", "Stopped"),
                        ],
                        max_length=20,
                    ),
                ),
                ("message", models.TextField(blank=True)),
                ("percent", models.PositiveSmallIntegerField(default=0)),
                ("first_job_queued", models.BooleanField(default=False)),
                ("updated_at", models.DateTimeField(auto_now=True)),
            ],
        ),
        migrations.CreateModel(
            name="Worker",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=300, unique=True)),
                ("host", models.CharField(blank=True, max_length=253)),
                ("site", models.SlugField()),
                (
                    "slots",
                    models.PositiveIntegerField(help_text="How many jobs and errands it runs at once."),
                ),
                ("started_at", models.DateTimeField()),
                ("seen_at", models.DateTimeField(help_text="When it last wrote to the database.")),
                (
                    "heard_at",
                    models.DateTimeField(blank=True, help_text="When a message last reached it.", null=True),
                ),
                ("is_stopping", models.BooleanField(default=False)),
                ("stopped_at", models.DateTimeField(blank=True, null=True)),
            ],
            options={
                "ordering": ["site", "name"],
            },
        ),
        migrations.CreateModel(
            name="Errand",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("scan", "Read the host key"),
                            ("probe", "Probe"),
                            ("check", "Check the testbed"),
                            ("install", "Install packages"),
                            ("clean", "Clean"),
                            ("flash", "Flash an image"),
                            ("settle", "Await the end of a flash"),
                            ("inspect", "Check its health"),
                            ("baseline", "Measure the baseline"),
                            ("reboot", "Reboot"),
                            ("power-cycle", "Switch off and on"),
                            ("power-on", "Switch back on"),
                            ("rekey", "Change the lab's key"),
                        ],
                        max_length=20,
                    ),
                ),
                ("request", models.JSONField(blank=True, default=dict)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("finished", "Finished"),
                            ("failed", "Failed"),
                        ],
                        default="queued",
                        max_length=20,
                    ),
                ),
                ("answer", models.JSONField(blank=True, default=dict)),
                ("message", models.TextField(blank=True, help_text="Why it waits or failed, and the cure.")),
                ("log", models.TextField(blank=True)),
                (
                    "attempt",
                    models.PositiveIntegerField(
                        default=0, help_text="Counts claims. An older one may not write."
                    ),
                ),
                (
                    "not_before",
                    models.DateTimeField(
                        blank=True, help_text="When a failed clean is tried again.", null=True
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("started_at", models.DateTimeField(blank=True, null=True)),
                ("ended_at", models.DateTimeField(blank=True, null=True)),
                (
                    "device",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="errands",
                        to="inventory.device",
                    ),
                ),
                (
                    "requested_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="Firmware",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("distribution", models.CharField(max_length=200)),
                ("version", models.CharField(blank=True, max_length=200)),
                ("revision", models.CharField(blank=True, max_length=200)),
                ("kernel", models.CharField(blank=True, max_length=200)),
                ("target", models.CharField(blank=True, max_length=200)),
                ("description", models.CharField(blank=True, max_length=200)),
                ("image_sha256", models.CharField(blank=True, max_length=64)),
                ("packages", models.JSONField(blank=True, null=True)),
            ],
            options={
                "verbose_name_plural": "firmware",
                "ordering": ["distribution", "-id"],
                "constraints": [
                    models.UniqueConstraint(
                        fields=(
                            "distribution",
                            "version",
                            "revision",
                            "kernel",
                            "target",
                            "description",
                            "image_sha256",
                        ),
                        name="one_row_for_each_build",
                        violation_error_message="This firmware exists already.",
                    )
                ],
            },
        ),
        migrations.AddField(
            model_name="device",
            name="firmware",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="devices",
                to="inventory.firmware",
            ),
        ),
        migrations.CreateModel(
            name="HardwareModel",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("vendor", models.CharField(blank=True, max_length=200)),
                ("name", models.CharField(max_length=200)),
                ("revision", models.CharField(blank=True, max_length=200)),
                ("soc", models.CharField(blank=True, max_length=200, verbose_name="SoC")),
                ("virtual", models.BooleanField(default=False)),
                ("cpu", models.CharField(blank=True, max_length=200, verbose_name="CPU")),
                ("architecture", models.CharField(blank=True, max_length=200)),
                ("cores", models.PositiveIntegerField(blank=True, null=True)),
                ("clock_mhz", models.PositiveIntegerField(blank=True, null=True)),
                ("ram_bytes", models.PositiveBigIntegerField(blank=True, null=True)),
                ("port_speed_bps", models.PositiveBigIntegerField(blank=True, null=True)),
                ("board_names", models.JSONField(blank=True, default=list)),
                ("aliases", models.JSONField(blank=True, default=list)),
                (
                    "proposed",
                    models.BooleanField(default=False, help_text="No moderator has looked at it yet."),
                ),
                (
                    "community_only",
                    models.BooleanField(default=False, help_text="Only community results have named it."),
                ),
                ("former_ids", models.JSONField(default=list, editable=False)),
                ("former_identities", models.JSONField(default=list, editable=False)),
                (
                    "keys",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), default=list, editable=False, size=None
                    ),
                ),
            ],
            options={
                "verbose_name": "model",
                "ordering": ["vendor", "name", "revision", "id"],
                "indexes": [
                    django.contrib.postgres.indexes.GinIndex(
                        fastupdate=False, fields=["keys"], name="models_by_key"
                    )
                ],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("vendor", "name", "revision", "soc", "cpu", "virtual"),
                        name="one_row_for_each_model",
                        violation_error_message="This model exists already.",
                    )
                ],
            },
        ),
        migrations.AddField(
            model_name="device",
            name="model",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="devices",
                to="inventory.hardwaremodel",
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="hardwaremodel",
            trigger=pgtrigger.compiler.Trigger(
                name="announce_update",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    condition="WHEN (OLD.* IS DISTINCT FROM NEW.*)",
                    func="NOTIFY changed_subjects, 'everything'; RETURN NULL;",
                    hash="deb91fecf4814a535bce217bf92bb740c6d9da30",
                    operation="UPDATE",
                    pgid="pgtrigger_announce_update_8b412",
                    table="inventory_hardwaremodel",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="hardwaremodel",
            trigger=pgtrigger.compiler.Trigger(
                name="announce_delete",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="NOTIFY changed_subjects, 'everything'; RETURN NULL;",
                    hash="d9b46a3feef87af609893da12284957c4a9c75b8",
                    operation="DELETE",
                    pgid="pgtrigger_announce_delete_ca31c",
                    table="inventory_hardwaremodel",
                    when="AFTER",
                ),
            ),
        ),
        migrations.AddField(
            model_name="image",
            name="uploaded_by",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="device",
            name="pinned_image",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="pinned_on",
                to="inventory.image",
            ),
        ),
        migrations.AddField(
            model_name="imagetransfer",
            name="image",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to="inventory.image"
            ),
        ),
        migrations.AddField(
            model_name="imagepart",
            name="transfer",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="parts",
                to="inventory.imagetransfer",
            ),
        ),
        migrations.AddConstraint(
            model_name="labkey",
            constraint=models.UniqueConstraint(
                condition=models.Q(("state", "former"), _negated=True),
                fields=("state",),
                name="one_key_in_each_role",
            ),
        ),
        migrations.AddField(
            model_name="testbed",
            name="client",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="testbeds_as_client",
                to="inventory.device",
            ),
        ),
        migrations.AddField(
            model_name="testbed",
            name="resources",
            field=models.ManyToManyField(blank=True, related_name="testbeds", to="inventory.resource"),
        ),
        migrations.AddField(
            model_name="testbed",
            name="router",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="testbeds_as_router",
                to="inventory.device",
            ),
        ),
        migrations.AddField(
            model_name="testbed",
            name="server",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="testbeds_as_server",
                to="inventory.device",
            ),
        ),
        migrations.AddField(
            model_name="testbed",
            name="target",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="testbeds_as_target",
                to="inventory.device",
            ),
        ),
        migrations.AddField(
            model_name="errand",
            name="testbed",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="errands",
                to="inventory.testbed",
            ),
        ),
        migrations.AddField(
            model_name="virtuallabstatus",
            name="testbed",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="inventory.testbed",
            ),
        ),
        migrations.AddConstraint(
            model_name="device",
            constraint=models.UniqueConstraint(
                condition=models.Q(("state", "retired"), _negated=True),
                fields=("site", "address", "port", "namespace", "jump_address", "jump_port"),
                name="one_row_for_each_device",
                violation_error_message="Another device has this site, address, port, jump host and namespace.",
            ),
        ),
        migrations.AddConstraint(
            model_name="testbed",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("router", models.F("server")), _negated=True),
                    models.Q(("router", models.F("client")), _negated=True),
                    models.Q(("router", models.F("target")), _negated=True),
                    models.Q(("server", models.F("client")), _negated=True),
                    models.Q(("server", models.F("target")), _negated=True),
                    models.Q(("client", models.F("target")), _negated=True),
                ),
                name="one_place_for_each_device",
                violation_error_message="One device cannot take two places.",
            ),
        ),
        migrations.AddConstraint(
            model_name="testbed",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("server", None),
                    models.Q(("server_address__isnull", False), ("router_wan_address__isnull", False)),
                    _connector="OR",
                ),
                name="a_server_is_wired_to_the_router",
                violation_error_message="A server needs its address and the router's WAN address.",
            ),
        ),
        migrations.AddConstraint(
            model_name="testbed",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("client", None),
                    models.Q(
                        ("server__isnull", False),
                        ("client_address__isnull", False),
                        ("router_lan_address__isnull", False),
                    ),
                    _connector="OR",
                ),
                name="a_client_is_wired_to_the_router",
                violation_error_message="A client needs a server, its address and the router's LAN address.",
            ),
        ),
        migrations.AddConstraint(
            model_name="testbed",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("target", None),
                    models.Q(
                        ("server__isnull", False),
                        ("target_address__isnull", False),
                        ("server_lan_address__isnull", False),
                    ),
                    _connector="OR",
                ),
                name="a_target_is_wired_to_the_server",
                violation_error_message="A target needs a server, its address and the server's LAN address.",
            ),
        ),
        migrations.AddIndex(
            model_name="errand",
            index=models.Index(
                condition=models.Q(("state", "queued")), fields=["id"], name="errands_waiting"
            ),
        ),
        migrations.AddConstraint(
            model_name="errand",
            constraint=models.CheckConstraint(
                condition=models.Q(("device__isnull", True), ("testbed__isnull", True), _connector="XOR"),
                name="errand_has_one_subject",
            ),
        ),
    ]
