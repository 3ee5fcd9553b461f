import json

import pytest

from backend.bench.openwrt import versions
from backend.bench.openwrt.answers import NotYet, Refused
from backend.bench.openwrt.packages import packages_for
from backend.bench.plans.plan import Plan
from backend.bench.tunnels import tunnels
from backend.regressions.models import Channel


def channels(**listing):
    listing = versions.Listing.read(json.dumps({f"{k}_version": v for k, v in listing.items()}).encode())
    return {channel: versions.versions_in(channel, listing) for channel in Channel.values}


def test_each_channel_has_its_versions():
    assert channels(stable="23.05.5", oldstable="22.03.7", upcoming="24.10.0-rc6") == {
        "stable": ["23.05.5"],
        "old-stable": ["22.03.7"],
        "candidate": ["24.10.0-rc6"],
        "branch-snapshot": ["22.03-SNAPSHOT", "23.05-SNAPSHOT", "24.10-SNAPSHOT"],
        "main-snapshot": ["SNAPSHOT"],
    }


@pytest.mark.parametrize("upcoming", ["", None, "24.10.0-rc7", "24.10.0", "23.05.0-rc1", "../../etc"])
def test_no_candidate_is_offered_unless_it_is_ahead_of_stable(upcoming):
    found = channels(stable="24.10.0", upcoming=upcoming)
    assert (found["candidate"], found["old-stable"], found["branch-snapshot"]) == ([], [], ["24.10-SNAPSHOT"])


@pytest.mark.parametrize("data", [b"", b"{}", b"[]", b"<html>", b'{"stable_version": "24.1'])
def test_a_damaged_listing_is_tried_again_later(data):
    with pytest.raises(NotYet, match=r"\.versions\.json is damaged"):
        versions.Listing.read(data)


def test_builds_are_ordered_by_number():
    builds = [
        ("my build", "unknown"),
        ("19.07.9", "r11405-2a3558b0de"),
        ("19.07.10", "r11427-9ce6aa9d8d"),
        ("24.10.0-rc2", ""),
        ("24.10.0-rc10", ""),
        ("24.10.0", ""),
        ("24.10-SNAPSHOT", "r28000-aaaaaaa"),
        ("25.12.0-rc1", ""),
        ("SNAPSHOT", "r9999-fffffff"),
        ("SNAPSHOT", "r10000-aaaaaaa"),
        ("SNAPSHOT", "r10000+2-aaaaaaa"),
    ]
    newest_first = builds[::-1]
    assert sorted(newest_first, key=lambda build: versions.order_key(*build)) == builds


@pytest.mark.parametrize(
    ("version", "line", "directory"),
    [
        ("25.12.5", "releases", "releases/25.12.5"),
        ("25.12.0-rc5", "releases", "releases/25.12.0-rc5"),
        ("25.12-SNAPSHOT", "25.12-SNAPSHOT", "releases/25.12-SNAPSHOT"),
        ("SNAPSHOT", "SNAPSHOT", "snapshots"),
    ],
)
def test_a_version_has_a_line_and_a_directory(version, line, directory):
    assert (versions.line_of(version), versions.directory_of(version)) == (line, directory)


@pytest.mark.parametrize("version", ["", "..", "24.10.0/../..", "24.10.0\n", "24.10"])
def test_other_text_names_no_directory(version):
    with pytest.raises(Refused, match="not an OpenWrt version"):
        versions.directory_of(version)


def test_a_commit_range_is_text_and_a_link():
    commits = versions.commit_range("r24012-d8dd03c46f", "r24106+3-10cc5fcd00")
    assert commits.text == "d8dd03c46f..10cc5fcd00"
    assert commits.url.endswith("/openwrt/openwrt/compare/d8dd03c46f...10cc5fcd00")


@pytest.mark.parametrize("old", ["unknown", "r45885", "", "r2-10cc5fc", "r1-d8dd03c)[x](y"])
def test_there_is_no_range_without_two_commits(old):
    assert versions.commit_range(old, "r2-10cc5fcd00") is None


@pytest.mark.parametrize(
    ("plan", "packages"),
    [
        ({"tunnels": ["none"]}, []),
        ({"tunnels": ["none"], "topology": "endpoint"}, ["iperf3"]),
        ({"tunnels": ["none"], "topology": "endpoint", "traffic": [{"kind": "ping"}]}, []),
        ({"tunnels": ["none"], "topology": "loopback"}, ["ip-full", "iperf3", "kmod-veth"]),
        ({"tunnels": ["none"], "settings": {"ip_version": 6}}, ["ip-full"]),
        ({"tunnels": ["gre", "ipip"]}, ["ip-full", "kmod-gre", "kmod-ipip"]),
        ({"tunnels": ["openvpn"], "cipher_speed": True}, ["kmod-tun", "openssl-util", "openvpn-openssl"]),
        ({"tunnels": ["vtun"]}, []),
    ],
)
def test_a_plan_asks_only_for_what_its_router_needs(plan, packages):
    assert packages_for(Plan(name="plan", **plan), "24.10.0") == packages


@pytest.mark.parametrize(
    ("version", "modules"),
    [
        ("23.05.5", []),
        ("24.10.0-rc1", ["kmod-ovpn-dco-v2"]),
        ("24.10-SNAPSHOT", ["kmod-ovpn-dco-v2"]),
        ("25.12.2", ["kmod-ovpn-dco-v2"]),
        ("25.12.3", ["kmod-ovpn-backports"]),
        ("25.12-SNAPSHOT", ["kmod-ovpn-backports"]),
        ("SNAPSHOT", ["kmod-ovpn-backports"]),
    ],
)
def test_the_offload_module_follows_the_release(version, modules):
    plan = Plan(name="plan", tunnels=[{"tunnel": "openvpn", "options": {"dco": True}}])
    assert [each for each in packages_for(plan, version) if "ovpn" in each] == modules


def test_every_tunnel_gives_its_packages():
    packages = packages_for(Plan(name="plan", tunnels=list(tunnels())), "SNAPSHOT")
    assert {"kmod-wireguard", "wireguard-tools", "xl2tpd", "ppp-mod-pptp"} <= set(packages)
    assert "pptpd" not in packages


@pytest.mark.parametrize(
    ("tunnel", "cipher", "package", "before", "since"),
    [
        ("openvpn", "bf-cbc", "libopenssl-legacy", "22.03.7", "23.05.0"),
        ("ipsec", "chacha20-poly1305", "kmod-crypto-chacha20poly1305", "21.02.7", "22.03.0"),
    ],
)
def test_a_ciphers_package_is_asked_of_the_releases_that_have_it(tunnel, cipher, package, before, since):
    plan = Plan(name="plan", tunnels=[{"tunnel": tunnel, "options": {"cipher": cipher}}])
    assert [package in packages_for(plan, version) for version in (before, since)] == [False, True]
