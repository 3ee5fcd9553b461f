import gzip
import io
import tarfile

import asyncssh
import pytest

from backend.bench.devices.identification import identify
from backend.bench.devices.sections import Sections
from backend.bench.errors import UserError
from backend.bench.openwrt.sysupgrade import (
    find_lockout,
    find_loss,
    is_compat_refusal,
    packages_not_in,
    read_backup,
    read_packages,
)

LOGIN_KEY, HOST_KEY = (
    asyncssh.generate_private_key("ssh-ed25519").export_public_key().decode() for _ in range(2)
)
CURRENT = {
    "etc/dropbear/authorized_keys": LOGIN_KEY.encode(),
    "etc/ssh/ssh_host_ed25519_key.pub": HOST_KEY.encode(),
    "etc/config/dropbear": b"config dropbear\n\toption Port '2222'\n",
    "etc/config/network": b"config interface 'lan'\n\toption ipaddr '198.18.1.1'\n\toption gateway 198.18.1.254\n"
    b"config interface wan # upstream\n\toption proto dhcp\n",
    "etc/config/firewall": b"config rule\n\toption src wan\n\toption dest_port '80 2222'\n\toption target ACCEPT\n"
    b"config zone\n\toption name lan\n\toption input ACCEPT\n",
}
STOCK = "sda1 1 32768\nsda2 2 212992\n"


def lockout_after(name, old, new):
    files = CURRENT | {name: CURRENT[name].replace(old, new)}
    return find_lockout(files, CURRENT, login_key=LOGIN_KEY, host_keys=[HOST_KEY])


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("etc/dropbear/authorized_keys", b"ssh-", b"# ssh-", "the lab's key"),
        ("etc/ssh/ssh_host_ed25519_key.pub", b"AAAAC", b"BBBBC", "host key"),
        ("etc/config/dropbear", b"2222", b"22", "SSH on port 2222"),
        ("etc/config/dropbear", b"\toption", b"option DirectInterface lan\noption", "of every interface"),
        ("etc/config/dropbear", b"\toption", b"option enable 0\noption", "SSH on port 2222"),
        ("etc/config/network", b"1.254", b"1.253", "gateway 198.18.1.254 on lan"),
        ("etc/config/network", b"proto dhcp", b"proto dhcp\noption disabled 1", "DHCP on wan"),
        ("etc/config/network", b"1.1", b"1.11", "198.18.1.1 on lan"),
        ("etc/config/network", b"dhcp", b"pppoe", "DHCP on wan"),
        ("etc/config/firewall", b"src wan", b"src wan\noption enabled 0", "SSH from wan"),
        ("etc/config/firewall", b"input ACCEPT", b"input REJECT", "zone lan"),
    ],
)
def test_a_backup_that_closes_a_way_in_is_a_lockout(name, old, new, words):
    assert words in lockout_after(name, old, new)


def test_an_address_written_in_the_newer_way_is_no_lockout():
    assert (
        lockout_after("etc/config/network", b"option ipaddr '198.18.1.1", b"list ipaddr '198.18.1.1/24")
        is None
    )


def test_a_backup_is_read_without_its_leading_slashes():
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        member = tarfile.TarInfo("/etc/motto")
        member.size = 2
        archive.addfile(member, io.BytesIO(b"hi"))
    assert read_backup(packed.getvalue()) == {"etc/motto": b"hi"}


def test_a_block_of_zeros_does_not_end_a_backup():
    def member(name):
        header = tarfile.TarInfo(name)
        header.size = 512
        return header.tobuf() + b"x" * 512

    backup = gzip.compress(member("etc/first") + bytes(512) + member("etc/second") + bytes(1024))
    assert list(read_backup(backup)) == ["etc/first", "etc/second"]


@pytest.mark.parametrize("content", [b"", b"text", gzip.compress(b"text")])
def test_what_is_no_backup_is_refused(content):
    with pytest.raises(UserError, match="not a whole"):
        read_backup(content)


def test_both_package_managers_lists_are_read():
    assert read_packages("kmod-8021q - 6.6.73-r1\nlibstdcpp6 - 13.3.0-r4\n") == {
        "kmod-8021q": "6.6.73-r1",
        "libstdcpp6": "13.3.0-r4",
    }
    apk = "WARNING: no cache\nkmod-8021q-6.12.5-r1 x86_64 {a} (GPL) [installed]\nbase-files-1654~f5da x86_64 {b}"
    assert read_packages(apk) == {"kmod-8021q": "6.12.5-r1", "base-files": "1654~f5da"}
    assert read_packages("sh: opkg: not found") is None


def test_a_librarys_abi_number_is_no_difference():
    installed = {
        "libubox20240329": "1",
        "iperf3-ssl": "3.17",
        "ip-full": "6.1",
        "libwolfssl5.5.4.ee39414e": "5",
    }
    wanted = {"libubox": "1", "iperf3": "3.17", "ip-full": "6.2", "libwolfssl": "5"}
    assert packages_not_in(installed, wanted) == ["iperf3", "ip-full"]


@pytest.mark.parametrize(
    ("mounts", "rootfs_type"),
    [
        ("/ rootfs\n/rom squashfs\n/ overlay", "squashfs"),
        ("/ rootfs\n/ ext4", "ext4"),
        ("/ tmpfs", "initramfs"),
        ("", None),
    ],
)
def test_the_mounts_tell_the_root_filesystem_where_ubus_does_not(mounts, rootfs_type):
    assert identify(f"@@tunnelbench root_mounts\n{mounts}").rootfs_type == rootfs_type


def test_an_unset_compat_version_is_one_and_an_unread_one_is_unknown():
    openwrt = "@@tunnelbench openwrt_release\nDISTRIB_ID='OpenWrt'\n@@tunnelbench uci\n"
    read = [identify(openwrt + uci).compat_version for uci in ("compat_version=", "compat_version=1.1", "")]
    assert read == ["1.0", "1.1", None]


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
