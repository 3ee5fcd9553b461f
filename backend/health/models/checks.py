from typing import cast

from django.db import models
from django.db.models import Q

from backend.inventory.models import Device, Testbed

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
