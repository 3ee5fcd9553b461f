"""A bootable disk of the stand-in, laid out as OpenWrt's combined image is, and just out of its box.

It has no key, no password and none of the lab's addresses, and lacks WireGuard's tool.
"""

import struct
import subprocess
from pathlib import Path

from tests.support.lab import lab_image
from workers.virtual_lab import guest_files, qemu

GRUB = Path("/usr/lib/grub/i386-pc")
SECTOR_BYTES = 512
BOOT_START_BYTES, BOOT_BYTES = 2**20, 24 * 2**20
_GRUB_SETTINGS = f"""
linux /boot/vmlinuz {" ".join(qemu.KERNEL_ARGUMENTS)} role=router disk=/dev/vda2
initrd /boot/initrd
boot
"""


def make_stock_disk(folder: Path, feed_address: str) -> Path:
    image, disk, boot = lab_image(), folder / "stand-in-combined.img", folder / "partition/boot"
    boot.mkdir(parents=True)
    (boot / "vmlinuz").write_bytes(image.packed_kernel.read_bytes())
    (boot / "initrd").write_bytes(guest_files.make_initrd(image, guest_files.pack(_files(feed_address))))
    (folder / "grub.cfg").write_text(_GRUB_SETTINGS)
    modules = ("biosdisk", "part_msdos", "ext2", "linux", "boot")
    _run("grub-mkimage", "-Oi386-pc", "-p(hd0,msdos1)", f"-c{folder}/grub.cfg", f"-o{folder}/core", *modules)

    root_start_bytes = BOOT_START_BYTES + BOOT_BYTES
    table = _partition(BOOT_START_BYTES, BOOT_BYTES) + _partition(root_start_bytes, image.disk.stat().st_size)
    boot_code = (GRUB / "boot.img").read_bytes()[:440].ljust(446, b"\0")
    disk.write_bytes(boot_code + table.ljust(64, b"\0") + b"\x55\xaa" + (folder / "core").read_bytes())
    _run("mke2fs", "-Fq", f"-Eoffset={BOOT_START_BYTES}", "-d", boot.parent, disk, f"{BOOT_BYTES // 1024}k")
    _run(
        "dd",
        f"if={image.disk}",
        f"of={disk}",
        "bs=1M",
        f"seek={root_start_bytes // 2**20}",
        "conv=sparse",
        "status=none",
    )
    return disk


def _files(feed_address):
    stand_in, layer = guest_files.stand_in_files("router", "fw4"), Path(__file__).with_name("stock_router")
    return {
        **{name: content for name, content in stand_in.items() if name != "usr/bin/wg"},
        **{str(path.relative_to(layer)): path.read_bytes() for path in layer.rglob("*") if path.is_file()},
        "etc/lab/settings": b"",
        "etc/lab/uci-get": stand_in["sbin/uci"],
        "etc/opkg/distfeeds.conf": f"src/gz base {feed_address}\n".encode(),
    }


def _partition(start_bytes, size_bytes):
    linux = 0x83
    return struct.pack("<4xB3xII", linux, start_bytes // SECTOR_BYTES, size_bytes // SECTOR_BYTES)


def _run(*command):
    subprocess.run(command, check=True, timeout=120)
