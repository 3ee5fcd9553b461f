import uuid
from functools import cached_property
from typing import Self

import pgtrigger
from django.db import models
from django.db.models import OuterRef, Q, Subquery
from django.db.models.fields.json import KT
from django.db.models.functions import Coalesce
from django.urls import reverse

from backend.accounts.models import User
from backend.bench import plans
from backend.inventory.models import (
    Device,
    Errand,
    HardwareModel,
    Image,
    Resource,
    Testbed,
    Work,
    WorkQuerySet,
)
from backend.results.aggregates.triggers import marking, marking_triggers
from backend.results.models import Result

_TO_RESULTS = "JOIN results_result ON results_result.id = result_id"


class Plan(models.Model):
    name = models.CharField(max_length=100, unique=True)
    source = models.TextField(help_text="The YAML as it was written, comments included.")
    content = models.JSONField()
    preset = models.BooleanField(default=False)
    author = models.ForeignKey(User, models.SET_NULL, null=True, blank=True)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["-preset", "name"]

    def __str__(self) -> str:
        return self.name

    def to_bench(self) -> plans.Plan:
        return plans.Plan.model_validate(self.content)


class JobQuerySet(WorkQuerySet["Job"]):
    def for_display(self) -> Self:
        """Adds `virtual`. Results know it best, since the testbed may have another router by now."""
        measured = JobResult.objects.filter(job=OuterRef("pk")).values("result__virtual")[:1]
        return self.select_related("testbed", "wanted_model", "owner", "image").annotate(
            virtual=Coalesce(Subquery(measured), "testbed__router__model__virtual")
        )

    def matching(self, *, state: str | None, testbed: Testbed | None, owner: User | None) -> Self:
        """A testbed's jobs are those that ran on it, run on it or asked for it by name."""
        wanted = {"state": state, "testbed": testbed, "owner": owner}
        jobs = self.filter(**{name: value for name, value in wanted.items() if value})
        return jobs.exclude(wanted_model__isnull=False, started_at=None) if testbed else jobs


class Job(Work):
    class Priority(models.TextChoices):
        LOW = "low"
        NORMAL = "normal"
        HIGH = "high"

    class FlashFailure(models.TextChoices):
        REFUSED = "refused"
        COMPAT_VERSION = "compat-version"
        OLD_IMAGE = "old-image"
        NEVER_RETURNED = "never-returned"
        PACKAGES = "packages"

    run_id = models.UUIDField(
        default=uuid.uuid4, unique=True, editable=False, help_text="Its results' ids derive from it."
    )
    testbed = models.ForeignKey(Testbed, models.PROTECT, related_name="jobs")
    wanted_model = models.ForeignKey(
        HardwareModel,
        models.PROTECT,
        null=True,
        blank=True,
        related_name="wanted_by_jobs",
        help_text="Any testbed with this router will do, so `testbed` may change until the job starts.",
    )
    priority = models.CharField(max_length=10, choices=Priority, default=Priority.NORMAL)
    estimate_s = models.PositiveIntegerField(default=0, help_text="Of the whole plan.")
    left_s = models.PositiveIntegerField(null=True, blank=True, help_text="As expected when it last stopped.")
    notify = models.BooleanField(default=False, help_text="Its owner gets a mail when it ends.")
    notified_at = models.DateTimeField(null=True, blank=True)
    plan = models.JSONField(help_text="A copy, so that editing the plan changes no job.")
    topologies = models.GeneratedField(
        expression=KT("plan__topology"), output_field=models.TextField(), db_persist=True
    )
    image = models.ForeignKey(Image, models.PROTECT, null=True, blank=True, related_name="jobs")
    returns_to_pinned = models.BooleanField(default=False)
    baseline = models.ForeignKey(
        "self",
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="rivals",
        help_text="The job with the other firmware, that it was queued to be compared with.",
    )
    flash_failure = models.CharField(
        max_length=20, choices=FlashFailure, blank=True, help_text="Why its image was never measured."
    )
    every_case_failed = models.BooleanField(
        default=False, help_text="It failed for that alone: it got as far as trying each of them."
    )
    owner = models.ForeignKey(User, models.SET_NULL, null=True, blank=True)
    cancel_requested = models.BooleanField(default=False)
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
    log_removed_at = models.DateTimeField(null=True, blank=True)

    objects = JobQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        indexes = [
            # The first job of each line is read from these two indexes alone.
            models.Index(
                fields=["testbed", "owner", "priority", "id"],
                include=["image", "queued_at", "estimate_s"],
                condition=Q(state="queued", started_at=None, wanted_model=None),
                name="jobs_waiting_for_a_testbed",
            ),
            models.Index(
                fields=["wanted_model", "owner", "priority", "image", "topologies", "id"],
                include=["queued_at", "estimate_s"],
                condition=Q(state="queued", started_at=None, wanted_model__isnull=False),
                name="jobs_waiting_for_a_model",
            ),
            models.Index(
                fields=["ended_at"], condition=Q(notify=True, notified_at=None), name="jobs_to_tell_of"
            ),
            models.Index(fields=["state"], condition=Q(started_at__isnull=False), name="jobs_started"),
        ]
        triggers = [
            # A result that is not ok is provisional for as long as its job is open.
            pgtrigger.Trigger(
                name="mark_on_ending",
                when=pgtrigger.After,
                operation=pgtrigger.UpdateOf("state"),
                condition=pgtrigger.Condition(
                    "((OLD.state IN ('queued', 'running')) != (NEW.state IN ('queued', 'running')))"
                ),
                func=marking(f"jobs_jobresult {_TO_RESULTS} WHERE job_id = NEW.id AND status != 'ok'")
                + " RETURN NULL;",
            )
        ]

    def __str__(self) -> str:
        return f"Job {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("job", args=[self.pk])

    @property
    def subject(self) -> Testbed:
        return self.testbed

    @cached_property
    def took_s(self) -> float | None:
        """For how long it held its testbed, without the waits between its turns. None once retention has one."""
        turns = self.leases.exclude(testbed=None).exclude(released_at=None)
        held = [(each.released_at - each.acquired_at).total_seconds() for each in turns if each.released_at]
        return sum(held) if held and len(held) >= self.attempt else None

    def bench_plan(self) -> plans.Plan:
        return plans.Plan.model_validate(self.plan)


