import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backend.bench.devices.identification import identify
from backend.bench.needs import IPERF3, explain_missing
from backend.bench.tunnels import tunnels
from backend.common.installation.paths import ROOT

SAMPLES = Path(os.environ.get("TUNNELBENCH_SAMPLES", ROOT.parent / "shared")) / "openwrt/samples"
SECTION_OF_FOLDER = {
    "ubus-system-board": "board",
    "openwrt_release": "openwrt_release",
    "os-release": "os_release",
    "board.json": "board_json",
    "cpuinfo": "cpuinfo",
}
# Model-labelled. A board's: vendor, name, revision, SoC, then the firmware as below.
BOARDS = {
    "19.07.8-rpi3": ("Raspberry Pi", "3 Model B", "Rev 1.2", None, "19.07.8", "brcm2708/bcm2710"),
    "21.02.0-rc1-rpi4": ("Raspberry Pi", "4 Model B", "Rev 1.4", None, "21.02.0-rc1", "bcm27xx/bcm2711"),
    "23.05.3-custom-nanopi-r4s": ("FriendlyElec", "NanoPi R4S", None, None, "23.05.3", "rockchip/armv8"),
    "23.05.5-x86-64-qemu": (
        *("QEMU", "Standard PC (i440FX + PIIX, 1996)", None, "QEMU Virtual CPU version 2.5+"),
        *("23.05.5", "x86/64"),
    ),
    "24.10-SNAPSHOT-selfbuilt-mt76x8": (
        "Tozed",
        "P11IDU",
        None,
        "MediaTek MT7628AN",
        "24.10-SNAPSHOT",
        "ramips/mt76x8",
    ),
    "25.12.5-xiaomi-ax3600": ("Xiaomi", "AX3600", None, None, "25.12.5", "qualcommax/ipq807x"),
    "SNAPSHOT-2018-ar71xx-gl-ar750": (
        "GL.iNet",
        "GL-AR750",
        None,
        "Qualcomm Atheros QCA9533",
        "SNAPSHOT",
        "ar71xx/generic",
    ),
    "SNAPSHOT-2025-openwrt-one": ("OpenWrt", "One", None, None, "SNAPSHOT", "mediatek/filogic"),
}
RELEASES = {
    "14.07-vendor-ramips": ("OpenWrt", "14.07", "std-200218", "ramips/generic"),
    "15.05-prerelease-mvebu": ("OpenWrt", "SNAPSHOT", "r45885", "mvebu/generic"),
    "17.01.0-ar71xx": ("LEDE", "17.01.0", "r3205-59508e3", "ar71xx/generic"),
    "18.06.0-sunxi": ("OpenWrt", "18.06.0", "r7188-b0b5c64c22", "sunxi/cortexa7"),
    "23.05-SNAPSHOT-x86-64": ("OpenWrt", "23.05-SNAPSHOT", "r23633-c7b6cfac40", "x86/64"),
    "SNAPSHOT-2019-x86-64": ("OpenWrt", "SNAPSHOT", "r9544-457de5a", "x86/64"),
}
PROCESSORS = {
    "arm64-qualcommax-first-core": (None, "Cortex-A53", "aarch64", 1),
    "armv7-armada-xp": ("Marvell Armada 370/XP", "ARMv7 Processor rev 2 (v7l)", "armv7l", 2),
    "mips-qca956x": ("Qualcomm Atheros QCA956X", "MIPS 74Kc V5.0", "mips", 1),
    "x86-64-not-openwrt": (*["Intel(R) Core(TM) i5-7360U CPU @ 2.30GHz"] * 2, "x86_64", 1),
}


def probed(**sections):
    return identify("".join(f"\n@@tunnelbench {name}\n{text}" for name, text in sections.items()))


def samples(*folders):
    if not SAMPLES.is_dir():
        pytest.skip("no folder of outside samples")
    for folder in folders:
        for path in (SAMPLES / folder).iterdir():
            name = path.name.removesuffix(".json").removesuffix(".txt")
            yield name, probed(**{SECTION_OF_FOLDER[folder]: path.read_text()})


def test_outside_board_samples():
    for name, facts in samples("ubus-system-board"):
        model, firmware = facts.model, facts.firmware
        assert (
            model.vendor,
            model.name,
            model.revision,
            model.soc,
            firmware.version,
            firmware.target,
        ) == BOARDS[name]
        assert (facts.openwrt, facts.virtual) == (True, "qemu" in name)
        assert model.board_name
        assert firmware.kernel


def test_outside_release_samples():
    for name, facts in samples("openwrt_release", "os-release"):
        firmware = facts.firmware
        assert (firmware.distribution, firmware.version, firmware.revision, firmware.target) == RELEASES[name]


def test_outside_processor_samples():
    for name, facts in samples("cpuinfo"):
        model = facts.model
        assert (model.soc, model.cpu, model.architecture, model.cores) == PROCESSORS[name]
        assert model.clock_mhz is None


def test_outside_board_json_sample():
    ((_, facts),) = samples("board.json")

    assert (facts.model.vendor, facts.model.name, facts.virtual) == ("innotek GmbH", "VirtualBox", True)


