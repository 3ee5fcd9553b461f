"""What jobs and errands share, and errands themselves."""

from typing import Self, TypeVar, cast

from django.conf import settings
from django.db import models

from backend.inventory.models.lab import Device, Testbed

ModelT = TypeVar("ModelT", bound="Work")


class WorkQuerySet(models.QuerySet[ModelT]):
    def queued(self) -> Self:
        return self.filter(state=Work.State.QUEUED)

    def running(self) -> Self:
        return self.filter(state=Work.State.RUNNING)

    def open(self) -> Self:
        return self.filter(state__in=Work.OPEN_STATES)


class Work(models.Model):
    """A job or an errand. It waits in the queue, and a worker then runs it under leases, in attempts."""

    class State(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        FINISHED = "finished"
        FAILED = "failed"
        CANCELLED = "cancelled"

    OPEN_STATES = (State.QUEUED, State.RUNNING)

    state = models.CharField(max_length=20, choices=State, default=State.QUEUED)
    message = models.TextField(blank=True, help_text="Why it waits or failed, and the cure.")
    attempt = models.PositiveIntegerField(default=0, help_text="Counts claims. An older one may not write.")
    started_at = models.DateTimeField(null=True, blank=True)
    ended_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        abstract = True

    @property
    def is_open(self) -> bool:
        return self.state in self.OPEN_STATES

    @property
    def subject(self) -> Device | Testbed:
        raise NotImplementedError

    @property
    def changes_devices(self) -> bool:
        """In a way that may need cleaning."""
        return True


class Errand(Work):
    """Short work on a device or a testbed. Pages never open SSH: a worker does, and answers here."""

    class Kind(models.TextChoices):
        SCAN = "scan", "Read the host key"
        PROBE = "probe", "Probe"
        CHECK = "check", "Check the testbed"
        INSTALL = "install", "Install packages"
        CLEAN = "clean", "Clean"
        FLASH = "flash", "Flash an image"
        SETTLE = "settle", "Await the end of a flash"
        INSPECT = "inspect", "Check its health"
        BASELINE = "baseline", "Measure the baseline"
        REBOOT = "reboot", "Reboot"
        POWER_CYCLE = "power-cycle", "Switch off and on"
        POWER_ON = "power-on", "Switch back on"
        REKEY = "rekey", "Change the lab's key"
        INSTALL_KEY = "install-key", "Install the lab's key"

    kind = models.CharField(max_length=20, choices=Kind)
    device = models.ForeignKey(Device, models.CASCADE, null=True, blank=True, related_name="errands")
    testbed = models.ForeignKey(Testbed, models.CASCADE, null=True, blank=True, related_name="errands")
    requested_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True)
    request = models.JSONField(default=dict, blank=True)
    answer = models.JSONField(default=dict, blank=True)
    log = models.TextField(blank=True)
    not_before = models.DateTimeField(null=True, blank=True, help_text="When a failed clean is tried again.")
    created_at = models.DateTimeField(auto_now_add=True)

    objects = WorkQuerySet["Errand"].as_manager()

    class Meta:
        ordering = ["-id"]
        indexes = [models.Index(fields=["id"], condition=models.Q(state="queued"), name="errands_waiting")]
        constraints = [
            models.CheckConstraint(
                condition=models.Q(device__isnull=True) ^ models.Q(testbed__isnull=True),
                name="errand_has_one_subject",
            )
        ]

    def __str__(self) -> str:
        return f"{self.get_kind_display()}: {self.subject}"

    def get_absolute_url(self) -> str:
        return self.subject.get_absolute_url()

    @property
    def subject(self) -> Device | Testbed:
        return cast("Device | Testbed", self.device or self.testbed)

    @property
    def changes_devices(self) -> bool:
        """A key is installed in one rename."""
        kinds = self.Kind
        return self.kind not in (kinds.SCAN, kinds.PROBE, kinds.SETTLE, kinds.INSPECT, kinds.INSTALL_KEY)

    @property
    def disturbs_neighbours(self) -> bool:
        """Then it needs the resources of its device's testbeds too."""
        kinds = self.Kind
        return self.kind in (kinds.INSTALL, kinds.FLASH, kinds.REBOOT, kinds.POWER_CYCLE, kinds.INSPECT)

    def may_start_on(self, state: str) -> bool:
        """A device's state, apart from an unfinished flash, which only SETTLE may meet."""
        if self.kind == self.Kind.POWER_ON:
            return True
        if state == Device.State.NEW:
            return self.testbed_id is None
        if state == Device.State.QUARANTINED:
            is_restart = self.kind in (self.Kind.REBOOT, self.Kind.POWER_CYCLE)
            return not self.changes_devices or (is_restart and self.requested_by_id is not None)
        if state == Device.State.DIRTY:
            # The others are how it is mended, or how an operator finds out why it cannot be.
            return self.kind not in (self.Kind.INSTALL, self.Kind.FLASH, self.Kind.BASELINE, self.Kind.REKEY)
        if state == Device.State.MAINTENANCE:
            return self.requested_by_id is not None or self.kind == self.Kind.SETTLE
        return True
