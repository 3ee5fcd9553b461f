from django.conf import settings
from django.db import models
from django.db.models import F, Q

from backend.inventory.models import Device


class Booking(models.Model):
    """Keeps the lab's own work off some devices, so that a member can work on them by hand."""

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="bookings")
    devices = models.ManyToManyField(Device, related_name="bookings")
    purpose = models.CharField(max_length=200)
    starts_at = models.DateTimeField()
    ends_at = models.DateTimeField()
    closed_at = models.DateTimeField(
        null=True, blank=True, help_text="When it was cancelled, or its devices were handed back."
    )
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["starts_at", "id"]
        indexes = [models.Index(fields=["starts_at"], condition=Q(closed_at=None), name="bookings_open")]
        constraints = [
            models.CheckConstraint(
                condition=Q(starts_at__lt=F("ends_at")), name="booking_starts_before_its_end"
            )
        ]

    def __str__(self) -> str:
        return f"Booking {self.pk}"
