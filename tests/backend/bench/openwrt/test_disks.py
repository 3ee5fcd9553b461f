import pytest

from backend.bench.devices.sections import Sections
from backend.bench.openwrt.disks import find_loss
from backend.bench.openwrt.sysupgrade import is_compat_refusal

STOCK = "sda1 1 32768\nsda2 2 212992\n"


def loss(partitions, root):
    printed = f"\n@@tunnelbench cmdline\nroot={root} rootwait\n@@tunnelbench partitions\n{partitions}"
    return find_loss(Sections.parse(printed))


@pytest.mark.parametrize(
    "root", ["/dev/sda2", "b302", "PARTUUID=1a2b3c4d-02", "PARTUUID=1a2b3c4d-1111-2222-3333-444455556602"]
)
def test_openwrts_own_partitions_are_no_loss(root):
    assert loss(STOCK + "sda128 128 478\n", root) is None


@pytest.mark.parametrize(
    ("partitions", "root", "words"),
    [
        (STOCK + "sda3 3 2048\n", "/dev/sda2", "delete sda3"),
        (STOCK + "sda128 128 400000\n", "/dev/sda2", "delete sda128"),
        (STOCK, "/dev/sda1", "delete sda2"),
        ("sda1 1 32768\nsda2 2 2097153\n", "/dev/sda2", "shrink sda2"),
        ("", "/dev/sda2", "cannot be listed"),
        (STOCK + "sda3 3 \n", "/dev/sda2", "cannot be listed"),
    ],
)
def test_any_other_partition_is_a_loss(partitions, root, words):
    assert words in loss(partitions, root)


def test_a_release_without_compat_versions_refuses_one_in_its_list_of_boards():
    assert is_compat_refusal("Supported devices: a,b - Image version mismatch: image 1.1, device 1.0.")
