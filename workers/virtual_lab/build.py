"""Builds the kernel, initrd and disk from Debian's packages.

The packages are only unpacked and nothing of theirs is run. So the build needs no privileges, mounts or
namespaces, and is the same on a host of any architecture.
"""

import lzma
import os
import shutil
import stat
import subprocess
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from backend.bench.errors import UserError
from workers.virtual_lab import cpio, host, recipe

Progress = Callable[[str, float], None]

_STEP_DEADLINE_S = 3600
_ROUGH_DOWNLOAD_BYTES = 140e6
_XZ_MAGIC = b"\xfd7zXZ\x00"


@dataclass(frozen=True)
class Image:
    directory: Path

    @property
    def kernel(self) -> Path:
        return self.directory / "vmlinux"

    @property
    def packed_kernel(self) -> Path:
        """As Debian ships it, which is the form that a boot loader takes."""
        return next(self.directory.glob("vmlinuz-*"))

    @property
    def kernel_release(self) -> str:
        return self.packed_kernel.name.removeprefix("vmlinuz-")

    @property
    def initrd(self) -> Path:
        """BusyBox and the disk's drivers. Each start appends an init script and the guest's own files."""
        return self.directory / "initrd.cpio"

    @property
    def disk(self) -> Path:
        return self.directory / "disk.ext4"

    @property
    def dco_module(self) -> Path:
        """Exists once workers.virtual_lab.dco has compiled it."""
        return self.directory / "ovpn-dco-v2.ko"


def build_image(workspace: Path, progress: Progress) -> Image:
    """Build in an empty folder, of which only the returned image's directory is worth keeping."""
    image = Image(workspace / "image")
    image.directory.mkdir()
    root, log = workspace / "root", workspace / "step.log"

    unpack_packages(
        recipe.PACKAGES, root, log, _free_space_cure(workspace), _download_watcher(root, progress)
    )
    progress("Preparing the kernel", 0.75)
    _merge_usr(root)
    _unpack_kernel(root, image)
    boot_modules = _trim_modules(root, log)
    _make_initrd(root, boot_modules, workspace / "initrd", image.initrd)
    progress("Writing the disk", 0.9)
    _finish_tree(root)
    _make_disk(root, image.disk, log)
    return image


def run_step(
    command: list[str], log: Path, cure: str, while_waiting: Callable[[], None] | None = None
) -> None:
    # `timeout` passes a signal on to the whole process group, which takes apt and tar down as well.
    bounded = ["timeout", "--kill-after=5", str(_STEP_DEADLINE_S), host.program(command[0]), *command[1:]]
    with log.open("wb") as output:
        process = subprocess.Popen(
            host.dying_with_caller(bounded, "TERM"),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            umask=0o022,
        )
    try:
        while process.poll() is None:
            if while_waiting:
                while_waiting()
            time.sleep(0.25)
    finally:
        process.terminate()
        process.wait()
    if process.returncode != 0:
        raise UserError(
            f"The virtual lab's image could not be built, because {command[0]} failed. {cure}\n"
            + host.log_tail(log)
        )


def _free_space_cure(path: Path) -> str:
    return f"Check that {path.parent} has 1.5 GB free, or set TUNNELBENCH_CACHE to another folder."


def unpack_packages(
    packages: Iterable[str], root: Path, log: Path, cure: str, while_waiting: Callable[[], None] | None = None
) -> None:
    mirror = os.environ.get("TUNNELBENCH_DEBIAN_MIRROR")
    command = [
        "mmdebstrap",
        "--variant=extract",
        "--mode=chrootless",
        # That check keeps root from running install scripts outside a chroot. This variant runs none.
        "--skip=check/chrootless",
        f"--architectures={recipe.ARCHITECTURE}",
        f"--keyring={host.DEBIAN_KEYRING}",
        '--aptopt=Acquire::Retries "3"',
        f"--include={','.join(packages)}",
        "--",
        recipe.SUITE,
        str(root),
        *([mirror] if mirror else []),
    ]
    cure = f"Check the network, or name a Debian mirror in TUNNELBENCH_DEBIAN_MIRROR. {cure}"
    run_step(command, log, cure, while_waiting)


