"""What sysupgrade and the package managers print, what a backup would bring back, and what a disk would lose."""

import base64
import gzip
import io
import re
import shlex
import tarfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

from backend.bench.devices.sections import Sections
from backend.bench.errors import UserError
from backend.bench.units import format_bytes

MAX_BACKUP_BYTES = 4 * 2**20
MAX_UNPACKED_BYTES = 32 * 2**20
MAX_UCI_BYTES = 256 * 2**10
# The words of fwtool.sh for another major and another minor number. 19.07 knows no such number, so an
# image that has one puts the third wording in the place of its boards.
_COMPAT_REFUSAL = re.compile(
    "incompatible (?:for sysupgrade based on the image version|to the new image)|Image version mismatch"
)
_OPKG_LINE = r"^([\w.+-]{1,200}) - ([!-~]{1,200})(?: |$)"
_APK_LINE = r"^([\w.+-]{1,200}?)-(\d[\w.~+]{0,190}(?:-r\d{1,6})?) \S+ \{"

Files = Mapping[str, bytes]
_UciSection = tuple[str, str, dict[str, list[str]]]
SECTOR_BYTES = 512
# The most that an Attended Sysupgrade server builds. No official image comes near it.
LARGEST_OWN_BYTES = 1024 * 2**20
# In a GPT image it fills the gap before the first partition, and holds GRUB.
_BIOS_BOOT_PARTITION = 128
# Every target that compares partition tables prints this, from 19.07 on, and then passes the image.
_LAYOUT_CHANGED = "Full image will be written"
# These compare nothing while they check, and so give no warning.
_UNANNOUNCED = ("imx/cortexa53", "unielec,u7623-02-emmc-512m")


def is_compat_refusal(printed: str) -> bool:
    return bool(_COMPAT_REFUSAL.search(printed))


def read_packages(printed: str) -> dict[str, str] | None:
    """From `opkg list-installed` or `apk list --installed`."""
    flags = re.MULTILINE | re.ASCII
    return dict(re.findall(_OPKG_LINE, printed, flags) or re.findall(_APK_LINE, printed, flags)) or None


def packages_not_in(installed: Mapping[str, str], wanted: Mapping[str, str]) -> list[str]:
    """An image's manifest leaves out the ABI number that ends the name of an installed library.

    It may hold letters, as in libwolfssl5.5.4.ee39414e.
    """

    def is_there(name: str, version: str) -> bool:
        with_abi = re.compile(re.escape(name) + r"(-?\d[\da-f.]*)?")
        return any(version == found and with_abi.fullmatch(each) for each, found in installed.items())

    return [name for name, version in wanted.items() if not is_there(name, version)]


def read_backup(backup: bytes) -> Files:
    try:
        with gzip.open(io.BytesIO(backup)) as stream:
            unpacked = stream.read(MAX_UNPACKED_BYTES + 1)
        if len(unpacked) > MAX_UNPACKED_BYTES:
            raise UserError(f"it unpacks to more than {MAX_UNPACKED_BYTES // 2**20} MiB")
        # OpenWrt's own tar.sh pads a member that fills its last block with a whole block of zeros.
        with tarfile.open(fileobj=io.BytesIO(unpacked), mode="r:", ignore_zeros=True) as archive:
            files, end = {}, 0
            for each in archive:
                # False sizes would have the same bytes read again and again.
                if each.size < 0 or each.offset_data < end:
                    raise tarfile.ReadError
                end = each.offset_data + (each.size if each.isfile() else 0)
                if each.isfile():
                    files[each.name[:1000].removeprefix("./").lstrip("/")] = unpacked[each.offset_data : end]
    except (OSError, EOFError, ValueError, OverflowError, RecursionError, zlib.error, tarfile.TarError):
        raise UserError("it is not a whole .tar.gz file") from None
    for name in ("dropbear", "network", "firewall"):
        if len(files.get(f"etc/config/{name}", b"")) > MAX_UCI_BYTES:
            raise UserError(f"its /etc/config/{name} is larger than {MAX_UCI_BYTES // 2**10} KiB")
    return files


