import gzip
import hashlib
from dataclasses import replace

import asyncssh
import pytest

from backend.bench.devices.testbeds import OtherHostKeys, fingerprint
from workers.engine.flash.preparation import check_login_survives
from workers.engine.flash.records import CompatVersionRefused, FlashDisturbed, FlashRefused

pytestmark = pytest.mark.slow
MBR = {1: (512, 32768), 2: (33792, 212992)}
GPT = {1: (512, 32768), 2: (33280, 212992), 128: (34, 478)}
DATA = {3: (262144, 4_000_000)}


async def refused(router, image, words, kind=FlashRefused, **options):
    with pytest.raises(FlashRefused, match=words) as raised:
        await router.flash(image, **options)
    assert type(raised.value) is kind
    assert router.is_untouched()


async def test_an_image_for_other_hardware_is_refused(router):
    image = router.image()
    await refused(router, replace(image, board_names=["tplink,archer-c7-v2"]), "is for tplink,archer-c7-v2")
    await refused(router, router.image(board="tplink,archer-c7-v2"), "not supported by this image")
    generic = replace(router.image(board=None), board_names=[])
    await refused(router, replace(generic, target="x86/geode"), "for the target x86/geode")
    router.host.run("mkdir /sys/firmware/efi")
    await refused(router, replace(generic, file_name="openwrt-x86-64-ext4-combined.img.gz"), "through EFI")
    assert not router.departures


async def test_an_image_for_a_bios_is_known_under_any_name(router):
    router.host.run("mkdir /sys/firmware/efi")
    image, boot_sector = router.image(), bytes(510) + b"\x55\xaa"
    for content, words in {
        boot_sector + bytes(512): "through EFI",
        gzip.compress(boot_sector + bytes(512)) + b"metadata": "through EFI",
        gzip.compress(boot_sector + b"EFI PART"): "sysupgrade on .* refused",
    }.items():
        image.path.write_bytes(content)
        renamed = replace(image, sha256=hashlib.sha256(content).hexdigest(), file_name="patched.img")
        await refused(router, renamed, words)


async def test_a_flash_never_costs_a_partition(router):
    image = router.image(partitions=list(MBR.values()))
    await refused(router, image, "whole disk .* cannot be listed")
    router.set_partitions(GPT | DATA)
    await refused(router, image, r"whole disk .* would delete vda3 \(")
    router.set_partitions(MBR | {2: (33792, 4_000_000)})
    await refused(router, image, "would shrink vda2")
    router.set_partitions(MBR | DATA)
    await router.flash(image)
    assert router.revision == "r2-bbbb"


async def test_a_disk_with_only_openwrts_partitions_may_get_another_layout(router):
    router.set_partitions(GPT)
    await router.flash(router.image(partitions=list(MBR.values())))
    assert router.revision == "r2-bbbb"


async def test_a_target_that_writes_the_whole_disk_unannounced_keeps_its_partitions(router):
    router.host.run("sed -i s,x86/64,imx/cortexa53, /etc/openwrt_release /etc/os-release")
    router.set_partitions(MBR | DATA)
    await refused(router, router.image(), "would delete vda3")


async def test_a_check_that_ends_without_a_verdict_is_no_pass(router):
    router.wrap("sysupgrade", '[ "$1" != -T ] || echo "Invalid partition table on /tmp/image.bs" >&2')
    await refused(router, router.image(), "Invalid partition table")


async def test_an_image_that_names_the_board_may_be_of_a_renamed_target(router):
    facts = await router.flash(replace(router.image(target="amd64/generic"), target="amd64/generic"))
    assert facts.firmware.target == "amd64/generic"


async def test_another_compat_version_is_its_own_refusal(router):
    for number in ("1.1", "2.0"):
        await refused(router, router.image(compat_version=number), f"1.0->{number}", CompatVersionRefused)


async def test_a_damaged_image_is_refused_on_either_side_of_the_upload(router):
    image = router.image()
    await refused(router, replace(image, sha256="0" * 64), "kept image is damaged")
    await refused(router, replace(image, path=router.folder / "gone"), "cannot be read")
    router.wrap("sha256sum", 'case $1 in */image) echo >>"$1" ;; esac')
    await refused(router, image, "arrived damaged", FlashDisturbed)


async def test_a_router_without_room_is_refused(router):
    router.host.run("head -c 5000000 /dev/zero >/tmp/sysinfo/ballast")
    await refused(router, router.image(), "too little room in /tmp")
    router.set_available_ram(3 * 2**20)
    await refused(router, router.image(), "too little RAM")


async def test_only_an_installed_openwrt_on_its_own_kernel_is_flashed(router):
    image, whole = router.image(), router.access
    router.access = whole.model_copy(update={"namespace": "client"})
    await refused(router, image, "is a network namespace")
    router.access = router.hosts.testbed.server
    await refused(router, image, "Only OpenWrt")
    router.access = whole
    router.host.run("rm /usr/bin/sysupgrade")
    await refused(router, image, "lacks sysupgrade")
    router.host.run("umount /proc/sys/net/core")
    await refused(router, image, "is a container")
    router.host.run("sed -i s/ext4/initramfs/ /usr/bin/ubus")
    await refused(router, image, "runs from RAM")


