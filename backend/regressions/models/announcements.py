"""What the lab has said about regressions, and who follows it."""

import uuid

from django.conf import settings
from django.db import models

from backend.regressions.models.regressions import Regression


class Announcement(models.Model):
    """Worded when it is made, so that a retry and the feed say the same whatever has happened since."""

    class Event(models.TextChoices):
        CONFIRMED = "confirmed", "Confirmed"
        FIXED = "fixed", "Fixed"

    public_id = models.UUIDField(default=uuid.uuid4, unique=True, editable=False)
    regression = models.ForeignKey(Regression, models.CASCADE, related_name="announcements")
    event = models.CharField(max_length=20, choices=Event)
    title = models.TextField()
    text = models.TextField()
    data = models.JSONField(default=dict, help_text="The regression, as the API gave it then.")
    made_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(fields=["regression", "event"], name="each_event_is_told_once")
        ]

    def __str__(self) -> str:
        return f"{self.regression}: {self.event}"


class Follower(models.Model):
    """An account that asked for every announcement by mail."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")

    def __str__(self) -> str:
        return str(self.user)