def find_lockout(files: Files, current: Files, *, login_key: str, host_keys: Collection[str]) -> str | None:
    """Why the lab could not get in after a boot with `files`, as it does now with `current`."""
    key_lists = [data for name, data in files.items() if name.endswith("/authorized_keys")]
    if not any(lists_key(each, login_key) for each in key_lists):
        return "it does not hold the lab's key in /etc/dropbear/authorized_keys"
    if not (is_dropbears(host_keys, files) or _holds_host_key(files, "etc/ssh", host_keys)):
        return "it holds no pinned host key"
    lost = sorted(set(_ways_in(current)) - set(_ways_in(files)))
    return f"it lacks {lost[0][:200]}" if lost else None


def lists_key(authorized_keys: bytes, key: str) -> bool:
    return bool(re.search(rb"^[^#\n]*" + re.escape(key.split()[1].encode()), authorized_keys, re.MULTILINE))


def is_dropbears(host_keys: Collection[str], files: Files) -> bool:
    return _holds_host_key(files, "etc/dropbear", host_keys)


def _holds_host_key(files: Files, folder: str, host_keys: Collection[str]) -> bool:
    """One is enough to log in, and a build that lacks a type need not have its file.

    Dropbear's key files hold the public half as it is. OpenSSH keeps it as text beside them.
    """
    texts = [each.split()[1].encode() for each in host_keys]
    held = [data for name, data in files.items() if re.match(rf"{folder}/.*host.*key", name)]
    return any(text in data or base64.b64decode(text)[-32:] in data for text in texts for data in held)


def _ways_in(files: Files) -> Iterator[str]:
    """Behind a jump host or a forwarded port, nobody can tell which of them the lab comes through."""
    ports = set()
    for _, _, options in _read_uci(files, "dropbear"):
        if options.get("enable") != ["0"]:
            port = options.get("Port", ["22"])[0]
            ports.add(port)
            interface, *_ = options.get("DirectInterface") or options.get("Interface") or [""]
            yield f"SSH on port {port} of {interface or 'every interface'}"
    for kind, name, options in _read_uci(files, "network"):
        if kind == "interface" and options.get("disabled") != ["1"] and options.get("auto") != ["0"]:
            for address in options.get("ipaddr", []):
                yield f"the address {address.partition('/')[0]} on {name}"
            if options.get("proto") == ["dhcp"]:
                yield f"DHCP on {name}"
            for gateway in options.get("gateway", []):
                yield f"the gateway {gateway} on {name}"
    for kind, _, options in _read_uci(files, "firewall"):
        if kind == "zone" and options.get("input") == ["ACCEPT"]:
            yield f"the open firewall zone {' '.join(options.get('name', []))}"
        is_opening = (
            kind == "rule" and options.get("target") == ["ACCEPT"] and options.get("enabled") != ["0"]
        )
        if is_opening and ports & set(" ".join(options.get("dest_port", [])).split()):
            yield f"the firewall rule for SSH from {' '.join(options.get('src', []))}"


def _read_uci(files: Files, name: str) -> list[_UciSection]:
    sections: list[_UciSection] = []
    for line in files.get(f"etc/config/{name}", b"").decode(errors="replace").splitlines():
        # A value that spans lines is none of those looked for.
        with suppress(ValueError):
            match shlex.split(line[:1000], comments=True):
                case ["config", kind, *title]:
                    sections.append((kind, "".join(title), {}))
                case ["option" | "list", option, value] if sections:
                    sections[-1][2].setdefault(option, []).append(value)
    return sections


def is_written_whole(tested: str, target: str | None, board_name: str | None) -> bool:
    """sysupgrade does that without asking. `tested` is what `sysupgrade -T` printed."""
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
