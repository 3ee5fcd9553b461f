from typing import Self, TypeVar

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
