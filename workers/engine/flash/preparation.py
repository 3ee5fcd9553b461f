"""Every check and step before the real run. The files lie in the run's folder, so any clean-up removes them."""

import asyncio
import hashlib
import zlib
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import partial

import asyncssh

from backend.bench.devices.facts import Facts
from backend.bench.devices.sections import Sections
from backend.bench.devices.testbeds import Access, Router
from backend.bench.errors import UserError
from backend.bench.openwrt.profiles import is_generic
from backend.bench.openwrt.sysupgrade import (
    MAX_BACKUP_BYTES,
    SECTOR_BYTES,
    find_lockout,
    find_loss,
    is_bios_only,
    is_compat_refusal,
    is_dropbears,
    is_written_whole,
    lists_key,
    read_backup,
    read_packages,
)
from backend.bench.steps import Command
from backend.bench.units import format_bytes
from workers.engine import shell
from workers.engine.device import Device
from workers.engine.flash.records import (
    CompatVersionRefused,
    Departure,
    FlashDisturbed,
    FlashRefused,
    ImageFile,
)

# Hashing and unpacking an image takes a small router minutes.
SLOW_STEP_S = 300
TRANSFER_S = 15 * 60
# What sysupgrade leaves behind when it does not flash. The first file is the configuration to boot with.
REMOVE_SCRATCH: Command = (
    *("rm", "-f", "/tmp/sysupgrade.tgz", "/tmp/sysupgrade.meta", "/tmp/sysupgrade.ucert"),
    *("/tmp/sysupgrade.conffiles", "/tmp/image.bs", "/tmp/partmap.bootdisk", "/tmp/partmap.image"),
)
_LOOK_AROUND = """
section sysupgrade; type sysupgrade >/dev/null 2>&1 && type sha256sum >/dev/null 2>&1 && echo yes
section first_namespace; [ ! -e /proc/sys/net/core/netdev_max_backlog ] || echo yes
section authorized_keys
cat /etc/*/authorized_keys $(awk -F : '{ print $6 "/.ssh/authorized_keys" }' /etc/passwd) 2>/dev/null
section packages; list_packages
mkdir -p flash
"""
# sysupgrade copies its tools to /tmp, and runs from there while it writes.
SPARE_TMP_BYTES = 4 * 2**20
SPARE_RAM_BYTES = 8 * 2**20


async def prepare(
    device: Device, key: asyncssh.SSHKey, image: ImageFile, size_bytes: int, restore: bytes | None
) -> Departure:
    name, access, facts = device.name, device.connection.access, device.facts
    check_system(name, facts)
    if not facts.boot_id:
        raise FlashRefused(f"{name} has no boot id, so nothing could show that it was flashed.")
    check_fit(name, facts, image)
    check_boot(name, facts, image, await asyncio.to_thread(read_start, image))
    check_room(name, facts, size_bytes)
    login_key = key.export_public_key().decode()
    packages = await check_and_list_packages(device, login_key)
    backup = await back_up(device)
    check_way_back(name, backup, restore, login_key=login_key, host_keys=access.host_keys)
    check_login_survives(name, access, backup, set(packages or ()) - set(image.packages or ()))
    # sysupgrade makes its own copy of the configuration.
    check_room(name, facts, size_bytes + 2 * len(restore or backup))
    device.note(f"Uploading the image, {format_bytes(size_bytes)}.")
    with image.path.open("rb") as file:
        await _upload(device, "image", iter(partial(file.read, 2**16), b""), image.sha256)
    if restore is not None:
        await _upload(device, "restore.tgz", [restore], hashlib.sha256(restore).hexdigest())
    await rehearse(device, restores=restore is not None)
    if image.revision == facts.firmware.revision:
        await mark_old_image(device)
    wired = {str(access.wan_address), str(access.lan_address)} if isinstance(access, Router) else set()
    return Departure(
        boot_id=facts.boot_id,
        revision=facts.firmware.revision,
        compat_version=facts.compat_version,
        backup=backup,
        packages=packages,
        addresses=sorted(wired & addresses_up(facts)),
    )


def addresses_up(facts: Facts) -> set[str]:
    return {str(address.ip) for each in facts.interfaces if each.up for address in each.addresses}


def sysupgrade(folder: str, *options: str, restores: bool) -> str:
    """The test and the real run both come from here, so they cannot differ."""
    restoring = ("-f", f"{folder}/restore.tgz") if restores else ()
    return shell.line(("sysupgrade", *options, *restoring, f"{folder}/image"))


def refusal(name: str, printed: str) -> FlashRefused:
    said = " ".join(printed.split())[-600:]
    if is_compat_refusal(printed):
        return CompatVersionRefused(
            f"The image has another compat_version than {name}, so it must be installed by hand. "
            f"sysupgrade said: {said}"
        )
    return FlashRefused(f"sysupgrade on {name} refused the image, and wrote nothing. It said: {said}")


