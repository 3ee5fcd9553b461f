"""A lasting change between two builds, for the worse or the better."""

from django.db import models

from backend.inventory.models import HardwareModel
from backend.regressions.models.subscriptions import Build, Night, Run, Subscription
from backend.results.models import Result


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

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"Regression {self.pk}"


class Finding(models.Model):
    """One figure of one case. Once it has been measured again, the values are those of that measurement."""

    class Metric(models.TextChoices):
        THROUGHPUT = "throughput_bps", "Throughput"
        PACKET_RATE = "packet_rate_pps", "Packet rate"
        LATENCY = "rtt_ms", "Latency"
        CPU_COST = "cpu_s_per_gbit", "CPU cost"
        WORKS = "works", "Works"

    regression = models.ForeignKey(Regression, models.CASCADE, related_name="findings")
    case_key = models.CharField(max_length=64, help_text="The same for the same case in any plan.")
    metric = models.CharField(max_length=20, choices=Metric)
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

    def __str__(self) -> str:
        return f"Recheck of {self.earlier}"