def test_an_old_router_without_ubus_or_ip():
    facts = probed(
        openwrt_release="DISTRIB_ID='OpenWrt'\nDISTRIB_RELEASE='15.05'",
        sysinfo_model="TP-Link TL-WR841N/ND v9",
        links="br-lan 0x1003 up 1500 0\neth1 0x1003 down 1500 4294967295\neth0 0x1003 up 1500 100",
        addresses="br-lan    Link encap:Ethernet\n  inet addr:198.18.1.1  Bcast:198.18.1.255  Mask:255.255.255.0",
        port_speeds="4294967295\n-1\n65535\n100",
        meminfo="MemTotal:          28612 kB",
    )

    assert (facts.model.vendor, facts.model.name, facts.model.revision) == ("TP-Link", "TL-WR841N/ND", "v9")
    assert (facts.model.ram_bytes, facts.model.port_speed_bps) == (28612 * 1024, 100_000_000)
    assert [(each.up, each.speed_bps) for each in facts.interfaces] == [
        (True, None),
        (False, None),
        (True, 10**8),
    ]
    assert str(facts.interfaces[0].addresses[0]) == "198.18.1.1/24"
    assert not facts.virtual


def test_an_arm64_soc_comes_from_the_device_tree():
    facts = probed(
        machine="aarch64", tree_model="Example Box\0", tree_compatible="example,box\0qcom,ipq8074\0"
    )

    assert (str(facts.model), facts.model.soc, facts.model.board_name) == (
        "Example Box",
        "Qualcomm IPQ8074",
        "example,box",
    )


@pytest.mark.parametrize(
    ("prompt", "version", "revision"),
    [
        ("DD-WRT v3.0-r44715 std (c) 2020\nRelease: 11/03/20", "v3.0", "r44715"),
        ("DD-WRT v24-sp2 vpn (c) 2009\nRelease: 10/10/09 (SVN revision: 13064)", "v24-sp2", "r13064"),
    ],
)
def test_dd_wrt(prompt, version, revision):
    facts = probed(login_prompt=prompt, dd_board="Linksys WRT54G/GL/GS", package_managers="opkg")

    assert (str(facts.firmware), facts.firmware.revision) == (f"DD-WRT {version}", revision)
    assert (facts.model.vendor, facts.openwrt) == ("Linksys", False)
    assert "install it by hand" in explain_missing([IPERF3], facts, "router")


def test_a_pc_without_a_product_name_is_named_after_its_processor():
    filler = "To Be Filled By O.E.M."
    facts = probed(
        machine="x86_64", dmi_vendor=filler, dmi_product=filler, cpuinfo="model name\t: Intel(R) N100"
    )

    assert (facts.model.name, facts.firmware.distribution) == ("Unnamed Intel(R) N100", "Linux")


@pytest.mark.parametrize(
    ("manager", "command"),
    [("opkg", "opkg update && opkg install"), ("apk", "apk update && apk add")],
)
def test_the_install_command_follows_the_package_manager(manager, command):
    facts = probed(openwrt_release="DISTRIB_ID='OpenWrt'", package_managers=manager)

    explanation = explain_missing(tunnels()["wireguard"].needs, facts, "router")

    assert f"`{command} kmod-wireguard wireguard-tools`" in explanation


def test_busybox_ip_is_not_taken_for_iproute2():
    usage = "BusyBox v1.36.1 multi-call binary.\n\nUsage: ip [OPTIONS] address|route|link"

    assert list(probed(**{"tool ip": usage, "tool iproute2": usage}).tools) == ["ip"]


@pytest.mark.parametrize(("version", "steering"), [("19.07.10", None), ("23.05.5", False), ("24.10.0", True)])
def test_packet_steering_defaults_differ_by_release(version, steering):
    facts = probed(openwrt_release=f"DISTRIB_RELEASE='{version}'", uci="flow_offloading=1\npacket_steering=")

    assert (facts.packet_steering, facts.flow_offloading) == (steering, "software")


@pytest.mark.parametrize(
    ("flowtable", "offloading"),
    [
        ("flowtable ft {\n\thook ingress priority filter\n\tflags offload\n}", "hardware"),
        ("flowtable ft {\n\thook ingress priority filter\n}", "software"),
        ("", "hardware"),
    ],
    ids=["fw4", "fw4 fell back", "fw3"],
)
def test_hardware_offloading_is_stated_unless_the_firewall_fell_back(flowtable, offloading):
    facts = probed(uci="flow_offloading=1\nflow_offloading_hw=1", flowtable=flowtable)

    assert facts.flow_offloading == offloading


SECTIONS = [
    *SECTION_OF_FOLDER.values(),
    "links",
    "addresses",
    "routes",
    "meminfo",
    "cores",
    "tree_compatible",
    "dmi_vendor",
]
FRAGMENTS = [
    '{"model": ',
    '"v1"',
    "}",
    "MemTotal: ",
    "9" * 30,
    "0",
    "\n",
    "\0",
    "system type : ",
    "1: a inet 1.2.3/99",
    " ",
]


@given(
    st.dictionaries(st.sampled_from(SECTIONS), st.lists(st.sampled_from(FRAGMENTS) | st.text()).map("".join))
)
def test_whatever_a_device_answers_gives_storable_facts(sections):
    assert "\\u0000" not in probed(**sections).model_dump_json()


def test_a_feed_that_may_hold_a_password_is_left_out():
    feeds = [
        "src/gz base http://198.18.0.1/base",
        "src/gz own https://ann:hunter2@198.18.0.1/own",
        "https://hunter2@198.18.0.1/packages.adb",
        "https://198.18.0.1/packages.adb",
    ]
    facts = probed(feeds="\n".join(feeds))

    assert facts.feeds == ["http://198.18.0.1/base", "https://198.18.0.1/packages.adb"]
    assert "hunter2" not in facts.model_dump_json()
