from django.db import models


class Worker(models.Model):
    """A process that runs one site's jobs and errands."""

    name = models.CharField(max_length=300, unique=True)
    site = models.SlugField()
    slots = models.PositiveIntegerField(help_text="How many jobs and errands it runs at once.")
    started_at = models.DateTimeField()
    seen_at = models.DateTimeField(help_text="When it last wrote to the database.")
    heard_at = models.DateTimeField(null=True, blank=True, help_text="When a message last reached it.")
    stopped_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = ["site", "name"]

    def __str__(self) -> str:
        return self.name
