from typing import cast

from django.conf import settings
from django.db import models
from django.db.models import Q

from backend.inventory.models import Device, Errand, Testbed

_ONE_SUBJECT = Q(device__isnull=True) ^ Q(testbed__isnull=True)


class Check(models.Model):
    """One inspection of a device, or one baseline of a testbed."""

    device = models.ForeignKey(Device, models.CASCADE, null=True, blank=True, related_name="checks")
    testbed = models.ForeignKey(Testbed, models.CASCADE, null=True, blank=True, related_name="checks")
    kind = models.CharField(max_length=20, help_text="Of the errand: inspect, clean or baseline.")
    outcome = models.CharField(max_length=20, help_text="Of its worst finding.")
    findings = models.JSONField()
    upload_bps = models.FloatField(null=True, blank=True)
    download_bps = models.FloatField(null=True, blank=True)
    conditions = models.CharField(max_length=64, blank=True, help_text="A hash of firmware and wiring.")
    is_usual = models.BooleanField(default=False, help_text="Later baselines are compared with it.")
    checked_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["-id"]
        constraints = [models.CheckConstraint(condition=_ONE_SUBJECT, name="check_has_one_subject")]

    def __str__(self) -> str:
        return f"{self.kind} of {self.device or self.testbed}"


class Problem(models.Model):
    """A finding that is not OK, from the check that first saw it until one no longer does."""

    device = models.ForeignKey(Device, models.CASCADE, null=True, blank=True, related_name="problems")
    testbed = models.ForeignKey(Testbed, models.CASCADE, null=True, blank=True, related_name="problems")
    key = models.CharField(max_length=100, help_text="What it is about. It may hold a test address.")
    outcome = models.CharField(max_length=20, help_text="warning or failed")
    text = models.TextField(help_text="Fit for members: it holds no address.")
    since = models.DateTimeField(auto_now_add=True)
    is_told = models.BooleanField(default=False)

    class Meta:
        ordering = ["since", "id"]
        constraints = [
            models.CheckConstraint(condition=_ONE_SUBJECT, name="problem_has_one_subject"),
            models.UniqueConstraint(fields=["device", "key"], name="one_row_for_a_devices_problem"),
            models.UniqueConstraint(fields=["testbed", "key"], name="one_row_for_a_testbeds_problem"),
        ]

    def __str__(self) -> str:
        return f"{self.subject}: {self.text}"

    @property
    def subject(self) -> Device | Testbed:
        return cast("Device | Testbed", self.device or self.testbed)


class Port(models.Model):
    """What is known of the port that has one of a device's test addresses."""

    device = models.ForeignKey(Device, models.CASCADE, related_name="ports")
    address = models.GenericIPAddressField(protocol="IPv4")
    interface = models.CharField(max_length=200)
    peer_ids = models.JSONField(default=list, help_text="The devices that it was wired to.")
    speed_bps = models.PositiveBigIntegerField(null=True, blank=True)
    duplex = models.CharField(max_length=4, blank=True)
    usual_speed_bps = models.PositiveBigIntegerField(
        null=True, blank=True, help_text="The highest that was seen since an operator last accepted one."
    )
    usual_duplex = models.CharField(max_length=4, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["device", "address"], name="one_row_for_each_port")]

    def __str__(self) -> str:
        return f"{self.interface} of {self.device}"


class Plug(models.Model):
    """The smart plug that feeds a device."""

    device = models.OneToOneField(Device, models.CASCADE, related_name="plug")
    site = models.SlugField(help_text="At another site, the same address is another thing.")
    machine = models.TextField(default="", help_text="How the device was reached when this was entered.")
    kind = models.CharField(max_length=20, help_text="Of a switch in `backend.health.power`.")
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
