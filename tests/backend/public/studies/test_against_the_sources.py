"""Reads the studies' own tables, where a copy is at hand. They are not ours to ship."""

import csv
import os
import re
from pathlib import Path

import pytest

from backend.common.installation.paths import ROOT
from backend.public.studies.transcripts import studies

SOURCES = Path(os.environ.get("TUNNELBENCH_STUDIES") or ROOT.parent / "shared" / "studies")
pytestmark = pytest.mark.skipif(not SOURCES.is_dir(), reason="Set TUNNELBENCH_STUDIES to the studies' texts")


def read(slug):
    return (SOURCES / f"{slug}.txt").read_text(), [entry.result for entry in studies()[slug].entries]


def bps(number, prefix="M"):
    return round(float(number.replace(",", ".")) * {"": 1, "M": 1e6, "G": 1e9}[prefix])


def test_wr841n_v9():
    text, results = read("wr841n-v9-tunnels")
    printed = {
        ("ipsec", int(size)): bps(rate) for size, rate in re.findall(r"MSS size (\d+) bytes: ([\d.]+)", text)
    }
    assert "No VPNIPIPGREPPTPOpenVPNL2TP_eth + UDPIPIP+FoU" in text
    for size, cells in re.findall(r"^(?:max / auto|(\d+) bytes)(.*Mbit/s)$", text, re.MULTILINE):
        names = ("none", "ipip", "gre", "pptp", "openvpn", "l2tpv3", "fou")
        for tunnel, rate in zip(names, re.findall(r"([\d,]+) Mbit/s", cells), strict=True):
            printed[tunnel, int(size) if size else None] = bps(rate)
    assert {(each.tunnel, each.payload_bytes): each.throughput_bps for each in results} == printed


def test_wr841n_v8():
    text, results = read("wr841n-v8-forwarding")
    printed = []
    for block in text.split("*Analysis:*")[0].split("|_/4.")[1:]:
        title = block.split("|")[0]
        tunnel = {"No": "none", "PPP/L2TPv2": "l2tpv2"}.get(title.split()[0], title.split()[0].lower())
        about = tunnel, "Default cipher" in title, bool(re.search("Default (digest|auth)", title))
        for size, part in re.findall(r"\|/2\. (\d+) (.*\n.*)", block):
            for direction, rest in re.findall(r"\| (IN|OUT) \|(.*)", part):
                rate, *others = ("".join(re.findall(r"\d[\d.]*", cell)) for cell in rest.split("|")[:5])
                figures = bps(rate), *(int(each) if each else None for each in others), "Line speed" in rest
                printed.append((*about, int(size), "download" if direction == "IN" else "upload", *figures))
    ours = []
    for each in results:
        core, options = each.load["router"].cores[0], each.options
        about = each.tunnel, options.get("cipher") == "bf-cbc", options.get("digest") == "sha1"
        figures = (
            each.throughput_bps,
            each.packet_rate_pps,
            core.usr_percent,
            core.sys_percent,
            core.softirq_percent,
        )
        ours.append((*about, each.payload_bytes, each.direction, *figures, each.bottleneck == "link"))
    assert ours == printed


def test_wrt54gl():
    text, results = read("wrt54gl-factorial")
    rows = [line.split("\t") for line in text.splitlines() if re.match(r"(TAP \(br\)|TUN)\t(UDP|TCP)", line)]
    printed = {
        tuple(tcp[:5]): (
            bps(tcp[6]),
            float(tcp[5]) if tcp[5] else None,
            *(float(each.rstrip("%")) for each in (tcp[8], *udp[5:8])),
        )
        for tcp, udp in zip(rows[:16], rows[16:], strict=True)
    }
    words = {
        "tap-bridged": "TAP (br)",
        "none": "None",
        "aes-256-cbc": "AES256",
        "random": "Video",
        "compressible": "Text",
    }
    ours = {}
    for each in results:
        levels = [
            *(each.options[name] for name in ("device", "transport", "cipher", "compression")),
            each.conditions.payload,
        ]
        tcp = each.throughput_bps, each.overhead_bytes, each.load["client"].cores[0].busy_percent
        ours[tuple(words.get(level, level.upper()) for level in levels)] = (
            *tcp,
            each.jitter_ms,
            each.loss_percent,
            each.conditions.idle_rtt_ms,
        )
    assert ours == printed
    with (SOURCES / "wrt54gl-factorial.csv").open() as file:
        assert [bps(row["throughput_mbps"]) for row in csv.DictReader(file)] == [
            each[0] for each in printed.values()
        ]


def test_openvpn_gigabit():
    text, results = read("openvpn-gigabit")
    figures = [bps(each) for each in re.findall(r"~\*\*(\d+)\*\*", text)]
    assert [each.options["cipher"] for each in results] == ["bf-cbc", "aes-128-cbc", "aes-256-cbc"]
    assert [each.cipher_speed_bps for each in results] + [each.throughput_bps for each in results] == figures


def test_ovs_overlays():
    text, results = read("ovs-overlays")
    names = {"Baseline": "none", "GREoIPSEC": "gre-ipsec"}
    printed = []
    table = text.split("iPerf Results Overview")[1]
    for name, cells in re.findall(r"^(Baseline|GRETAP|VXLAN|GENEVE|GREoIPSEC) (.*\n.*)", table, re.MULTILINE):
        for column, (rate, prefix) in enumerate(re.findall(r"N/A|([\d.]+) ([MG]?)bits", cells)):
            if rate:
                printed.append(
                    (names.get(name, name.lower()), 1600 if column else 1500, column == 2, bps(rate, prefix))
                )
    ours = [
        (each.tunnel, each.conditions.link_mtu, False in each.settings.values(), each.throughput_bps)
        for each in results
    ]
    assert ours == printed