async def test_a_configuration_too_large_to_keep_is_refused(router):
    router.host.run("head -c 4300000 /dev/urandom >/etc/config/large")
    await refused(router, router.image(), "4 MiB at most")


async def test_a_flash_that_would_lose_the_labs_key_is_refused(router):
    router.host.run(
        "rm /run/home/.ssh; mkdir /run/home/.ssh; mv /etc/dropbear/authorized_keys /run/home/.ssh"
    )
    await refused(router, router.image(), "would lock the lab out")


async def test_a_router_that_never_had_the_labs_key_is_told_to_get_it(router):
    router.host.run("""
        sed -i 's/^root:[^:]*:/root::/' /etc/shadow
        rm /etc/dropbear/authorized_keys
        sed -i 's/ -s -P/ -B -P/' /etc/lab/platform.sh
    """)
    router.reboot()
    await refused(router, router.image(), "no password .* Install the key first")


async def test_a_backup_that_would_lock_the_lab_out_is_not_restored(router):
    def backup_after(change):
        router.host.run(f"""
            rm -rf /run/old; mkdir -p /run/old/etc; cd /run/old
            cp -r /etc/config /etc/dropbear etc; {change}; tar -czf /run/host/old.tgz etc
        """)
        return (router.host.folder / "old.tgz").read_bytes()

    router.write("/etc/config/network", "config interface 'lan'\n\toption ipaddr '198.18.1.1'\n")
    other_key = asyncssh.generate_private_key("ssh-ed25519").export_public_key().decode().strip()
    for change, words in {
        f"echo {other_key} >etc/dropbear/authorized_keys": "the lab's key",
        "rm etc/dropbear/host_key; dropbearkey -t ed25519 -f etc/dropbear/host_key": "no pinned host key",
        "sed -i s/1.1/9.1/ etc/config/network": "the address 198.18.1.1 on lan",
    }.items():
        await refused(router, router.image(), f"^Restoring .*{words}", restore=backup_after(change))
    await refused(router, router.image(), "^Restoring .*not a whole", restore=backup_after(":")[:-40])


async def test_procd_can_refuse_after_the_upgrade_has_commenced(router):
    await refused(
        router, router.image("stand-in-1", behaviour="refused-by-procd"), "Firmware image is invalid"
    )
    assert len(router.departures) == 1


async def test_an_image_that_names_no_board_is_generic_only_on_a_generic_target(router):
    router.host.run("sed -i s,x86/64,sunxi/cortexa7, /etc/openwrt_release /etc/os-release")
    image = replace(router.image(board=None), board_names=[], target="sunxi/cortexa7")
    await refused(router, image, "names no board")


async def test_the_combined_image_of_armsr_boots_through_efi(router):
    router.host.run(
        "sed -i s,x86/64,armsr/armv8, /etc/openwrt_release /etc/os-release; mkdir /sys/firmware/efi"
    )
    name = "openwrt-23.05.4-armsr-armv8-generic-ext4-combined.img.gz"
    await router.flash(
        replace(router.image(board=None), board_names=[], target="armsr/armv8", file_name=name)
    )
    assert router.revision == "r2-bbbb"


async def test_a_login_that_needs_an_added_package_is_not_flashed_away(router):
    router.host.run(f"""
        printf '\\nPackage: openssh-server\\nVersion: 9.9\\n' >>/usr/lib/opkg/status
        mkdir -p /etc/ssh; echo '{router.access.host_key}' >/etc/ssh/ssh_host_ed25519_key.pub
        echo /etc/ssh/ssh_host_ed25519_key.pub >>/etc/sysupgrade.conf
        mv /etc/dropbear/host_key /run/moved; ln -s /run/moved /etc/dropbear/host_key
    """)
    await refused(router, router.image(), "logs in with OpenSSH")
    with pytest.raises(FlashRefused, match="logs in with sudo"):
        check_login_survives("router", router.access.model_copy(update={"user": "lab"}), b"", {"sudo"})
    router.host.run("mv /run/moved /etc/dropbear/host_key")
    await router.flash(router.image())
    assert router.revision == "r2-bbbb"


async def test_any_pinned_host_key_in_the_backup_is_a_way_back(router):
    confirmed = asyncssh.generate_private_key("ecdsa-sha2-nistp256").export_public_key().decode().strip()
    others = OtherHostKeys(learned_with=fingerprint(confirmed), keys=(router.access.host_key,))
    router.access = router.access.model_copy(update={"host_key": confirmed, "other_host_keys": others})

    router.host.run("mv /etc/dropbear/host_key /run/moved")
    await refused(router, router.image(), "no pinned host key")
    router.host.run("mv /run/moved /etc/dropbear/host_key")
    await router.flash(router.image())
    assert router.revision == "r2-bbbb"
