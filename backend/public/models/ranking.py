"""What the leaderboard, the finder and the badges read. For facets, see ranking/facets.py."""

from django.contrib.postgres.fields import ArrayField
from django.db import models


class KnownBoard(models.Model):
    """A board under its digest. It has results if it has a stock."""

    id = models.BigIntegerField(primary_key=True)
    category = models.TextField()
    virtual = models.BooleanField()
    tuned = models.BooleanField()
    offered_bps = models.FloatField(null=True)

    def __str__(self) -> str:
        return self.category


class KnownFacet(models.Model):
    """A facet's value under its digest."""

    id = models.BigIntegerField(primary_key=True)
    name = models.TextField()
    value = models.TextField()

    def __str__(self) -> str:
        return f"{self.name}={self.value}"


class BoardFigure(models.Model):
    """Of a set of one model's results on one board and firmware series, by one metric."""

    group_id = models.BigIntegerField(db_index=True, help_text="The digest of its group.")
    board_id = models.BigIntegerField()
    model_id = models.BigIntegerField()
    metric = models.SmallIntegerField(help_text="Its place among the metrics.")
    newness = models.TextField(db_collation="C", help_text="The firmware series, written so that it sorts.")
    facets = ArrayField(models.BigIntegerField(), help_text="Those that the whole set has.")
    is_unfiltered = models.BooleanField()
    results = models.IntegerField(help_text="Of the whole set, whether the figure stands on them or not.")
    votes = models.IntegerField()
    is_vouched_for = models.BooleanField(
        default=False, help_text="It is reproduced, or a result is reviewed."
    )
    merit = models.SmallIntegerField(help_text="See backend.bench.results.pools.")
    median = models.FloatField()
    low = models.FloatField()
    high = models.FloatField()
    is_lower_bound = models.BooleanField()
    basis_id = models.BigIntegerField()

    class Meta:
        indexes = [
            # Each holds all that ranking reads, so that a board lies together on the disk.
            models.Index(
                fields=["board_id", "model_id", "metric", "-newness", "-results"],
                include=["facets", "merit", "median", "low", "high", "is_lower_bound", "basis_id"],
                name="board_figures_by_model",
            ),
            models.Index(
                fields=["board_id", "metric", "model_id", "-merit", "-newness"],
                include=["median", "low", "high", "is_lower_bound", "basis_id"],
                condition=models.Q(is_unfiltered=True),
                name="board_figures_unfiltered",
            ),
        ]

    def __str__(self) -> str:
        return f"Model {self.model_id} on board {self.board_id}"


class FigureBasis(models.Model):
    """Apart from the figures, so that ranking a board reads little. Figures of the same results share one."""

    id = models.BigIntegerField(primary_key=True)
    firmware_series = models.TextField()
    fields = models.TextField(help_text="JSON, into which no query looks.")

    def __str__(self) -> str:
        return self.firmware_series


class FinderCandidate(models.Model):
    """One model's throughput with one set-up, in both directions. For the limits, see ranking/sufficiency.py."""

    id = models.BigIntegerField(primary_key=True)
    set_up_id = models.BigIntegerField(help_text="The id of its board for downloads.")
    model_id = models.BigIntegerField()
    answers = models.SmallIntegerField(help_text="A bit for each set of needed abilities that leads to it.")
    tunnel = models.TextField()
    is_encrypted = models.BooleanField()
    slowest_bps = models.FloatField()
    suffices_bps = models.FloatField()
    one_way_bps = models.FloatField()
    borderline_bps = models.FloatField()
    link_limited_bps = models.FloatField()
    ways = models.TextField(help_text="JSON, into which no query looks.")

    class Meta:
        indexes = [
            models.Index(fields=["set_up_id", "model_id"], name="candidates_by_set_up"),
            models.Index(
                fields=["-slowest_bps", "id"],
                include=[
                    *("model_id", "answers", "tunnel", "is_encrypted"),
                    *("suffices_bps", "one_way_bps", "borderline_bps", "link_limited_bps"),
                ],
                name="candidates_by_speed",
            ),
        ]

    def __str__(self) -> str:
        return f"Model {self.model_id} with {self.tunnel}"


class Stock(models.Model):
    """How much a board has with one facet. Each model adds the votes and results of its fullest series."""

    board_id = models.BigIntegerField()
    facet_id = models.BigIntegerField(help_text="0 for no filter.")
    votes = models.IntegerField()
    results = models.IntegerField()
    vouched_for = models.IntegerField(default=0, help_text="Models with a figure that is vouched for.")
    with_throughput = models.IntegerField()
    with_packet_rate = models.IntegerField()
    with_latency = models.IntegerField()

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return f"{self.votes} votes on board {self.board_id}"


class ModelStock(Stock):
    pk = models.CompositePrimaryKey("board_id", "model_id", "facet_id")
    model_id = models.BigIntegerField()

    class Meta:
        indexes = [
            models.Index(
                fields=["facet_id", "model_id"],
                include=[
                    "board_id",
                    "votes",
                    "results",
                    "vouched_for",
                    "with_throughput",
                    "with_packet_rate",
                    "with_latency",
                ],
                name="stocks_by_model",
            )
        ]


class BoardStock(Stock):
    """The sum of the models' stocks."""

    pk = models.CompositePrimaryKey("facet_id", "board_id")
    model_count = models.IntegerField()
