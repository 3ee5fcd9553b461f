import hashlib
import json
from collections import Counter

import pytest

from backend.bench.devices.identification import identify
from backend.bench.openwrt import profiles
from backend.bench.openwrt.answers import AmbiguousProfile, Refused
from backend.bench.openwrt.profiles import (
    ImageEntry,
    Profile,
    Router,
    TargetBuild,
    board_names,
    choose_image,
    choose_profile,
)
from tests.support.upstream import SAMPLES, needs_samples


def build_of(target, **profiles):
    described = {
        id: {"supported_devices": names, "titles": [{"vendor": "Acme", "model": id}]}
        for id, names in profiles.items()
    }
    heading = {"target": target, "version_number": "24.10.0", "version_code": "r1-aaaaaaa"}
    return TargetBuild.read(json.dumps(heading | {"profiles": described}).encode())


def images(*entries):
    return [
        ImageEntry(name=name, type=type, filesystem=fs, sha256=hashlib.sha256(name.encode()).hexdigest())
        for fs, type, name in entries
    ]


def sample(path):
    return TargetBuild.read((SAMPLES / "downloads" / path / "profiles.json").read_bytes())


ACME = build_of("ath79/generic", acme_one=["acme,one", "old"], acme_two=["acme,one", "acme,2", "old"])
X86 = images(
    *(
        (fs, type, f"{fs}-{type}.img.gz")
        for fs in ("ext4", "squashfs")
        for type in ("rootfs", "combined", "combined-efi")
    )
)


@pytest.mark.parametrize(
    ("board", "chosen", "profile"),
    [("acme,one", None, "acme_one"), ("acme,2", None, "acme_two"), ("old", "acme_two", "acme_two")],
)
def test_a_board_finds_its_profile(board, chosen, profile):
    assert choose_profile(ACME, Router(ACME.target, board, profile=chosen)) == profile


def test_an_ambiguous_board_is_put_to_the_operator():
    with pytest.raises(AmbiguousProfile) as raised:
        choose_profile(ACME, Router(ACME.target, "old"))
    assert raised.value.candidates == [("acme_one", "Acme acme_one"), ("acme_two", "Acme acme_two")]


def test_a_chosen_profile_that_is_gone_is_not_replaced_by_a_guess():
    with pytest.raises(Refused, match="has no profile acme_three"):
        choose_profile(ACME, Router(ACME.target, "acme,one", profile="acme_three"))


def test_generic_is_only_for_targets_that_boot_any_board():
    assert choose_profile(build_of("x86/64", generic=[]), Router("x86/64")) == "generic"
    with pytest.raises(Refused, match="no profile in bcm47xx/mips74k for the board acme,one"):
        choose_profile(build_of("bcm47xx/mips74k", generic=[]), Router("bcm47xx/mips74k", "acme,one"))
    with pytest.raises(AmbiguousProfile):
        choose_profile(build_of("x86/geode", generic=[], geos=[]), Router("x86/geode", "alix"))


@pytest.mark.parametrize(
    ("rootfs_type", "efi", "name"),
    [("ext4", True, "ext4-combined-efi.img.gz"), ("squashfs", False, "squashfs-combined.img.gz")],
)
def test_x86_keeps_its_filesystem_and_its_way_of_booting(rootfs_type, efi, name):
    assert choose_image(X86, "x86/64", Router("x86/64", None, rootfs_type, efi)).name == name


@pytest.mark.parametrize(
    ("root", "name"),
    [
        ("PARTUUID=1a2b3c4d-1111-2222-3333-444455556602", "ext4-combined-efi.img.gz"),
        ("PARTUUID=1a2b3c4d-02", "ext4-combined.img.gz"),
        ("/dev/sda2", "ext4-combined.img.gz"),
    ],
)
def test_x86_keeps_its_partition_table_when_it_boots_through_a_bios(root, name):
    facts = identify(f"\n@@tunnelbench root\nroot={root}\n")
    assert choose_image(X86, "x86/64", Router("x86/64", None, "ext4", efi=False, gpt=facts.gpt)).name == name


@pytest.mark.parametrize(("rootfs_type", "name"), [("erofs", "erofs.bin"), ("jffs2", "jffs2-64k.bin")])
def test_a_rarer_filesystem_is_kept_too(rootfs_type, name):
    offered = images(*((fs, "sysupgrade", f"{fs}.bin") for fs in ("squashfs", "erofs", "jffs2-64k", "targz")))
    assert choose_image(offered, "a/b", Router("a/b", None, rootfs_type)).name == name


def test_a_plain_disk_image_is_an_upgrade_only_where_sysupgrade_takes_it():
    offered, router = images(("squashfs", "img", "squashfs-img.gz")), Router("imx/any", None, "squashfs")
    assert choose_image(offered, "imx/cortexa53", router) == offered[0]
    with pytest.raises(Refused, match="no image that sysupgrade is known to take"):
        choose_image(offered, "imx/cortexa9", router)


@pytest.mark.parametrize(
    ("offered", "router", "message"),
    [
        (X86, Router("x86/64", None, "ext4", None), "whether the router boots through EFI"),
        (X86, Router("x86/64", None, None, True), "does not say which filesystem"),
        (X86, Router("x86/64", None, "initramfs", True), "runs from initramfs"),
        (X86[:2], Router("x86/64", None, "ext4", True), "no image"),
        (images(("squashfs", "factory", "a.bin")), Router("a/b"), "no image"),
        (images(("squashfs", "sysupgrade", "initramfs-sysupgrade.bin")), Router("a/b"), "no image"),
        (images(("squashfs", "tftp-recovery", "a.bin")), Router("a/b"), "no image"),
        (images(("squashfs", "sysupgrade", "../a.bin")), Router("a/b"), "not a plain file name"),
        (
            images(("squashfs", "nand-sysupgrade", "a.bin"), ("squashfs", "emmc-sysupgrade", "b.bin")),
            Router("a/b"),
            "Several images could be meant: a.bin, b.bin",
        ),
    ],
)
def test_no_image_is_guessed(offered, router, message):
    with pytest.raises(Refused, match=message):
        choose_image(offered, router.target, router)


