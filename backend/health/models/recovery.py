from django.conf import settings
from django.db import models
from django.db.models import Q

from backend.inventory.models import Device, Errand


class Plug(models.Model):
    """The smart plug that feeds a device."""

    class Kind(models.TextChoices):
        TASMOTA = "tasmota", "Tasmota"
        SHELLY_1 = "shelly-1", "Shelly, first generation"
        SHELLY_2 = "shelly-2", "Shelly, second generation or later"
        OFF_AND_ON = "off-and-on", "Other: one URL for off, one for on"
        CYCLE = "cycle", "Other: one URL that does both"

    device = models.OneToOneField(Device, models.CASCADE, related_name="plug")
    site = models.SlugField(help_text="At another site, the same address is another thing.")
    machine = models.TextField(default="", help_text="How the device was reached when this was entered.")
    kind = models.CharField(max_length=20, choices=Kind)
    encrypted_outlet = models.BinaryField(help_text="Its URLs and credentials.")
    off_since = models.DateTimeField(
        null=True, blank=True, help_text="Set before it is switched off, until it is known to be on."
    )

    def __str__(self) -> str:
        return f"The plug of {self.device}"


class RebootPermission(models.Model):
    """An operator's leave to restart a host that is not a router."""

    device = models.OneToOneField(Device, models.CASCADE, related_name="reboot_permission")
    machine = models.TextField(
        help_text="How it was reached then. Another way in may lead to another machine."
    )

    def __str__(self) -> str:
        return f"{self.device} may be rebooted"


class Recovery(models.Model):
    """One climb of the ladder, for a device that cannot be cleaned."""

    class Outcome(models.TextChoices):
        RECOVERED = "recovered"
        QUARANTINED = "quarantined"
        STOPPED = "stopped"

    device = models.ForeignKey(Device, models.CASCADE, related_name="recoveries")
    outcome = models.CharField(max_length=20, choices=Outcome, blank=True)
    is_told = models.BooleanField(default=False, help_text="Operators have heard that it is held up.")
    started_at = models.DateTimeField(auto_now_add=True)
    ended_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = ["-id"]
        verbose_name_plural = "recoveries"
        constraints = [
            models.UniqueConstraint(
                fields=["device"], condition=Q(ended_at=None), name="one_open_recovery_for_each_device"
            )
        ]

    def __str__(self) -> str:
        return f"Recovery of {self.device}"


class RecoveryStep(models.Model):
    """A line in a device's history. One that an operator asked for belongs to no recovery."""

    class Action(models.TextChoices):
        CLEAN = "clean", "Clean and check"
        REBOOT = "reboot", "Reboot over SSH"
        POWER_CYCLE = "power-cycle", "Power cycle"
        POWER_ON = "power-on", "Switch back on"
        QUARANTINE = "quarantine", "Quarantine"

    class Outcome(models.TextChoices):
        PENDING = "pending"
        DONE = "done"
        FAILED = "failed"
        SKIPPED = "skipped"
        POSTPONED = "postponed"
        REFUSED = "refused"

    device = models.ForeignKey(Device, models.CASCADE, related_name="recovery_steps")
    recovery = models.ForeignKey(Recovery, models.CASCADE, null=True, blank=True, related_name="steps")
    errand = models.OneToOneField(
        Errand, models.SET_NULL, null=True, blank=True, related_name="recovery_step"
    )
    requested_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True, related_name="+"
    )
    action = models.CharField(max_length=20, choices=Action)
    outcome = models.CharField(max_length=20, choices=Outcome, default=Outcome.PENDING)
    detail = models.TextField(blank=True, help_text="For operators, as it may hold addresses.")
    has_acted = models.BooleanField(default=False, help_text="Set before the device is touched.")
    met_other_work = models.BooleanField(
        default=False, help_text="A flash, an install or another lab was seen at work on the device."
    )
    started_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["-id"]
        indexes = [models.Index(fields=["id"], condition=Q(outcome="pending"), name="recovery_steps_pending")]

    def __str__(self) -> str:
        return f"{self.get_action_display()}: {self.outcome}. {self.detail}".strip()

    @property
    def tone(self) -> str:
        if self.action == self.Action.QUARANTINE:
            return "failed"
        tones = {"pending": "running", "done": "ok", "skipped": "", "postponed": "warning"}
        return tones.get(self.outcome, "failed")
