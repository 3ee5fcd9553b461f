"""Signs of life. Every time here is the database's, the only clock that all machines share."""

from datetime import timedelta
from typing import Self

from django.conf import settings
from django.db import models
from django.db.models import Case, Expression, Value, When
from django.db.models.functions import Coalesce, Now


def silent_since() -> Expression:
    """What has given no sign of life since then has failed."""
    return Now() - timedelta(seconds=settings.LEASE_S)


class WorkerQuerySet(models.QuerySet["Worker"]):
    def with_condition(self) -> Self:
        return self.alias(hearing_at=Coalesce("heard_at", "started_at")).annotate(
            condition=Case(
                When(stopped_at__isnull=False, then=Value("stopped")),
                When(seen_at__lt=silent_since(), then=Value("missing")),
                When(is_stopping=True, then=Value("stopping")),
                When(hearing_at__lt=silent_since(), then=Value("deaf")),
                default=Value("listening"),
            )
        )


class Worker(models.Model):
    """One run of a process that does a site's jobs and errands."""

    name = models.CharField(max_length=300, unique=True)
    host = models.CharField(max_length=253, blank=True)
    site = models.SlugField()
    slots = models.PositiveIntegerField(help_text="How many jobs and errands it runs at once.")
    started_at = models.DateTimeField()
    seen_at = models.DateTimeField(help_text="When it last wrote to the database.")
    heard_at = models.DateTimeField(null=True, blank=True, help_text="When a message last reached it.")
    is_stopping = models.BooleanField(default=False)
    stopped_at = models.DateTimeField(null=True, blank=True)

    objects = WorkerQuerySet.as_manager()
    condition: str  # from `with_condition`

    class Meta:
        ordering = ["site", "name"]


class SiteOutage(models.Model):
    """A site that has devices and no listening worker. The row goes when one listens again."""

    site = models.SlugField(unique=True)
    since = models.DateTimeField(db_default=Now())
    is_told = models.BooleanField(default=False)


class Pulse(models.Model):
    """When a periodic task last ran to its end."""

    name = models.CharField(max_length=50, unique=True)
    at = models.DateTimeField()
