import uuid
from typing import Self

from django.conf import settings
from django.db import models
from django.db.models import OuterRef, Q, Subquery
from django.db.models.functions import Coalesce

from backend.bench import plans
from backend.inventory.models import Device, Errand, Resource, Testbed
from backend.results.models import Result


class Plan(models.Model):
    name = models.CharField(max_length=100, unique=True)
    source = models.TextField(help_text="The YAML as it was written, comments included.")
    content = models.JSONField()
    preset = models.BooleanField(default=False)
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["-preset", "name"]

    def __str__(self) -> str:
        return self.name

    def to_bench(self) -> plans.Plan:
        return plans.Plan.model_validate(self.content)


class JobQuerySet(models.QuerySet["Job"]):
    def for_display(self) -> Self:
        """Adds `virtual`. Results know it best, since the testbed may have another router by now."""
        measured = JobResult.objects.filter(job=OuterRef("pk")).values("result__virtual")[:1]
        return self.select_related("testbed", "owner").annotate(
            virtual=Coalesce(Subquery(measured), "testbed__router__model__virtual")
        )


class Job(models.Model):
    class State(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        FINISHED = "finished"
        FAILED = "failed"
        CANCELLED = "cancelled"

    run_id = models.UUIDField(
        default=uuid.uuid4, unique=True, editable=False, help_text="Its results' ids derive from it."
    )
    testbed = models.ForeignKey(Testbed, models.PROTECT, related_name="jobs")
    plan = models.JSONField(help_text="A copy, so that editing the plan changes no job.")
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True)
    state = models.CharField(max_length=20, choices=State, default=State.QUEUED)
    message = models.TextField(blank=True, help_text="Why it waits or failed, and the cure.")
    cancel_requested = models.BooleanField(default=False)
    attempt = models.PositiveIntegerField(default=0, help_text="Counts claims. An older one may not write.")
    lost_attempts = models.PositiveIntegerField(default=0, help_text="Claims whose leases expired.")
    case_count = models.PositiveIntegerField()
    current_case = models.PositiveIntegerField(null=True, blank=True)
    current_trial = models.PositiveIntegerField(null=True, blank=True)
    trials_done = models.PositiveIntegerField(null=True, blank=True)
    trials_left = models.PositiveIntegerField(
        null=True, blank=True, help_text="As expected: cases may settle early."
    )
    expected_end_at = models.DateTimeField(null=True, blank=True)
    queued_at = models.DateTimeField(auto_now_add=True)
    started_at = models.DateTimeField(null=True, blank=True)
    ended_at = models.DateTimeField(null=True, blank=True)

    objects = JobQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        indexes = [models.Index(fields=["testbed", "id"], condition=Q(state="queued"), name="jobs_waiting")]

    def __str__(self) -> str:
        return f"Job {self.pk}"

    @property
    def changes_devices(self) -> bool:
        return True

    @property
    def is_open(self) -> bool:
        return self.state in (self.State.QUEUED, self.State.RUNNING)

    def bench_plan(self) -> plans.Plan:
        return plans.Plan.model_validate(self.plan)


class JobResult(models.Model):
    """Ties a result to the case of the job that measured it."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="job_results")
    case_number = models.PositiveIntegerField()
    result = models.OneToOneField(Result, models.PROTECT, related_name="job_result")

    class Meta:
        ordering = ["case_number", "id"]

    def __str__(self) -> str:
        return f"Case {self.case_number}"


class LogLine(models.Model):
    """A backend.bench.progress.LogEntry. Holds the lab's addresses, so it is never public."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="log")
    at = models.DateTimeField()
    place = models.CharField(max_length=20, blank=True)
    kind = models.CharField(max_length=20)
    text = models.TextField()
    output = models.TextField(blank=True)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.text


class Lease(models.Model):
    """A job's or an errand's exclusive hold on one device or shared resource."""

    device = models.ForeignKey(Device, models.CASCADE, null=True, blank=True, related_name="leases")
    resource = models.ForeignKey(Resource, models.CASCADE, null=True, blank=True, related_name="leases")
    job = models.ForeignKey(Job, models.CASCADE, null=True, blank=True, related_name="leases")
    errand = models.ForeignKey(Errand, models.CASCADE, null=True, blank=True, related_name="leases")
    acquired_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField()
    released_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["device"],
                condition=Q(released_at__isnull=True),
                name="one_live_lease_for_each_device",
            ),
            models.UniqueConstraint(
                fields=["resource"],
                condition=Q(released_at__isnull=True),
                name="one_live_lease_for_each_resource",
            ),
            models.CheckConstraint(
                condition=Q(device__isnull=True) ^ Q(resource__isnull=True), name="lease_covers_one_thing"
            ),
            models.CheckConstraint(
                condition=Q(job__isnull=True) ^ Q(errand__isnull=True), name="lease_has_one_holder"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.device or self.resource}, held by {self.job or self.errand}"
