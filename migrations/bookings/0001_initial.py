import django.db.models.deletion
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
            name="Booking",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("purpose", models.CharField(max_length=200)),
                ("starts_at", models.DateTimeField()),
                ("ends_at", models.DateTimeField(help_text="Ending a booking early brings this forward.")),
                (
                    "closed_at",
                    models.DateTimeField(
                        blank=True,
                        help_text="When it was cancelled, or its devices were handed back.",
                        null=True,
                    ),
                ),
                ("closing_reason", models.TextField(blank=True, help_text="Empty if it ran to its end.")),
                ("start_reminded", models.BooleanField(default=False)),
                ("end_reminded", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("devices", models.ManyToManyField(related_name="bookings", to="inventory.device")),
                (
                    "owner",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="bookings",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["starts_at", "id"],
                "indexes": [
                    models.Index(
                        condition=models.Q(("closed_at", None)), fields=["starts_at"], name="bookings_open"
                    )
                ],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("starts_at__lt", models.F("ends_at"))),
                        name="booking_starts_before_its_end",
                    )
                ],
            },
        ),
    ]
