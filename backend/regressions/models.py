"""What is watched and queued, the changes that were found, and what the lab has said about them."""

import uuid
from typing import Self
from zoneinfo import ZoneInfo

from django.conf import settings
from django.db import models
from django.db.models import Prefetch, Q
from django.urls import reverse
from django.utils import timezone

from backend.bench import plans
from backend.bench.openwrt.versions import is_release, order_key
from backend.bench.windows import Window
from backend.inventory.models import HardwareModel, Image, Testbed
from backend.jobs.models import Job
from backend.regressions.metrics import metric_choices
from backend.results.models import Result

IS_PUBLIC_FINDING = Q(
    result_before__visibility=Result.Visibility.PUBLIC, result_after__visibility=Result.Visibility.PUBLIC
)
OPEN_RUN = Q(job__state__in=Job.OPEN_STATES)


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

    def get_absolute_url(self) -> str:
        return reverse("subscription", args=[self.pk])

    @property
    def runs(self) -> models.QuerySet["Run"]:
        return Run.objects.filter(night__subscription=self)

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

    @property
    def label(self) -> str:
        return self.version if is_release(self.version) else str(self)

    @property
    def place(self) -> tuple[int, ...]:
        """Orders builds, oldest first."""
        return *order_key(self.version, self.revision), self.pk

    @property
    def nightly_jobs(self) -> models.QuerySet[Job]:
        return Job.objects.filter(run__build=self, run__purpose=Run.Purpose.NIGHTLY)

    @property
    def has_image(self) -> bool:
        return bool(self.image and self.image.is_kept)


class NightQuerySet(models.QuerySet["Night"]):
    def open(self) -> Self:
        """A paused subscription has none."""
        now = timezone.now()
        return self.filter(subscription__is_active=True, opened_at__lte=now, closes_at__gt=now)


class Night(models.Model):
    """One opening of a subscription's window."""

    subscription = models.ForeignKey(Subscription, models.CASCADE, related_name="nights")
    date = models.DateField(null=True, blank=True, help_text="Local, of the start. Empty if opened by hand.")
    opened_at = models.DateTimeField()
    closes_at = models.DateTimeField()
    message = models.TextField(blank=True, help_text="Why something could not be queued.")

    objects = NightQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        constraints = [models.UniqueConstraint(fields=["subscription", "date"], name="each_night_opens_once")]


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


class RegressionQuerySet(models.QuerySet["Regression"]):
    def public(self) -> Self:
        """With all that their summaries read. A finding goes when one of its results is hidden."""
        findings = Finding.objects.filter(IS_PUBLIC_FINDING)
        with_results = Prefetch("findings", findings.select_related("result_before", "result_after"))
        shown = self.filter(pk__in=findings.values("regression")).prefetch_related("skipped", with_results)
        return shown.select_related("model", "last_before", "first_after", "fixed_in")


class Regression(models.Model):
    """All cases that changed in one direction between the same two builds, on one testbed."""

    class State(models.TextChoices):
        SUSPECTED = "suspected", "Suspected"
        CONFIRMED = "confirmed", "Confirmed"
        NOT_REPRODUCED = "not-reproduced", "Not reproduced"
        ACCEPTED = "accepted", "Accepted as the new baseline"
        FIXED = "fixed", "Fixed"

    class Awaited(models.TextChoices):
        OPERATOR = "operator"
        SECOND_NIGHT = "second-night"

    subscription = models.ForeignKey(Subscription, models.PROTECT, related_name="regressions")
    model = models.ForeignKey(HardwareModel, models.PROTECT, related_name="regressions")
    virtual = models.BooleanField()
    is_improvement = models.BooleanField()
    state = models.CharField(max_length=20, choices=State, default=State.SUSPECTED)
    message = models.TextField(blank=True, help_text="What it waits for, or why it went no further. Public.")
    awaits = models.CharField(max_length=20, choices=Awaited, blank=True, help_text="Goes with the message.")

    # Bisecting moves these two together.
    last_before = models.ForeignKey(Build, models.PROTECT, related_name="+")
    first_after = models.ForeignKey(Build, models.PROTECT, related_name="+")
    skipped = models.ManyToManyField(Build, blank=True, related_name="+")
    is_bisected = models.BooleanField(default=False, help_text="No kept image is left to try.")
    fixed_in = models.ForeignKey(Build, models.PROTECT, null=True, blank=True, related_name="+")

    tries_after = models.PositiveBigIntegerField(
        default=0, help_text="Jobs up to this id are an earlier try's."
    )
    rests_in = models.ForeignKey(
        Night,
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="+",
        help_text="It needs no more of this night.",
    )

    found_at = models.DateTimeField(auto_now_add=True)
    confirmed_at = models.DateTimeField(null=True, blank=True)
    ended_at = models.DateTimeField(null=True, blank=True)

    objects = RegressionQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"Regression {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("regression", args=[self.pk])


class Finding(models.Model):
    """One figure of one case. Once it has been measured again, the values are those of that measurement."""

    regression = models.ForeignKey(Regression, models.CASCADE, related_name="findings")
    case_key = models.CharField(max_length=64, help_text="The same for the same case in any plan.")
    metric = models.CharField(max_length=64, choices=metric_choices)
    before = models.FloatField()
    after = models.FloatField()
    change_percent = models.FloatField(
        null=True, blank=True, help_text="Empty if a case stopped or began to work."
    )
    change_low_percent = models.FloatField(null=True, blank=True, help_text="Of the 95% interval.")
    change_high_percent = models.FloatField(null=True, blank=True)
    is_confirmed = models.BooleanField(null=True, blank=True)
    lab_moved = models.BooleanField(default=False, help_text="The old build now gives the new figure too.")
    result_before = models.ForeignKey(Result, models.PROTECT, related_name="+")
    result_after = models.ForeignKey(Result, models.PROTECT, related_name="+")

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(
                fields=["regression", "case_key", "metric"], name="each_figure_is_found_once"
            )
        ]

    def __str__(self) -> str:
        return self.get_metric_display()


class Recheck(models.Model):
    """The testbed changed between two builds, so they cannot be compared until the earlier is measured again."""

    earlier = models.ForeignKey(Build, models.CASCADE, related_name="+")
    later = models.OneToOneField(Build, models.CASCADE, related_name="+")
    run = models.ForeignKey(Run, models.SET_NULL, null=True, blank=True, related_name="+")
    tries = models.PositiveSmallIntegerField(default=0)

    class Meta:
        ordering = ["id"]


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


class Follower(models.Model):
    """An account that asked for every announcement by mail."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")

    def __str__(self) -> str:
        return str(self.user)
