"""What is lost when sysupgrade writes a whole disk, which it does without asking."""

import re

from backend.bench.devices.sections import Sections
from backend.bench.units import format_bytes

SECTOR_BYTES = 512
# The most that an Attended Sysupgrade server builds. No official image comes near it.
LARGEST_OWN_BYTES = 1024 * 2**20
# In a GPT image it fills the gap before the first partition, and holds GRUB.
_BIOS_BOOT_PARTITION = 128
# Every target that compares partition tables prints this, from 19.07 on, and then passes the image.
_LAYOUT_CHANGED = "Full image will be written"
# These compare nothing while they check, and so give no warning.
_UNANNOUNCED = ("imx/cortexa53", "unielec,u7623-02-emmc-512m")


def is_written_whole(tested: str, target: str | None, board_name: str | None) -> bool:
    """`tested` is what `sysupgrade -T` printed."""
    return _LAYOUT_CHANGED in tested or target in _UNANNOUNCED or board_name in _UNANNOUNCED


def find_loss(sections: Sections) -> str | None:
    """From what flash/disk.sh printed. Any flash replaces the boot and root partitions, so those are no loss."""
    found = re.findall(r"^(\S{1,40}) (\d{1,4}) (\d{1,19})$", sections["partitions"], re.M | re.A)
    if not found or len(found) != len(sections["partitions"].splitlines()):
        return "its partitions cannot be listed"
    # Be it a device, its number or a PARTUUID, the kernel's name for the root ends in the partition's number.
    own = (1, 2) if re.search(r"(?:^|\s)root=\S*2(?:\s|$)", sections["cmdline"]) else (1,)
    losses = []
    for name, number, sectors in found:
        size_bytes = int(sectors) * SECTOR_BYTES
        if int(number) in own:
            if size_bytes > LARGEST_OWN_BYTES:
                losses.append(f"shrink {name} ({format_bytes(size_bytes)})")
        elif int(number) != _BIOS_BOOT_PARTITION or size_bytes > 2**20:
            losses.append(f"delete {name} ({format_bytes(size_bytes)})")
    return f"that would {' and '.join(losses[:5])}" if losses else None


def is_bios_only(start: bytes) -> bool:
    """Whether an x86 image that begins so has a boot sector and no GPT. Its EFI images all have a GPT."""
    has_boot_sector = start[SECTOR_BYTES - 2 :].startswith(b"\x55\xaa")
    return has_boot_sector and not start[SECTOR_BYTES:].startswith(b"EFI PART")
