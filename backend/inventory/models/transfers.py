from django.db import models
from django.db.models.functions import Now

from backend.inventory.models.images import Image


class ImageTransfer(models.Model):
    """A kept image on its way, through the database, to a worker on another machine."""

    image = models.ForeignKey(Image, models.CASCADE, related_name="+")
    asked_at = models.DateTimeField(db_default=Now())
    is_answered = models.BooleanField(default=False, help_text="With no parts if the file is gone.")

    def __str__(self) -> str:
        return str(self.image)


class ImagePart(models.Model):
    transfer = models.ForeignKey(ImageTransfer, models.CASCADE, related_name="parts")
    content = models.BinaryField()

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"A part of {self.transfer}"
