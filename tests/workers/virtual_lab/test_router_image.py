"""What is taken as a router image, and the copy that the guest gets."""

import gzip
import io
import random
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from backend.bench.errors import UserError
from workers.cli.site import up
from workers.cli.standalone import measure
from workers.virtual_lab import router_image
from workers.virtual_lab.router_image import Typist

BOOT_CODE, TABLE = b"\xeb\x63".ljust(446, b"\0"), b"\x80".ljust(64, b"\0") + b"\x55\xaa"
DISK = BOOT_CODE + TABLE + bytes(5 * 2**20) + random.Random(1).randbytes(2**20) + bytes(2**21)
PACKED = gzip.compress(DISK, 1)
BOOTING = "Press the [f] key and hit [enter] to enter failsafe mode\n"
INVITATION = "Please press Enter to activate this console.\n"


def copy(folder, content):
    (folder / "image").write_bytes(content)
    router_image.copy_to(folder / "image", folder / "disk")
    return folder / "disk"


@pytest.mark.parametrize(
    "content", [DISK, PACKED, PACKED + b"a signature FWx0"], ids=["raw", "gzip", "signed as OpenWrt's are"]
)
def test_the_copy_is_the_disk_with_room_to_grow_that_takes_no_space(tmp_path, content):
    disk = copy(tmp_path, content)

    with disk.open("rb") as file:
        assert file.read(len(DISK) + 10) == DISK + bytes(10)
    assert disk.stat().st_size == router_image.DISK_BYTES
    assert disk.stat().st_blocks * 512 < len(DISK) / 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no partition table"),
        (b"<html>404 Not Found</html>", "no partition table"),
        (gzip.compress(b"hsqs" + bytes(4096)), "no partition table"),
        (bytes(446) + TABLE, "no boot loader"),
        (b"QFI\xfb" + DISK, "qcow2"),
        (PACKED[:-1000], "cut short"),
        (PACKED[:-8] + bytes(8), "damaged"),
    ],
    ids=["empty", "a page", "a root file system", "for ARM", "qcow2", "cut short", "wrong checksum"],
)
def test_what_cannot_boot_is_refused_with_the_cause(tmp_path, content, cause):
    with pytest.raises(UserError, match=cause):
        copy(tmp_path, content)


def test_an_image_is_unpacked_no_further_than_the_disk_goes(tmp_path, monkeypatch):
    monkeypatch.setattr(router_image, "DISK_BYTES", 2**21)
    with pytest.raises(UserError, match="does not fit"):
        copy(tmp_path, PACKED)


@pytest.mark.parametrize(("command", "arguments"), [(up, []), (measure, ["first", "--virtual"])])
def test_a_missing_image_is_named_before_anything_starts(tmp_path, command, arguments):
    ended = CliRunner().invoke(command, [*arguments, "--router-image", str(tmp_path / "absent.img")])
    assert f"Cannot read the router image {tmp_path}/absent.img" in str(ended.exception)


@pytest.mark.parametrize(("command", "arguments"), [(up, ["--no-lab"]), (measure, ["first", "--testbed=a"])])
def test_an_image_needs_the_virtual_lab(command, arguments):
    ended = CliRunner().invoke(command, [*arguments, "--router-image=a.img"])
    assert (ended.exit_code, "is for the virtual lab" in ended.output) == (2, True)


def typed_after(*outputs):
    """The lines that were typed by the time of each output."""
    keyboard, console, counts = io.BytesIO(), "", []
    typist = Typist(SimpleNamespace(stdin=keyboard))
    for output in outputs:
        console += output
        typist.answer(console)
        counts.append(keyboard.getvalue().count(b"\n"))
    return counts


@pytest.mark.parametrize("prompt", ["root@OpenWrt:~# ", "root@(none):/# "])
@pytest.mark.parametrize("invitation", [INVITATION, INVITATION.replace("ress", "re[ 8.1] urngd started\nss")])
def test_nothing_is_typed_before_it_is_asked_for_or_twice(invitation, prompt):
    assert typed_after(BOOTING, invitation, "[ 9.0] port # 1\n", prompt, prompt) == [0, 1, 1, 2, 2]


def test_a_console_that_wants_a_login_is_named_at_once():
    with pytest.raises(UserError, match="ttylogin"):
        typed_after(BOOTING, INVITATION, "OpenWrt login: ")