class Quota(models.Model):
    """One member's limits, where they differ from the lab's."""

    user = models.OneToOneField(User, models.CASCADE, related_name="quota")
    weekly_hours = models.PositiveIntegerField(null=True, blank=True)
    max_queued_jobs = models.PositiveIntegerField(null=True, blank=True)

    def __str__(self) -> str:
        return f"Quota of {self.user}"


class JobResult(models.Model):
    """Ties a result to the case of the job that measured it."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="job_results")
    case_number = models.PositiveIntegerField()
    result = models.OneToOneField(Result, models.PROTECT, related_name="job_result")

    class Meta:
        ordering = ["case_number", "id"]
        triggers = marking_triggers(_TO_RESULTS)

    def __str__(self) -> str:
        return f"Case {self.case_number}"


class LogLine(models.Model):
    """A backend.bench.measure.progress.LogEntry. Holds the lab's addresses, so only operators read it whole."""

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


class Flash(models.Model):
    """Stored before the router is told to write, so that a worker's death cannot lead to a second flash."""

    class State(models.TextChoices):
        WRITING = "writing", "Writing and rebooting"
        BOOTED = "booted", "Booted"
        NOT_WRITTEN = "not-written", "Not written"
        OLD_IMAGE = "old-image", "Booted another image"
        NEVER_RETURNED = "never-returned", "Did not come back"

    device = models.ForeignKey(Device, models.CASCADE, related_name="flashes")
    image = models.ForeignKey(Image, models.PROTECT, related_name="flashes")
    job = models.ForeignKey(Job, models.SET_NULL, null=True, blank=True, related_name="flashes")
    errand = models.ForeignKey(Errand, models.SET_NULL, null=True, blank=True, related_name="flashes")
    state = models.CharField(max_length=20, choices=State, default=State.WRITING)
    message = models.TextField(blank=True)
    old_boot_id = models.CharField(max_length=200)
    old_revision = models.CharField(max_length=200, blank=True)
    addresses = models.JSONField(default=list, blank=True, help_text="Test addresses that must come back.")
    boot_id = models.CharField(max_length=200, blank=True, help_text="Of the boot that ran the image.")
    started_at = models.DateTimeField(auto_now_add=True)
    ended_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = ["-id"]
        verbose_name_plural = "flashes"
        constraints = [
            models.UniqueConstraint(
                fields=["device"], condition=Q(state="writing"), name="one_unfinished_flash_for_each_device"
            )
        ]

    def __str__(self) -> str:
        return f"Flash of {self.image} to {self.device}"

    @property
    def tone(self) -> str:
        return {"writing": "running", "booted": "ok", "not-written": "warning"}.get(self.state, "failed")


class Backup(models.Model):
    """A router's configuration when it last left a build. It holds keys and passwords, so it is never shown."""

    device = models.ForeignKey(Device, models.CASCADE, related_name="backups")
    image = models.ForeignKey(Image, models.PROTECT, null=True, blank=True, related_name="+")
    version = models.CharField(max_length=200, blank=True)
    revision = models.CharField(max_length=200, blank=True)
    compat_version = models.CharField(max_length=20, blank=True)
    encrypted_archive = models.BinaryField()
    packages = models.JSONField(default=list, blank=True)
    taken_at = models.DateTimeField(auto_now=True)

    class Meta:
        ordering = ["-taken_at"]

    def __str__(self) -> str:
        return f"Backup of {self.device} on {self.version} {self.revision}"


class Lease(models.Model):
    """A job's or an errand's exclusive hold on one device or shared resource."""

    device = models.ForeignKey(Device, models.CASCADE, null=True, blank=True, related_name="leases")
    resource = models.ForeignKey(Resource, models.CASCADE, null=True, blank=True, related_name="leases")
    job = models.ForeignKey(Job, models.CASCADE, null=True, blank=True, related_name="leases")
    errand = models.ForeignKey(Errand, models.CASCADE, null=True, blank=True, related_name="leases")
    acquired_at = models.DateTimeField(auto_now_add=True)
    worker = models.CharField(max_length=300, blank=True)
    expires_at = models.DateTimeField()
    released_at = models.DateTimeField(null=True, blank=True)

    # One lease stands for each turn of a job, and copies these, so that a claim adds up a week with no join.
    testbed = models.ForeignKey(Testbed, models.SET_NULL, null=True, blank=True, related_name="+")
    member = models.ForeignKey(User, models.SET_NULL, null=True, blank=True, related_name="+")
    priority = models.CharField(max_length=10, choices=Job.Priority, blank=True)

    class Meta:
        indexes = [
            models.Index(
                fields=["released_at"],
                include=["acquired_at", "testbed", "member", "priority"],
                condition=Q(testbed__isnull=False),
                name="leases_to_charge",
            )
        ]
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

    def charge_to(self, job: Job) -> None:
        self.testbed_id, self.member_id, self.priority = job.testbed_id, job.owner_id, job.priority
