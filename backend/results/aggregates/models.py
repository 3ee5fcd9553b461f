"""The pipeline's bookkeeping, and the tables that this app's pages read. The others are in backend/public/models.py."""

import uuid

from django.db import models

THIS_CONNECTION = models.Func(function="pg_backend_pid", output_field=models.IntegerField())


class StaleGroup(models.Model):
    """Written by triggers: what was derived from these results is out of date."""

    # No foreign key, as a merge marks the model that it deletes.
    model_id = models.BigIntegerField()
    # Empty where only the model's own row has changed, which cached pages may show.
    category = models.TextField()
    firmware_series = models.CharField(max_length=220)
    # A result was hidden, deleted or stripped of a name, which must not stay for as long as an import lasts.
    is_urgent = models.BooleanField(default=False)
    marked_by = models.IntegerField(db_default=THIS_CONNECTION, db_index=True)

    class Meta:
        indexes = [
            models.Index(fields=["model_id", "category", "firmware_series"], name="stale_by_group"),
            models.Index(fields=["is_urgent", "id"], name="stale_in_turn"),
        ]


class DerivedVersion(models.Model):
    """One row."""

    rules = models.BigIntegerField(default=0, help_text="By which all groups were last marked.")
    contents = models.UUIDField(default=uuid.uuid4, help_text="Changes when a public page may have.")


class Aggregate(models.Model):
    """A derived row. Only `tables.replace_rows` writes one."""

    id = models.BigIntegerField(primary_key=True, help_text="The digest of its other columns.")

    class Meta:
        abstract = True


class ResultCount(Aggregate):
    """How many settled results are alike in the columns that `by` stands for. The other columns are null."""

    by = models.TextField(help_text="A key of counts.COLUMNS.")
    model_id = models.BigIntegerField(null=True)
    firmware_id = models.BigIntegerField(null=True)
    tunnel = models.TextField(null=True)
    traffic = models.TextField(null=True)
    direction = models.TextField(null=True)
    virtual = models.BooleanField(null=True)
    status = models.TextField(null=True)
    origin = models.TextField(null=True)
    licence = models.TextField(null=True)
    results = models.IntegerField()
    usable = models.IntegerField()

    class Meta:
        indexes = [
            models.Index(fields=["by", "model_id"], include=["results", "usable"], name="counts_by_model"),
            models.Index(
                fields=["by", "firmware_id"], include=["results", "usable"], name="counts_by_firmware"
            ),
        ]


class Agreement(Aggregate):
    """A result that was reproduced. It is written with the leaderboard's figures."""

    model_id = models.BigIntegerField()
    category = models.TextField()
    firmware_series = models.TextField()
    result_id = models.UUIDField(db_index=True)
    reproduced_by = models.TextField()

    class Meta:
        indexes = [
            models.Index(fields=["model_id", "category", "firmware_series"], name="agreements_of_group")
        ]
