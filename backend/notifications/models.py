import uuid

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone


class Webhook(models.Model):
    name = models.CharField(max_length=100, unique=True)
    url = models.CharField("address", max_length=2000, help_text="Only operators see it.")
    encrypted_secret = models.BinaryField()
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class Delivery(models.Model):
    """One mail or webhook call. Save it in the transaction that causes it, and the outbox does the rest."""

    public_id = models.UUIDField(default=uuid.uuid4, unique=True, editable=False)
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, null=True, blank=True, related_name="deliveries"
    )
    address = models.TextField(
        blank=True, help_text="If empty, mail goes to the address that the user has verified by then."
    )
    webhook = models.ForeignKey(Webhook, models.CASCADE, null=True, blank=True, related_name="deliveries")
    subject = models.TextField(blank=True, help_text="Empty for the test of a webhook.")
    body = models.TextField(blank=True, help_text="Erased at the end, as a link in it may open an account.")
    announces = models.CharField(max_length=200, blank=True, help_text="The path of a public event's page.")
    made_at = models.DateTimeField(default=timezone.now)
    attempts = models.PositiveSmallIntegerField(default=0)
    due_at = models.DateTimeField(
        default=timezone.now, null=True, blank=True, help_text="Empty once no attempt is left to make."
    )
    delivered_at = models.DateTimeField(null=True, blank=True)
    problem = models.CharField(max_length=300, blank=True, help_text="Of the last attempt. Never public.")

    class Meta:
        ordering = ["-id"]
        verbose_name_plural = "deliveries"
        indexes = [models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="outbox_due")]
        constraints = [
            models.CheckConstraint(
                condition=Q(webhook=None) | Q(user=None, address=""), name="a_delivery_is_a_mail_or_a_call"
            )
        ]

    def __str__(self) -> str:
        return f"Delivery {self.public_id}"


class Alert(models.Model):
    """A notice about the lab's safety. It stays on the lab page until an operator has acknowledged it."""

    title = models.TextField(help_text="Members see it.")
    text = models.TextField(help_text="Only operators see it, as it may hold addresses.")
    path = models.CharField(max_length=200, help_text="Of the page on which to act.")
    made_at = models.DateTimeField(default=timezone.now)
    acknowledged_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = ["-id"]
        indexes = [models.Index(fields=["-id"], condition=Q(acknowledged_at=None), name="open_alerts")]