def _download_watcher(root: Path, progress: Progress) -> Callable[[], None]:
    downloaded = 0.0

    def report() -> None:
        nonlocal downloaded
        if (root / "usr/share").exists():
            progress("Unpacking Debian's packages", 0.6)
            return
        with suppress(OSError):  # apt moves each file when it is complete
            size = sum(path.stat().st_size for path in (root / "var/cache/apt").rglob("*.deb"))
            downloaded = max(downloaded, min(size / _ROUGH_DOWNLOAD_BYTES, 1))
        progress("Downloading Debian's packages", 0.55 * downloaded)

    return report


def _merge_usr(root: Path) -> None:
    """Give /bin, /lib and the like the shape that they have on an installed Debian."""
    for name in ("bin", "sbin", "lib", "lib64"):
        folder = root / name
        if folder.is_symlink():
            continue
        shutil.copytree(folder, root / "usr" / name, symlinks=True, copy_function=os.link, dirs_exist_ok=True)
        shutil.rmtree(folder)
        folder.symlink_to(f"usr/{name}")


def _unpack_kernel(root: Path, image: Image) -> None:
    """QEMU can start the bare kernel, which spares an emulated CPU from decompressing it at each boot."""
    (packed,) = root.glob("boot/vmlinuz-*")
    content = packed.rename(image.directory / packed.name).read_bytes()
    image.kernel.write_bytes(lzma.LZMADecompressor().decompress(content[content.index(_XZ_MAGIC) :]))


def _trim_modules(root: Path, log: Path) -> list[Path]:
    """Delete the modules that the recipe does not ask for. Return the initrd's, in loading order."""
    (folder,) = (root / "usr/lib/modules").iterdir()
    depmod = ["depmod", "--basedir", str(root), folder.name]
    run_step(depmod, log, _free_space_cure(root.parent))
    index = (folder / "modules.dep").read_text()
    boot_modules = modules_in_loading_order(index, recipe.BOOT_MODULES)
    wanted = {*boot_modules, *modules_in_loading_order(index, recipe.MODULES)}
    for module in list(folder.rglob("*.ko")):
        if str(module.relative_to(folder)) not in wanted:
            module.unlink()
    run_step(depmod, log, _free_space_cure(root.parent))
    return [folder / module for module in boot_modules]


def modules_in_loading_order(modules_dep: str, prefixes: tuple[str, ...]) -> list[str]:
    """The modules under `prefixes`, each after all that it depends on."""
    entries = [line.replace(":", " ").split() for line in modules_dep.splitlines()]
    chosen = (entry for prefix in prefixes for entry in entries if entry[0].startswith(f"kernel/{prefix}"))
    return list(dict.fromkeys(module for entry in chosen for module in reversed(entry)))


def _make_initrd(root: Path, modules: list[Path], folder: Path, initrd: Path) -> None:
    sources = {name: root / source for name, source in recipe.BOOT_FILES.items()}
    sources |= {f"modules/{position:02}-{module.name}": module for position, module in enumerate(modules)}
    for name, source in sources.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, folder / name)
    initrd.write_bytes(cpio.pack(folder))


def _finish_tree(root: Path) -> None:
    for path in [path for pattern in recipe.UNWANTED for path in root.glob(pattern)]:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
    for name, target in recipe.LINKS.items():
        (root / name).symlink_to(target)

    store = root / recipe.PROGRAM_STORE
    store.mkdir(parents=True)
    for folder in (store, store.parent, root):
        folder.chmod(0o755)
    for name in ("usr/bin", "usr/sbin", "usr/lib/openvswitch-switch"):
        for path in (root / name).iterdir():
            if stat.S_ISREG(path.lstat().st_mode):
                (store / path.name).hardlink_to(path)


def _make_disk(root: Path, disk: Path, log: Path) -> None:
    cure = _free_space_cure(root.parent)
    options = ["-q", "-t", "ext4", "-b", "4096", "-m", "0", "-O", "^has_journal", "-E", "no_copy_xattrs"]
    run_step(["mke2fs", *options, "-d", str(root), str(disk), f"{recipe.DISK_MEGABYTES}M"], log, cure)

    # An ordinary user cannot give files to root, but can edit the inodes inside a file of their own.
    names = [".", *(path.relative_to(root) for path in root.rglob("*"))]
    edits = [f'set_inode_field "/{name}" {field} 0' for name in names for field in ("uid", "gid")]
    edits += [f'set_inode_field "/{name}" mode 0104755' for name in recipe.SETUID_PROGRAMS]
    script = root.with_name("owners.debugfs")
    script.write_text("\n".join(edits) + "\n")
    run_step(["debugfs", "-w", "-f", str(script), str(disk)], log, cure)
