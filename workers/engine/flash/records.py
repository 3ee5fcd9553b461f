"""What a flash is given, what it leaves on record, and how it can fail."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from backend.bench.devices.facts import Facts
from backend.bench.errors import UserError
from workers.engine.errors import DeviceError


@dataclass(frozen=True, kw_only=True)
class Expected:
    """How the router shows that it runs an image."""

    revision: str
    packages: Mapping[str, str] | None = None


@dataclass(frozen=True, kw_only=True)
class ImageFile(Expected):
    path: Path
    sha256: str
    target: str
    board_names: Sequence[str] = ()
    """Empty for a generic image, as on x86."""
    file_name: str = ""
    """As it was published, which tells an image for EFI from one for a BIOS."""


@dataclass(frozen=True, kw_only=True)
class Departure:
    """The router just before it is written. With this, any worker can settle the flash."""

    boot_id: str
    revision: str | None
    compat_version: str | None = None
    backup: bytes = field(default=b"", repr=False)
    """Holds the router's passwords and private keys."""
    packages: Mapping[str, str] | None = None
    addresses: Sequence[str] = ()
    """The test addresses that were up, and so must come back."""


class FlashRefused(UserError):
    """Nothing was written, and the router runs on as before."""


class CompatVersionRefused(FlashRefused):
    """The image has another compat_version, major or minor. Crossing it takes a person."""


class FlashDisturbed(FlashRefused):
    """A mishap on the way, which says nothing against the image."""


class NeverStarted(FlashDisturbed):
    """The flash that was announced did not begin, and no longer can. Flashing now is safe."""


class BootedOldImage(DeviceError):
    """The router is back, but not with the image that it was given."""

    def __init__(self, message: str, facts: Facts) -> None:
        super().__init__(message)
        self.facts = facts


class NeverReturned(DeviceError):
    """The router is not back in a usable state. It may still be writing, so its power must stay on."""
