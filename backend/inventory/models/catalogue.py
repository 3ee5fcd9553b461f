"""Kinds of hardware and builds of firmware. These are public. Empty text means unknown."""

from typing import Any

from django.db import models

from backend.bench import facts


def _unknown_as_none(row: models.Model, names: list[str]) -> dict[str, Any]:
    return {name: getattr(row, name) or None for name in names}


class HardwareModel(models.Model):
    # The SoC is among them because PCs and virtual machines share a product name across processors.
    IDENTITY = ("vendor", "name", "revision", "soc")

    vendor = models.CharField(max_length=200, blank=True)
    name = models.CharField(max_length=200)
    revision = models.CharField(max_length=200, blank=True)
    soc = models.CharField("SoC", max_length=200, blank=True)
    virtual = models.BooleanField(default=False)
    cpu = models.CharField("CPU", max_length=200, blank=True)
    architecture = models.CharField(max_length=200, blank=True)
    cores = models.PositiveIntegerField(null=True, blank=True)
    clock_mhz = models.PositiveIntegerField(null=True, blank=True)
    ram_bytes = models.PositiveBigIntegerField(null=True, blank=True)
    port_speed_bps = models.PositiveBigIntegerField(null=True, blank=True)
    board_names = models.JSONField(default=list, blank=True)
    aliases = models.JSONField(default=list, blank=True)

    class Meta:
        verbose_name = "model"
        ordering = ["vendor", "name", "revision", "id"]
        constraints = [
            models.UniqueConstraint(
                fields=["vendor", "name", "revision", "soc", "virtual"],
                name="one_row_for_each_model",
                violation_error_message="This model exists already.",
            )
        ]

    def __str__(self) -> str:
        return str(self.to_facts())

    def to_facts(self) -> facts.Model:
        names = [name for name in facts.Model.model_fields if name != "board_name"]
        values = _unknown_as_none(self, names) | {"name": self.name}
        return facts.Model(**values, board_name=next(iter(self.board_names), None))

    @classmethod
    def from_facts(cls, model: facts.Model, *, virtual: bool) -> "HardwareModel":
        """Find or add the model. What is stored already stays; what was unknown is filled in."""
        identity: dict[str, Any] = {name: getattr(model, name) or "" for name in cls.IDENTITY}
        row, _ = cls.objects.get_or_create(**identity, virtual=virtual)
        details = model.model_dump(exclude={*cls.IDENTITY, "board_name"}, exclude_none=True)
        news = {name: value for name, value in details.items() if not getattr(row, name)}
        if model.board_name and model.board_name not in row.board_names:
            news["board_names"] = [*row.board_names, model.board_name]
        for name, value in news.items():
            setattr(row, name, value)
        row.save(update_fields=list(news))
        return row


class Firmware(models.Model):
    IDENTITY = ("distribution", "version", "revision", "kernel", "target", "description", "image_sha256")

    distribution = models.CharField(max_length=200)
    version = models.CharField(max_length=200, blank=True)
    revision = models.CharField(max_length=200, blank=True)
    kernel = models.CharField(max_length=200, blank=True)
    target = models.CharField(max_length=200, blank=True)
    description = models.CharField(max_length=200, blank=True)
    image_sha256 = models.CharField(max_length=64, blank=True)
    packages = models.JSONField(null=True, blank=True)

    class Meta:
        verbose_name_plural = "firmware"
        ordering = ["distribution", "-id"]
        constraints = [
            models.UniqueConstraint(
                fields=[
                    "distribution",
                    "version",
                    "revision",
                    "kernel",
                    "target",
                    "description",
                    "image_sha256",
                ],
                name="one_row_for_each_build",
                violation_error_message="This firmware exists already.",
            )
        ]

    def __str__(self) -> str:
        return str(self.to_facts())

    def to_facts(self) -> facts.Firmware:
        values = _unknown_as_none(self, list(facts.Firmware.model_fields))
        return facts.Firmware(**values | {"distribution": self.distribution})

    @classmethod
    def from_facts(cls, firmware: facts.Firmware) -> "Firmware":
        identity = {name: getattr(firmware, name) or "" for name in cls.IDENTITY}
        return cls.objects.get_or_create(**identity, defaults={"packages": firmware.packages})[0]
