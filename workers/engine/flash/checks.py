"""Reasons not to flash that can be seen before anything is uploaded."""

from collections.abc import Collection

from backend.bench.devices.facts import Facts
from backend.bench.devices.testbeds import Access
from backend.bench.errors import UserError
from backend.bench.openwrt.disks import is_bios_only
from backend.bench.openwrt.profiles import is_generic
from backend.bench.openwrt.sysupgrade import MAX_BACKUP_BYTES, find_lockout, is_dropbears, read_backup
from backend.bench.units import format_bytes
from workers.engine.flash.records import FlashRefused, ImageFile, RestoreRefused

# sysupgrade copies its tools to /tmp, and runs from there while it writes.
SPARE_TMP_BYTES = 4 * 2**20
SPARE_RAM_BYTES = 8 * 2**20


def check_system(name: str, facts: Facts) -> None:
    if not facts.openwrt:
        raise FlashRefused(f"{name} runs {facts.firmware}. Only OpenWrt can be flashed.")
    if facts.rootfs_type == "initramfs":
        raise FlashRefused(
            f"{name} runs from RAM (initramfs), so a flash would not keep its configuration. "
            "Install OpenWrt on it by hand first."
        )


def check_fit(name: str, facts: Facts, image: ImageFile) -> None:
    """Targets get renamed, so an image that names the board may be of another. A generic one may not."""
    board, target = facts.model.board_name, facts.firmware.target
    if image.board_names and board not in image.board_names:
        raise FlashRefused(
            f"The image is for {', '.join(image.board_names)[:200]}, and {name} is "
            f"{board or 'a board with no name'}. Choose an image for that board."
        )
    # On some targets sysupgrade takes any board's image.
    if not image.board_names and not is_generic(image.target):
        raise FlashRefused(
            f"The image names no board, and one image does not serve every board of {image.target}. "
            "Delete it, and upload it again with its boards."
        )
    if not image.board_names and image.target != target:
        raise FlashRefused(
            f"The image is for the target {image.target}, and {name} runs {target or 'an unknown one'}. "
            "Choose an image for the same target."
        )


def check_boot(name: str, facts: Facts, image: ImageFile, start: bytes) -> None:
    """sysupgrade takes either kind of x86 image. An upload may have any name, so its `start` counts too."""
    is_named_so = "-combined" in image.file_name and "-combined-efi" not in image.file_name
    # Only x86 has both kinds. The EFI image of armsr was called `combined` in 23.05.
    if facts.efi and image.target.startswith("x86/") and (is_named_so or is_bios_only(start)):
        raise FlashRefused(
            f"{name} boots through EFI, which this image cannot. Choose the combined-efi image."
        )


def check_room(name: str, facts: Facts, upload_bytes: int) -> None:
    for what, free, spare in (
        ("RAM", facts.ram_available_bytes, SPARE_RAM_BYTES),
        ("room in /tmp", facts.tmp_free_bytes, SPARE_TMP_BYTES),
    ):
        if free is None:
            raise FlashRefused(f"{name} does not say how much {what} it has free. Flash it by hand.")
        if free < upload_bytes + spare:
            raise FlashRefused(
                f"{name} has too little {what}: {format_bytes(free)} is free, and this flash needs "
                f"{format_bytes(upload_bytes + spare)}. Stop services, delete files in /tmp, or reboot it."
            )


def check_way_back(
    name: str, backup: bytes, restore: bytes | None, *, login_key: str, host_keys: Collection[str]
) -> None:
    """The router boots with `restore` if there is one, and else with what `backup` holds."""
    try:
        current = read_backup(backup)
    except UserError as error:
        raise FlashRefused(f"The configuration backup of {name} cannot be used: {error}.") from None
    if restore is None:
        if reason := find_lockout(current, current, login_key=login_key, host_keys=host_keys):
            raise FlashRefused(
                f"A flash would lock the lab out of {name}. It keeps only what `sysupgrade -l` lists, and "
                f"{reason}. Add the file to /etc/sysupgrade.conf."
            )
        return
    try:
        if len(restore) > MAX_BACKUP_BYTES:
            raise UserError(f"it is larger than {MAX_BACKUP_BYTES // 2**20} MiB")
        reason = find_lockout(read_backup(restore), current, login_key=login_key, host_keys=host_keys)
    except UserError as error:
        reason = str(error)
    if reason:
        raise RestoreRefused(
            f"Restoring that build's backup could lock the lab out of {name}: {reason}. "
            "Flash the build by hand, with the present configuration."
        )


def check_login_survives(name: str, access: Access, backup: bytes, lost_packages: Collection[str]) -> None:
    """A flash keeps the settings of a package that was added, but not the package."""
    if access.user != "root" and "sudo" in lost_packages:
        needed = "sudo"
    elif any(each.startswith("openssh-server") for each in lost_packages) and not is_dropbears(
        access.host_keys, read_backup(backup)
    ):
        needed = "OpenSSH"
    else:
        return
    raise FlashRefused(
        f"A flash could lock the lab out of {name}: it logs in with {needed}, which the image is not known "
        "to have. Let the lab log in as root, through Dropbear."
    )
