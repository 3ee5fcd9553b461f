"""Everything before the real run. Its files lie in the run's folder, so any clean-up removes them."""

import hashlib
import zlib
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from backend.bench.devices.sections import Sections
from backend.bench.measure.progress import LogEntry
from backend.bench.openwrt import disks
from backend.bench.openwrt.sysupgrade import MAX_BACKUP_BYTES, is_compat_refusal, lists_key, read_packages
from backend.bench.steps import Command
from backend.bench.units import format_bytes
from workers.engine import shell
from workers.engine.device import Device
from workers.engine.flash.records import CompatVersionRefused, FlashDisturbed, FlashRefused, ImageFile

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
        return zlib.decompressobj(wbits=31).decompress(start, 2 * disks.SECTOR_BYTES)
    return start[: 2 * disks.SECTOR_BYTES]


async def check_and_list_packages(device: Device, login_key: str) -> dict[str, str] | None:
    name = device.connection.name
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
    name = device.connection.name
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


async def upload_image(device: Device, image: ImageFile, size_bytes: int) -> None:
    device.log(
        LogEntry(place=device.place, kind="note", text=f"Uploading the image, {format_bytes(size_bytes)}.")
    )
    with image.path.open("rb") as file:
        await _upload(device, "image", iter(partial(file.read, 2**16), b""), image.sha256)


async def upload_restore(device: Device, restore: bytes) -> None:
    await _upload(device, "restore.tgz", [restore], hashlib.sha256(restore).hexdigest())


async def rehearse(device: Device, *, restores: bool) -> None:
    testing = sysupgrade(f"{device.folder}/flash", "-T", restores=restores)
    output = await device.run(testing, timeout_s=SLOW_STEP_S)
    # The check of such an image ends with no verdict, which sysupgrade takes for a pass.
    if output.status or "Invalid partition table" in output.text:
        raise refusal(device.connection.name, output.text)
    if disks.is_written_whole(output.text, device.facts.firmware.target, device.facts.model.board_name):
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
    if loss := disks.find_loss(Sections.parse(printed)):
        raise FlashRefused(
            f"sysupgrade would write the whole disk of {device.connection.name}, and {loss}. Choose an image "
            "with the disk's partition layout (on x86, combined-efi for GPT and combined for MBR), or save "
            "what is on the disk and flash it by hand."
        )


async def _upload(device: Device, file_name: str, chunks: Iterable[bytes], sha256: str) -> None:
    await device.pipe(f"cat >flash/{file_name}", TRANSFER_S, chunks, max_bytes=1000)
    if await _hash_of(device, file_name) != sha256:
        raise FlashDisturbed(
            f"The {file_name} arrived damaged on {device.connection.name}: its SHA-256 differs there. "
            "Try again. If that fails too, the router's RAM may be faulty."
        )


async def _hash_of(device: Device, file_name: str) -> str:
    output = await device.run(f"sha256sum flash/{file_name}", timeout_s=SLOW_STEP_S)
    return output.text[:64]
