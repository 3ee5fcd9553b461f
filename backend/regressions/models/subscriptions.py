"""What is watched, what was found upstream, and what was queued for it."""

from zoneinfo import ZoneInfo

from django.conf import settings
from django.db import models
from django.db.models import Q

from backend.bench import plans
from backend.bench.windows import Window
from backend.inventory.models import Image, Testbed
from backend.jobs.models import Job


class Channel(models.TextChoices):
    STABLE = "stable", "Stable"
    OLD_STABLE = "old-stable", "Old stable"
    CANDIDATE = "candidate", "Release candidates"
    BRANCH_SNAPSHOT = "branch-snapshot", "Branch snapshots"
    MAIN_SNAPSHOT = "main-snapshot", "Main snapshots"


class Subscription(models.Model):
    """With no channels, it runs its plan each night on whatever firmware the router has."""

    class ImageSource(models.TextChoices):
        ASU = "asu", "Attended Sysupgrade, with the plan's packages baked in"
        OFFICIAL = "official", "The official image, with packages installed afterwards"

    testbed = models.ForeignKey(Testbed, models.PROTECT, related_name="subscriptions")
    plan = models.JSONField(help_text="A copy, so that editing the plan changes no history.")
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True)
    is_active = models.BooleanField(default=True)

    window_start = models.TimeField()
    window_end = models.TimeField()
    time_zone = models.CharField(max_length=64, default="UTC")

    channels = models.JSONField(default=list, blank=True)
    image_source = models.CharField(max_length=20, choices=ImageSource, default=ImageSource.ASU)
    allows_unsigned = models.BooleanField(default=False)
    profile = models.CharField(max_length=200, blank=True, help_text="The operator's choice among several.")
    returns_to_pinned = models.BooleanField(default=False)
    created_at = models.DateTimeField(auto_now_add=True)

    checked_at = models.DateTimeField(null=True, blank=True)
    check_due_at = models.DateTimeField(null=True, blank=True, help_text="Empty means at once.")
    early_checks = models.PositiveIntegerField(default=0, help_text="In a row. Each waits longer.")
    message = models.TextField(blank=True, help_text="What went wrong in the last check.")
    profile_choices = models.JSONField(default=list, blank=True, help_text="While the operator must choose.")
    mailed = models.JSONField(default=list, blank=True, help_text="The troubles that have been mailed.")
    told_obstacles = models.JSONField(
        default=list,
        blank=True,
        help_text="What operators know to stop a night: `router`, `testbed` or a build's id.",
    )

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"Subscription {self.pk}"

    def bench_plan(self) -> plans.Plan:
        return plans.Plan.model_validate(self.plan)

    @property
    def window(self) -> Window:
        return Window(self.window_start, self.window_end, ZoneInfo(self.time_zone))

    @property
    def channel_labels(self) -> list[str]:
        return [channel.label for channel in Channel if channel in self.channels]


class Build(models.Model):
    """One upstream build for a subscription's router. A release that becomes old stable stays one build."""

    subscription = models.ForeignKey(Subscription, models.CASCADE, related_name="builds")
    channel = models.CharField(max_length=20, choices=Channel, help_text="The last one that offered it.")
    version = models.CharField(max_length=200)
    revision = models.CharField(max_length=200)
    image = models.ForeignKey(Image, models.PROTECT, null=True, blank=True, related_name="builds")
    message = models.TextField(blank=True, help_text="Why it has no image yet.")
    request_hash = models.CharField(max_length=200, blank=True, help_text="While ASU is building it.")
    refused_at = models.DateTimeField(null=True, blank=True, help_text="When its image was last refused.")
    found_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(
                fields=["subscription", "version", "revision"], name="each_build_is_found_once"
            )
        ]

    def __str__(self) -> str:
        return f"{self.version} {self.revision}"


class Night(models.Model):
    """One opening of a subscription's window."""

    subscription = models.ForeignKey(Subscription, models.CASCADE, related_name="nights")
    date = models.DateField(null=True, blank=True, help_text="Local, of the start. Empty if opened by hand.")
    opened_at = models.DateTimeField()
    closes_at = models.DateTimeField()
    message = models.TextField(blank=True, help_text="Why something could not be queued.")

    class Meta:
        ordering = ["-id"]
        constraints = [models.UniqueConstraint(fields=["subscription", "date"], name="each_night_opens_once")]

    def __str__(self) -> str:
        return str(self.date or self.opened_at)


class Run(models.Model):
    """A job that was queued for a subscription."""

    class Purpose(models.TextChoices):
        NIGHTLY = "nightly"
        CONFIRM = "confirm"
        BISECT = "bisect"

    night = models.ForeignKey(Night, models.CASCADE, related_name="runs")
    purpose = models.CharField(max_length=20, choices=Purpose)
    build = models.ForeignKey(Build, models.PROTECT, null=True, blank=True, related_name="runs")
    job = models.OneToOneField(Job, models.PROTECT, related_name="run")
    regression = models.ForeignKey(
        "regressions.Regression", models.PROTECT, null=True, blank=True, related_name="runs"
    )
    wiring = models.CharField(
        max_length=64, help_text="A digest of the testbed's devices, links and addresses."
    )
    is_judged = models.BooleanField(default=False)

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(
                fields=["night", "build"], condition=Q(purpose="nightly"), name="a_night_runs_a_build_once"
            ),
            models.UniqueConstraint(
                fields=["night"],
                condition=Q(purpose="nightly", build=None),
                name="a_night_runs_the_installed_firmware_once",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.get_purpose_display()} run of {self.build or 'the installed firmware'}"