def test_renames_count_both_ways():
    assert profiles.target_names("ar71xx/generic") == ["ar71xx/generic", "ath79/generic"]
    assert profiles.target_names("qualcommax/ipq807x") == ["qualcommax/ipq807x", "ipq807x/generic"]
    assert profiles.target_names("kirkwood/") == ["kirkwood/generic"]


@pytest.mark.parametrize("target", ["", "../x", "x86/..", "x86/64/../..", "x86/64?a", "x86/64\n"])
def test_a_routers_target_cannot_name_another_folder(target):
    with pytest.raises(Refused, match="The router's target"):
        profiles.target_names(target)


@needs_samples
def test_the_overview_finds_a_board_but_never_a_generic_image():
    overview = profiles.Overview.read((SAMPLES / "downloads/releases/23.05.4/.overview.json").read_bytes())
    assert profiles.moved_to(overview, Router("ipq60xx/generic", "xiaomi,ax3600")) == "ipq807x/generic"
    assert profiles.moved_to(overview, Router("x86/64", profile="geos")) is None
    assert profiles.moved_to(overview, Router("malta/be", profile="generic")) is None


@needs_samples
@pytest.mark.parametrize(
    ("path", "board", "rootfs_type", "ending"),
    [
        (
            "releases/23.05.4/targets/bcm27xx/bcm2711",
            "raspberrypi,4-model-b",
            "ext4",
            "rpi-4-ext4-sysupgrade.img.gz",
        ),
        (
            "releases/23.05.4/targets/ath79/generic",
            "engenius,esr1750",
            "squashfs",
            "esr1750-squashfs-sysupgrade.bin",
        ),
        ("releases/23.05.4/targets/armsr/armv8", "linux,dummy-virt", "ext4", "generic-ext4-combined.img.gz"),
        ("releases/23.05.4/targets/mvebu/cortexa9", "cznic,turris-omnia", "squashfs", "sysupgrade.img.gz"),
        (
            "releases/19.07-SNAPSHOT/targets/mvebu/cortexa9",
            "linksys,mamba",
            None,
            "ac-squashfs-sysupgrade.bin",
        ),
        ("snapshots/targets/x86/64", "qemu-standard-pc", "ext4", "generic-ext4-combined-efi.img.gz"),
    ],
)
def test_real_boards_get_their_images(path, board, rootfs_type, ending):
    build = sample(path)
    router = Router(build.target, board, rootfs_type, efi=True)
    profile = build.profiles[choose_profile(build, router)]
    assert choose_image(profile.images, build.target, router).name.endswith(ending)


@needs_samples
def test_every_sample_profile_and_board_has_a_safe_outcome():
    outcomes, without_image = Counter(), set()
    for path in (SAMPLES / "downloads").rglob("profiles.json"):
        build = TargetBuild.read(path.read_bytes())
        outcomes["files"] += 1
        for id, profile in build.profiles.items():
            outcomes["profiles"] += 1
            assert choose_profile(build, Router(build.target, profile=id)) == id
            chosen = list(images_for_each_router(profile, build.target))
            for router, image in chosen:
                assert image.sha256 in {each.sha256 for each in profile.images if each.name == image.name}
                assert not any(word in image.name for word in ("factory", "initramfs", "rootfs", "kernel"))
                assert image.filesystem == router.rootfs_type
                assert ("-efi" in image.name) == (router.efi and build.target.startswith("x86/"))
            without_image |= set() if chosen else {(build.version_number, id)}
        for board in {name for each in build.profiles.values() for name in each.supported_devices}:
            outcomes[outcome_for_board(build, board)] += 1
    assert outcomes == {"files": 15, "profiles": 751, "boards with a profile": 955, "ambiguous boards": 28}
    assert without_image == {
        ("19.07-SNAPSHOT", "cznic_turris-omnia"),
        *((version, "marvell_a388-rd") for version in ("19.07-SNAPSHOT", "23.05.4")),
        *(("23.05.4", f"tplink_{model}") for model in ("re350-v1", "re355-v1", "re450-v1", "re450-v2")),
    }


def images_for_each_router(profile, target):
    for rootfs_type in ("squashfs", "ext4", "ubifs"):
        for efi in (True, False):
            router = Router(target, None, rootfs_type, efi)
            try:
                yield router, choose_image(profile.images, target, router)
            except Refused:
                continue


def outcome_for_board(build, board):
    router = Router(build.target, board)
    claims = sorted(id for id, each in build.profiles.items() if board in each.supported_devices)
    if len(claims) > 1 and router.profile_id not in claims:
        with pytest.raises(AmbiguousProfile) as raised:
            choose_profile(build, router)
        assert [each.id for each in raised.value.candidates] == claims
        return "ambiguous boards"
    id = choose_profile(build, router)
    assert id in claims
    assert board in board_names(id, build.profiles[id], router)
    return "boards with a profile"


def test_a_profile_that_lists_no_board_is_for_every_board_only_on_a_generic_target():
    assert board_names("acme_one", Profile(), Router("sunxi/cortexa7", "acme,one")) == ("acme,one",)
    assert board_names("generic", Profile(), Router("x86/64", "acme-pc")) == ()
