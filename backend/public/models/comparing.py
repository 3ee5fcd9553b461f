"""What comparisons and predictions read. A case is a set-up with a workload: see comparing/setups.py.

JSON is kept as text, since no query looks into it. A list of three has one item for each of `METRICS`.
"""

from django.contrib.postgres.fields import ArrayField
from django.db import models

from backend.inventory.models import HardwareModel
from backend.results.models import Result


class CaseTerm(models.Model):
    """A set-up or a workload, under its digest."""

    id = models.BigIntegerField(primary_key=True)
    fields = models.TextField()

    def __str__(self) -> str:
        return self.fields


class Medians(models.Model):
    model_id = models.BigIntegerField()
    setup_id = models.BigIntegerField()
    workload_id = models.BigIntegerField()
    throughput_bps = models.FloatField(null=True)
    packet_rate_pps = models.FloatField(null=True)
    rtt_ms = models.FloatField(null=True)
    is_firm = models.BooleanField(default=False, help_text="It has a lab's or a reproduced figure.")

    class Meta:
        abstract = True


class CaseFigures(Medians):
    """Of one case on one model, with one build or with all of a series. A series' only build is both."""

    group_id = models.BigIntegerField(help_text="The digest of its group.")
    firmware_id = models.BigIntegerField(null=True)
    firmware_series = models.TextField()
    spans_series = models.BooleanField()
    tunnel = models.TextField()
    standings = models.TextField()
    details = models.TextField()

    class Meta:
        indexes = [
            models.Index(fields=["group_id"], name="figures_by_group"),
            models.Index(fields=["model_id", "firmware_id", "workload_id"], name="figures_by_build"),
            models.Index(
                fields=["model_id", "setup_id", "workload_id", "firmware_id"], name="figures_by_case"
            ),
            models.Index(
                fields=["setup_id", "workload_id", "firmware_series", "model_id"],
                include=["throughput_bps", "packet_rate_pps", "rtt_ms"],
                condition=models.Q(spans_series=True),
                name="figures_by_series",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.tunnel} on model {self.model_id}"


class CaseTrack(Medians):
    """One case on one model, over all builds. Each median is of the series whose figure is best supported."""

    builds = models.PositiveIntegerField()
    best_series = ArrayField(models.TextField(null=True))
    last_builds = ArrayField(models.BigIntegerField(null=True), help_text="Null unless there is one before.")
    got_worse = ArrayField(models.BooleanField(), help_text="Clearly, from the build before to the last.")
    recent_builds = models.TextField(help_text="Three lists of ids, oldest first.")

    class Meta:
        indexes = [
            models.Index(fields=["model_id", "workload_id", "setup_id"], name="tracks_by_model"),
            models.Index(fields=["setup_id", "workload_id"], name="tracks_by_case"),
        ]

    def __str__(self) -> str:
        return f"{self.builds} builds on model {self.model_id}"


class CaseCoverage(models.Model):
    """How many models have a case."""

    tunnel = models.TextField()
    setup_id = models.BigIntegerField()
    workload_id = models.BigIntegerField()
    firmware_series = models.TextField(help_text="Empty for any series.")
    model_count = models.IntegerField()

    class Meta:
        indexes = [models.Index(fields=["tunnel", "firmware_series"], name="coverage_by_tunnel")]
        constraints = [
            models.UniqueConstraint(
                fields=["setup_id", "workload_id", "firmware_series"], name="each_case_is_counted_once"
            )
        ]

    def __str__(self) -> str:
        return f"{self.tunnel} on {self.model_count} models"


class ModelCoverage(models.Model):
    """What was measured on a model."""

    model = models.OneToOneField(
        HardwareModel, models.DO_NOTHING, primary_key=True, db_constraint=False, related_name="+"
    )
    virtual = models.BooleanField()
    tunnel_count = models.PositiveIntegerField()
    build_count = models.PositiveIntegerField()
    tunnels = ArrayField(models.TextField())
    builds = ArrayField(models.BigIntegerField(), help_text="Oldest first.")

    def __str__(self) -> str:
        return f"Model {self.model_id}"


class TunnelCoverage(models.Model):
    tunnel = models.TextField(primary_key=True)
    hardware_count = models.PositiveIntegerField()
    model_count = models.PositiveIntegerField(help_text="With virtual ones.")

    def __str__(self) -> str:
        return self.tunnel


class SweepPoint(models.Model):
    """One size of what may be a sweep."""

    group_id = models.BigIntegerField(db_index=True)
    sweep_id = models.BigIntegerField(db_index=True)
    model_id = models.BigIntegerField()
    payload_bytes = models.PositiveIntegerField()
    throughput_bps = models.FloatField()
    has_caveats = models.BooleanField()
    measured_by_sender = models.BooleanField()
    newest_id = models.UUIDField()
    sort_date = models.DateTimeField()

    def __str__(self) -> str:
        return f"{self.payload_bytes} B"


class SizeSweep(models.Model):
    """Points that are enough for a prediction."""

    id = models.BigIntegerField(primary_key=True)
    model_id = models.BigIntegerField()
    example = models.ForeignKey(
        Result, models.DO_NOTHING, db_constraint=False, db_index=False, related_name="+"
    )
    sort_date = models.DateTimeField()
    sizes_bytes = ArrayField(models.PositiveIntegerField())
    throughputs_bps = ArrayField(models.FloatField())
    has_caveats = models.BooleanField()
    measured_by_sender = models.BooleanField()

    class Meta:
        indexes = [models.Index(fields=["model_id", "-sort_date", "id"], name="sweeps_newest_first")]

    def __str__(self) -> str:
        return f"{len(self.sizes_bytes)} sizes on model {self.model_id}"
