"""A user's disk image, which the virtual router boots in place of the stand-in. The file itself is only read.

The router is first set up as its owner would: at the serial console, with uci. A console takes only short
lines, so the script and the keys come on a second disk, and one line runs them.
"""

import re
import subprocess
import zlib
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from backend.bench.errors import UserError
from backend.bench.units import format_bytes

# The disk has this size whatever the image's, so that a larger build can be flashed. Zeros take no room.
DISK_BYTES = 8 * 2**30
_BLOCK_BYTES = 2**20
_GZIP_MAGIC = b"\x1f\x8b"
_OTHER_FORMATS = {b"QFI\xfb": "qcow2", b"KDMV": "VMDK", b"vhdxfile": "VHDX", b"<<< ": "VDI"}
_BOOT_CODE, _PARTITION_TABLE, _SIGNATURE = slice(0, 440), slice(446, 510), slice(510, 512)
_WHICH = (
    "Give an x86-64 image with `combined` in its name, such as openwrt-*-x86-64-generic-ext4-combined.img.gz."
)
_COMMAND = (
    "mkdir /tmp/lab && tar -xf /dev/vdb -C /tmp/lab && sh /tmp/lab/first-boot || echo lab: boot 'failed'\n"
)
# What the console shows, and the answer. The quotes above keep the echo of that line from reading as a failure.
# Either half of the invitation will do, since a message of the kernel may split it.
_DIALOGUE = (
    (re.compile("Please press Enter|activate this console"), "\n"),
    (re.compile("[~/] ?# "), _COMMAND),
)


def check_router_image(image: Path) -> None:
    """Refuses, from its first sector, what the virtual router could not boot."""
    with closing(_blocks(image)) as blocks:
        start = next(blocks, b"")
    for magic, name in _OTHER_FORMATS.items():
        if start.startswith(magic):
            raise UserError(f"{image} is a {name} file. Make it a raw image with `qemu-img convert -O raw`.")
    if start[_SIGNATURE] != b"\x55\xaa" or not any(start[_PARTITION_TABLE]):
        raise UserError(f"{image} is not an image of a whole disk: it has no partition table. {_WHICH}")
    if not any(start[_BOOT_CODE]):
        raise UserError(f"{image} has no boot loader for a PC's BIOS. {_WHICH}")


def copy_to(image: Path, disk: Path) -> None:
    check_router_image(image)
    with disk.open("wb") as file:
        for block in _blocks(image):
            if file.tell() + len(block) > DISK_BYTES:
                raise UserError(
                    f"{image} does not fit the virtual router's disk of {format_bytes(DISK_BYTES)}."
                )
            if block == bytes(len(block)):
                file.seek(len(block), 1)
            else:
                file.write(block)
        file.truncate(DISK_BYTES)


def _blocks(image: Path) -> Generator[bytes, None, None]:
    try:
        with image.open("rb") as file:
            blocks = iter(partial(file.read, _BLOCK_BYTES), b"")
            yield from _unpacked(blocks) if file.peek(2).startswith(_GZIP_MAGIC) else blocks
    except OSError as error:
        raise UserError(f"Cannot read the router image {image}: {error.strerror}.") from None
    except (EOFError, zlib.error):
        raise UserError(f"{image} is damaged or cut short. Download it again.") from None


def _unpacked(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """The gzip module would refuse the metadata and signature that OpenWrt puts after the stream."""
    stream = zlib.decompressobj(wbits=31)
    while not stream.eof:
        packed = stream.unconsumed_tail or next(blocks, b"")
        block = stream.decompress(packed, _BLOCK_BYTES)
        if not (packed or block or stream.eof):
            raise EOFError
        yield block


class Typist:
    """Gives each answer once, when the console has asked for it."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin, "the guest was started without a keyboard"
        self._keyboard = process.stdin
        self._dialogue = list(_DIALOGUE)
        self._position = 0

    def answer(self, console: str) -> None:
        if self._dialogue and self._position and " login: " in console[self._position :]:
            raise UserError(
                "The router image asks for a login at its serial console, so the lab cannot set it up. "
                "Give an image without the setting `ttylogin`, such as an official one."
            )
        if self._dialogue and (found := self._dialogue[0][0].search(console, self._position)):
            self._position = found.end()
            self._keyboard.write(self._dialogue.pop(0)[1].encode())
            self._keyboard.flush()
