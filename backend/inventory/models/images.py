"""Firmware images that the lab has verified, and their way to workers on other machines."""

from django.conf import settings
from django.db import models
from django.db.models.functions import Now
from django.utils import timezone


class Image(models.Model):
    """The row stays for good. The file goes when the size budget needs its room."""

    class Source(models.TextChoices):
        OFFICIAL = "official", "Official image"
        ASU = "asu", "Attended Sysupgrade build"
        UPLOAD = "upload", "Uploaded by an operator"

    sha256 = models.CharField("SHA-256", max_length=64, unique=True)
    source = models.CharField(max_length=20, choices=Source)
    file_name = models.CharField(max_length=200)
    size_bytes = models.PositiveBigIntegerField()
    signed_by = models.CharField(max_length=16, blank=True, help_text="The id of the usign key.")

    version = models.CharField(max_length=200)
    revision = models.CharField(max_length=200, help_text="What the router must report once it has booted.")
    target = models.CharField(max_length=200)
    profile = models.CharField(max_length=200, blank=True)
    board_names = models.JSONField(default=list, blank=True, help_text="Empty for generic images, as on x86.")
    compat_version = models.CharField(max_length=20, blank=True, help_text="Empty if the file does not say.")
    packages = models.JSONField(null=True, blank=True, help_text="From name to version, where known.")

    note = models.CharField(max_length=200, blank=True, help_text="Such as the patch that it tests.")
    uploaded_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True)
    stored_at = models.DateTimeField(auto_now_add=True)
    needed_at = models.DateTimeField(default=timezone.now, help_text="The longest unneeded goes first.")
    is_kept = models.BooleanField(default=True)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"{self.version} {self.revision}" + (f" ({self.note})" if self.note else "")


class ImageTransfer(models.Model):
    """A kept image on its way, through the database, to a worker on another machine."""

    image = models.ForeignKey(Image, models.CASCADE, related_name="+")
    asked_at = models.DateTimeField(db_default=Now())
    is_answered = models.BooleanField(default=False, help_text="With no parts if the file is gone.")


class ImagePart(models.Model):
    transfer = models.ForeignKey(ImageTransfer, models.CASCADE, related_name="parts")
    content = models.BinaryField()

    class Meta:
        ordering = ["id"]
