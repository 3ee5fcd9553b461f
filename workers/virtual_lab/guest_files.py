"""Turns fixtures/lab into a guest's initrd. Done at each start, so an edit there needs no new image."""

import io
import shutil
import tarfile
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

import asyncssh
from asyncssh.packet import String

from backend.common.installation import paths
from workers.engine import shell
from workers.virtual_lab import cpio, recipe
from workers.virtual_lab.build import Image
from workers.virtual_lab.wiring import Firewall, Role

_FIXTURES = paths.FIXTURES / "lab"
_APPLET_FOLDER = "opt/applets"

# By path, a file's content or a link's target.
Entries = Mapping[str, bytes | PurePosixPath]


def make_initrd(image: Image, archive: bytes) -> bytes:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "files.tar").write_bytes(archive)
        shutil.copyfile(_FIXTURES / "init", folder / "init")
        (folder / "init").chmod(0o755)
        return image.initrd.read_bytes() + cpio.pack(folder)


def make_first_boot_disk(own_files: Entries) -> bytes:
    return pack({**own_files, "first-boot": (_FIXTURES / "first-boot").read_bytes()})


def stand_in_files(role: Role, firewall: Firewall) -> Entries:
    """What a guest unpacks over the shared disk."""
    layers = ["common", "router", f"router-{firewall}"] if role == "router" else ["common", "server"]
    entries: dict[str, bytes | PurePosixPath] = {}
    for layer in layers:
        entries |= _links(layer)
        entries |= _files(layer)
    return entries


def own_files(
    settings: Mapping[str, object], host_key: asyncssh.SSHKey, authorized_keys: Sequence[str]
) -> Entries:
    """What differs from one lab to the next."""
    return {
        "etc/lab/settings": shell.assign(**settings).encode(),
        "etc/dropbear/authorized_keys": "".join(f"{key}\n" for key in authorized_keys).encode(),
        "etc/dropbear/host_key": _for_dropbear(host_key),
    }


def _for_dropbear(ed25519_key: asyncssh.SSHKey) -> bytes:
    """Stock OpenWrt has no dropbearconvert. The file holds the key's type, and then both of its halves."""
    seed, public = ed25519_key.export_private_key("pkcs8-der")[-32:], ed25519_key.public_data[-32:]
    return String(ed25519_key.algorithm) + String(seed + public)


def _files(layer: str) -> dict[str, bytes]:
    folder = _FIXTURES / layer
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def _links(layer: str) -> dict[str, PurePosixPath]:
    store = PurePosixPath("/", recipe.PROGRAM_STORE)
    links = {}
    for path, program in _listed_programs(layer):
        links[str(path)] = store / program
        if program == "busybox":
            # BusyBox goes by the name it is called by. A wrapper that takes an applet's place calls this.
            links[f"{_APPLET_FOLDER}/{path.name}"] = store / program
    return links


def _listed_programs(layer: str) -> Iterator[tuple[PurePosixPath, str]]:
    """Read LAYER.programs, whose format router.programs explains."""
    listing = _FIXTURES / f"{layer}.programs"
    for line in listing.read_text().splitlines() if listing.exists() else []:
        if words := line.partition("#")[0].split():
            folder, program, *names = words
            for name in names:
                yield PurePosixPath(folder, name), name if program == "=" else program


def pack(entries: Entries) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for name, content in sorted(entries.items()):
            member = tarfile.TarInfo(name)
            if isinstance(content, PurePosixPath):
                member.type, member.linkname = tarfile.SYMTYPE, str(content)
                archive.addfile(member)
            else:
                # Modes in a checkout or a wheel depend on who made it, so the content decides.
                member.mode = 0o755 if content.startswith(b"#!") else 0o644
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()
