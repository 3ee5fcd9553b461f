from typing import Any

from django.contrib.auth.models import AbstractUser
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.utils import timezone


class User(AbstractUser):
    is_lab_member = models.BooleanField(default=False, help_text="May see the lab and queue jobs.")
    is_moderator = models.BooleanField(default=False, help_text="May review submissions and merge models.")
    is_operator = models.BooleanField(default=False, help_text="May change the inventory, and anyone's jobs.")
    needs_verified_email = models.BooleanField(
        default=False, help_text="Set by signing up. An operator vouches for the accounts that they make."
    )

    def save(self, *args: Any, **kwargs: Any) -> None:
        """A new password revokes the tokens, which whoever knew the old one could have made."""
        if self._password is not None and self.pk:  # type: ignore[attr-defined]
            self.tokens.all().delete()
        super().save(*args, **kwargs)

    @property
    def may_use_lab(self) -> bool:
        return self.is_lab_member or self.is_operator

    @property
    def may_moderate(self) -> bool:
        return self.is_moderator or self.is_operator

    @property
    def scopes(self) -> list[str]:
        """What the role allows. A token's scope counts only while it is among these."""
        scope = ApiToken.Scope
        allowed = {scope.SUBMIT: True, scope.LAB: self.may_use_lab, scope.METRICS: self.is_operator}
        return [each.value for each, is_allowed in allowed.items() if is_allowed]

    @property
    def roles(self) -> list[str]:
        if self.is_operator:
            return ["operator"]
        held = {"lab member": self.is_lab_member, "moderator": self.is_moderator}
        return [role for role, is_held in held.items() if is_held] or ["contributor"]


class ApiToken(models.Model):
    """Only the token's hash is kept, so it is shown once."""

    class Scope(models.TextChoices):
        SUBMIT = "submit", "submit: send, read and withdraw your submissions"
        LAB = "lab", "lab: see the lab and queue jobs"
        METRICS = "metrics", "metrics: read /metrics, for Prometheus"

    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
    sha256 = models.CharField(max_length=64, unique=True, editable=False)
    scopes = ArrayField(models.CharField(max_length=20, choices=Scope))
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField()
    last_used_at = models.DateTimeField(null=True, blank=True)

    def __str__(self) -> str:
        return self.name

    @property
    def has_expired(self) -> bool:
        return self.expires_at <= timezone.now()


class SecondFactorSecret(models.Model):
    """The key of an authenticator app, or the seed of recovery codes. allauth's row holds its id."""

    encrypted_text = models.BinaryField()


class AuditEntry(models.Model):
    """Who did what. Entries are only ever added."""

    at = models.DateTimeField(auto_now_add=True)
    actor = models.ForeignKey(User, models.SET_NULL, null=True, blank=True, related_name="+")
    by_system = models.BooleanField(help_text="Tells the site's own acts from those of a deleted account.")
    action = models.CharField(max_length=50)
    subject = models.CharField(max_length=100, help_text="Such as `submission:ID`.")
    detail = models.TextField(blank=True)

    class Meta:
        ordering = ["-id"]
        verbose_name_plural = "audit entries"
        indexes = [models.Index(fields=["subject", "-id"], name="audit_by_subject")]