def check_file(image: ImageFile) -> int:
    """Returns its size."""
    try:
        with image.path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() == image.sha256:
                return file.tell()
    except OSError as error:
        raise FlashRefused(f"The kept image cannot be read: {error.strerror}. Get it again.") from None
    raise FlashRefused("The kept image is damaged: its SHA-256 has changed. Get it again.")


def read_start(image: ImageFile) -> bytes:
    """Its first two sectors, unpacked as sysupgrade would."""
    with image.path.open("rb") as file:
        start = file.read(2**16)
    with suppress(zlib.error):
        return zlib.decompressobj(wbits=31).decompress(start, 2 * SECTOR_BYTES)
    return start[: 2 * SECTOR_BYTES]


async def check_and_list_packages(device: Device, login_key: str) -> dict[str, str] | None:
    name = device.name
    printed = await device.require(
        shell.script("flash/common") + _LOOK_AROUND, shown="list the installed packages", log_output=False
    )
    sections = Sections.parse(printed)
    if not sections["first_namespace"]:
        raise FlashRefused(f"{name} is a container or a network namespace, and a flash could hit its host.")
    if not sections["sysupgrade"]:
        raise FlashRefused(f"{name} lacks sysupgrade or sha256sum. Flash it by hand.")
    if not lists_key(sections["authorized_keys"].encode(), login_key):
        raise FlashRefused(
            f"The lab's key is not in /etc/dropbear/authorized_keys on {name}, so a flash could lock the lab "
            "out. A router with no password lets anyone in without a key. Install the key first."
        )
    return read_packages(sections["packages"])


async def back_up(device: Device) -> bytes:
    name = device.name
    backing_up = shell.line(("sysupgrade", "-b", f"{device.folder}/flash/backup.tgz"))
    output = await device.run(
        f"{device.undoing(REMOVE_SCRATCH)} && ulimit -f {MAX_BACKUP_BYTES // 512} && {backing_up}",
        shown=backing_up,
        timeout_s=SLOW_STEP_S,
    )
    if output.status:
        raise FlashRefused(
            f"The configuration of {name} could not be backed up. It may take {MAX_BACKUP_BYTES // 2**20} MiB "
            f"at most; see /etc/sysupgrade.conf. sysupgrade said: {output.text[-300:]}"
        )
    backup = await device.pipe("cat flash/backup.tgz", TRANSFER_S, max_bytes=MAX_BACKUP_BYTES)
    if await _hash_of(device, "backup.tgz") != hashlib.sha256(backup).hexdigest():
        raise FlashDisturbed(f"The configuration backup of {name} was damaged on its way here. Try again.")
    await device.require("rm flash/backup.tgz")
    return backup


async def rehearse(device: Device, *, restores: bool) -> None:
    testing = sysupgrade(f"{device.folder}/flash", "-T", restores=restores)
    output = await device.run(testing, timeout_s=SLOW_STEP_S)
    # The check of such an image ends with no verdict, which sysupgrade takes for a pass.
    if output.status or "Invalid partition table" in output.text:
        raise refusal(device.name, output.text)
    if is_written_whole(output.text, device.facts.firmware.target, device.facts.model.board_name):
        await _check_disk(device)
    # Left on file, the undo of REMOVE_SCRATCH would let the timer delete the configuration under the real run.
    await device.unwind(0)
    await device.require('set -- undo.*; [ ! -e "$1" ] && : >flash/ready', shown="mark the image as checked")


async def mark_old_image(device: Device) -> None:
    """Without this, any reboot would pass for the flash of a rebuild. So it has no undo, and outlives the lease."""
    marking = 'cat /proc/sys/kernel/random/boot_id >"$old_image_mark" && sync'
    await device.require(
        shell.script("flash/common") + marking, shown="mark the running image as the old one"
    )


async def _check_disk(device: Device) -> None:
    printed = await device.require(shell.script("flash/disk"), shown="list the partitions of the boot disk")
    if loss := find_loss(Sections.parse(printed)):
        raise FlashRefused(
            f"sysupgrade would write the whole disk of {device.name}, and {loss}. Choose an image "
            "with the disk's partition layout (on x86, combined-efi for GPT and combined for MBR), or save "
            "what is on the disk and flash it by hand."
        )


async def _upload(device: Device, file_name: str, chunks: Iterable[bytes], sha256: str) -> None:
    await device.pipe(f"cat >flash/{file_name}", TRANSFER_S, chunks, max_bytes=1000)
    if await _hash_of(device, file_name) != sha256:
        raise FlashDisturbed(
            f"The {file_name} arrived damaged on {device.name}: its SHA-256 differs there. "
            "Try again. If that fails too, the router's RAM may be faulty."
        )


async def _hash_of(device: Device, file_name: str) -> str:
    output = await device.run(f"sha256sum flash/{file_name}", timeout_s=SLOW_STEP_S)
    return output.text[:64]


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
        raise FlashRefused(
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
