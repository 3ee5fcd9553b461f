from backend.common.installation.variables import MAIN_SITE
from backend.inventory.models.catalogue import Firmware, HardwareModel
from backend.inventory.models.images import Image, ImagePart, ImageTransfer
from backend.inventory.models.lab import (
    PLACES,
    Device,
    LabKey,
    Resource,
    Testbed,
    VirtualLabStatus,
)
from backend.inventory.models.work import Errand, Work, WorkQuerySet
from backend.inventory.models.workers import Pulse, SiteOutage, Worker

__all__ = [
    "MAIN_SITE",
    "PLACES",
    "Device",
    "Errand",
    "Firmware",
    "HardwareModel",
    "Image",
    "ImagePart",
    "ImageTransfer",
    "LabKey",
    "Pulse",
    "Resource",
    "SiteOutage",
    "Testbed",
    "VirtualLabStatus",
    "Work",
    "WorkQuerySet",
    "Worker",
]
