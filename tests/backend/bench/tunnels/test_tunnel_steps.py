"""Facts in, steps out: what each tunnel would do, and what it refuses."""

import base64
import re
import shlex
import subprocess
from ipaddress import IPv4Address

import pytest
from pydantic import ValidationError

from backend.bench.devices.facts import Facts, Firmware, Interface, Model
from backend.bench.devices.identification import identify
from backend.bench.errors import Unsupported
from backend.bench.needs import IPERF3, Module, explain_missing, is_met, packages_for
from backend.bench.steps import Change, Daemon, File, Wait
from backend.bench.tunnels import all_needs, tunnels
from backend.bench.tunnels.contract import End, Link
from backend.bench.tunnels.fastd.keys import public_key
from backend.bench.tunnels.openvpn.certificates import dh_parameters

TOOLS = {"openvpn": "2.6.14", "tinc": "1.0.36", "fastd": "22", "pptp": "1.10.0", "pppd": "2.4.9"}
TUNNELLED = [name for name in tunnels() if name != "none"]


def facts(kernel="6.6.0", interfaces=(), **tools):
    return Facts(
        model=Model(name="box", architecture="x86_64"),
        firmware=Firmware(distribution="OpenWrt", kernel=kernel),
        openwrt=True,
        package_manager="opkg",
        interfaces=[Interface(name=name, up=True) for name in interfaces],
        tools=TOOLS | tools,
    )


def make_link(router=None, server=None, **settings):
    return Link(
        router=End("router", router or facts(), IPv4Address("198.18.2.1"), IPv4Address("198.19.0.1")),
        server=End("server", server or facts(), IPv4Address("198.18.2.2"), IPv4Address("198.19.0.2")),
        **{"interface": "tb0123abcd", "port": 20000, "outer_mtu": 1500} | settings,
    )


def steps_of(name, options=None, link=None):
    tunnel = tunnels()[name]
    return tunnel.up(link or make_link(), tunnel.options(**options or {}))


def words_of(step):
    match step:
        case Change():
            return " ".join([*step.do, *(step.undo or ())])
        case Daemon():
            return shlex.join(step.run)
        case Wait():
            return shlex.join(step.until)
    return step.text


def routers_text(name, options=None, link=None):
    return "\n".join(words_of(step) for step in steps_of(name, options, link) if step.place == "router")


@pytest.mark.parametrize(
    ("name", "options", "reason"),
    [
        ("openvpn", {"keying": "static"}, "needs TLS"),
        ("openvpn", {"digest": "sha1"}, "authenticates by itself"),
        ("openvpn", {"transport": "tcp", "fragment": 1300}, "fragment over TCP"),
        ("openvpn", {"transport": "tcp", "fast_io": True}, "UDP only"),
        ("openvpn", {"fragment": 20}, "at least 576"),
        ("openvpn", {"tun_mtu": 60001}, "60000"),
        ("openvpn", {"dco": True, "compression": "lzo"}, "dco with compression"),
        ("openvpn", {"dco": True, "cipher": "aes-128-cbc"}, "only GCM and ChaCha20"),
        ("openvpn", {"dco": True, "device": "tap"}, "dco with TAP"),
        ("vtun", {"cipher": "aes-128-cbc"}, "first lost packet"),
        ("ipsec", {"digest": "sha1"}, "authenticates by itself"),
        ("gre-ipsec", {"cipher": "chacha20-poly1305", "digest": "sha256"}, "authenticates by itself"),
    ],
)
def test_an_impossible_combination_is_refused_with_the_reason(name, options, reason):
    with pytest.raises(ValidationError, match=reason):
        tunnels()[name].options(**options)


@pytest.mark.parametrize(
    ("name", "options", "router", "reason"),
    [
        ("openvpn", {}, facts(openvpn="2.3.18"), "aes-256-gcm needs 2.4"),
        ("openvpn", {"cipher": "chacha20-poly1305"}, facts(openvpn="2.4.12"), "needs 2.5"),
        ("openvpn", {"dco": True}, facts(openvpn="2.5.8"), "needs 2.6"),
        ("openvpn", {"compression": "lzo"}, facts(openvpn="2.7.0"), "never compresses"),
        ("openvpn", {"fast_io": True}, facts(openvpn="2.7.0"), "ignores fast-io"),
        ("vxlan", {"df": "set"}, facts(kernel="4.14.275"), "needs 5.0"),
        ("ipip", {"df": "clear"}, facts(kernel="4.14.275"), "needs 4.17"),
        ("geneve", {"datapath": "ovs"}, facts(interfaces=["ovs-system"]), "Open vSwitch is in use"),
        ("vtun", {"cipher": "bf-cbc", "transport": "tcp"}, facts(), "64-bit"),
        ("fastd", {"method": "null@l2tp"}, facts(fastd="21"), "needs 22"),
        ("tinc", {"digest": "none"}, facts(tinc=""), "Choose a digest"),
    ],
)
def test_a_device_that_cannot_do_it_is_unsupported(name, options, router, reason):
    with pytest.raises(Unsupported, match=reason):
        steps_of(name, options, make_link(router))


@pytest.mark.parametrize(
    ("name", "options", "router", "present", "absent"),
    [
        ("openvpn", {"cipher": "bf-cbc"}, facts(openvpn="2.3.18"), "tls-version-min", "ncp-disable"),
        ("openvpn", {}, facts(openvpn="2.4.12"), "ncp-disable", "data-ciphers"),
        ("openvpn", {"compression": "lz4"}, facts(openvpn="2.4.12"), "compress lz4", "allow-compression"),
        ("openvpn", {"cipher": "bf-cbc"}, facts(openvpn="2.5.8"), "providers legacy", "disable-dco"),
        ("openvpn", {}, facts(), "\ndisable-dco", "ncp-disable"),
        ("openvpn", {"dco": True}, facts(), "ovpn-dco-v2", "disable-dco"),
        (
            "openvpn",
            {"cipher": "none", "keying": "static"},
            facts(openvpn="2.7.0"),
            "allow-deprecated",
            "tls-",
        ),
        ("openvpn", {"transport": "tcp"}, facts(), "lport 0", "lport 20000"),
        ("openvpn", {"fragment": 0, "mssfix": 0}, facts(), "mssfix 0", "fragment"),
        ("pptp", {}, facts(pptp="pptp.so"), "plugin pptp.so pptp_server 198.18.2.2", "nolock"),
        ("pptp", {}, facts(), "--nohostroute", "plugin"),
        ("tinc", {}, facts(tinc="1.1pre18"), "ExperimentalProtocol = no", "OPENSSL_CONF"),
        ("ipsec", {}, facts(kernel="4.14.275"), "type vti", "if_id"),
        ("ipsec", {"cipher": "chacha20-poly1305"}, facts(), "poly1305-*.ko", "gcm"),
        ("gre", {}, facts(), "ip tunnel add", "ip link add"),
    ],
)
def test_the_steps_follow_the_device(name, options, router, present, absent):
    text = routers_text(name, options, make_link(router))

    assert present in text
    assert absent not in text


@pytest.mark.parametrize(
    ("name", "options", "security"),
    [
        ("openvpn", {"cipher": "none", "digest": "none"}, "none"),
        ("openvpn", {"cipher": "none"}, "integrity"),
        ("openvpn", {"cipher": "bf-cbc"}, "obsolete"),
        ("openvpn", {"cipher": "aes-256-cbc", "digest": "none"}, "obsolete"),
        ("openvpn", {"cipher": "aes-256-cbc"}, "modern"),
        ("ipsec", {"cipher": "none"}, "integrity"),
        ("pptp", {"mppe": True}, "obsolete"),
        ("vtun", {"cipher": "aes-256-cbc", "transport": "tcp"}, "obsolete"),
        ("fastd", {"method": None}, "none"),
    ],
)
def test_security_is_labelled(name, options, security):
    tunnel = tunnels()[name]

    assert tunnel.traits(tunnel.options(**options)).security == security


@pytest.mark.parametrize("name", TUNNELLED)
def test_a_plans_mtu_overrides_the_default(name):
    assert re.search(r"mtu 1300\b", routers_text(name, link=make_link(mtu=1300)))


@pytest.mark.parametrize("name", TUNNELLED)
def test_ipv6_is_refused_below_its_smallest_mtu(name):
    with pytest.raises(Unsupported, match="IPv6 needs an MTU of 1280"):
        steps_of(name, link=make_link(mtu=1200, ip_version=6))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in ("ipsec", "gre-ipsec", "openvpn", "tinc", "vtun", "wireguard", "fastd")),
        ("pptp", {"mppe": True}),
    ],
)
def test_keys_are_new_each_time_and_stay_out_of_commands(name, options):
    first, second = steps_of(name, options), steps_of(name, options)

    differing = [one for one, other in zip(first, second, strict=True) if one != other]
    assert differing
    assert all(isinstance(step, File) for step in differing)


@pytest.mark.parametrize("name", ["ipsec", "gre-ipsec"])
def test_each_ipsec_policy_is_bound_to_the_tunnel(name):
    policies = re.findall(r"^xfrm policy add (.*) tmpl", routers_text(name), re.MULTILINE)

    assert policies
    assert all(re.search(r"if_id \d+|proto 47 key \d+", each) for each in policies)


@pytest.mark.parametrize("name", TUNNELLED)
def test_a_tunnel_describes_itself_and_is_probed_for(name):
    tunnel = tunnels()[name]
    options = tunnel.options()

    assert None not in dict(tunnel.traits_on(make_link(), options)).values()
    assert tunnel.evidence(make_link(), options)
    assert all(field.description for field in tunnel.options.model_fields.values())
    assert {*tunnel.needs_on("router", options), *tunnel.needs_on("server", options)} <= set(all_needs())


def test_two_ends_of_openvpn_2_7_need_a_static_key_to_go_without_a_cipher():
    link = make_link(facts(openvpn="2.7.8"), facts(openvpn="2.7.8"))

    with pytest.raises(Unsupported, match="keying: static"):
        steps_of("openvpn", {"cipher": "none"}, link)


def test_pptp_says_which_implementation_runs():
    pptp = tunnels()["pptp"]
    link = make_link(facts(pptp="pptp.so"))

    assert pptp.traits_on(link, pptp.options()).datapath == "kernel"
    assert pptp.traits_on(make_link(), pptp.options()).datapath == "userspace"
    assert pptp.implementation(link.router, pptp.options()) == "PPTP in Linux 6.6.0 with pppd 2.4.9"


def test_openwrt_is_said_to_have_no_vtun():
    explanation = explain_missing(tunnels()["vtun"].needs[:1], facts(), "router")

    assert "OpenWrt has no known package for vtun" in explanation


def test_missing_modules_are_named_together():
    explanation = explain_missing([Module("esp4", "a"), IPERF3, Module("gcm", "b")], facts(), "router")

    assert explanation.startswith("The router lacks iperf3 and the kernel modules esp4, gcm.")


def test_a_fastd_key_is_the_one_that_fastd_derives():
    # From `fastd --show-key` of fastd 22.
    assert public_key("48" * 32) == "137a2bc4a4e7e80e1757ba71d47d7a512b8112060a23e045bf1e2be2d7e09cea"


def test_the_dh_group_is_a_safe_prime_of_2048_bits():
    der = base64.b64decode("".join(dh_parameters().splitlines()[1:-1]))
    prime = int.from_bytes(der[8:-3])

    assert prime.bit_length() == 2048
    assert [pow(3, each - 1, each) for each in (prime, prime // 2)] == [1, 1]


@pytest.mark.parametrize(
    ("printed", "title", "is_1_1"),
    [
        ("tinc version 1.0.36", "tinc 1.0.36", False),
        ("tinc version 1.1pre17 (built Oct  8 2018 12:00:00, protocol 17.7)", "tinc 1.1pre17", True),
        ("tinc version UNKNOWN (built Jan  2 2027 11:16:00, protocol 17.7)", "tinc 1.1", True),
    ],
)
def test_tinc_is_known_by_its_version_or_else_by_its_protocol(printed, title, is_1_1):
    tinc, found = tunnels()["tinc"], identify(f"@@tunnelbench tool tinc\n{printed}\n").tools
    link = make_link(facts(tinc=found["tinc"]))

    assert tinc.implementation(link.router, tinc.options()) == title
    assert ("ExperimentalProtocol = no" in routers_text("tinc", link=link)) == is_1_1


@pytest.mark.parametrize(("status", "is_confirmed"), [("001a", True), ("0018", False)])
def test_tinc_must_have_its_peers_key_or_its_data_goes_over_tcp(status, is_confirmed):
    tinc = tunnels()["tinc"]
    _, of_router = tinc.evidence(make_link(), tinc.options(cipher="none", digest="none"))
    node = f" server at 198.18.2.2 port 20000 cipher 0 digest 0 maclength 0 compression 0 options 8 status {status} "

    assert bool(re.search(of_router.pattern, node)) == is_confirmed


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        (0, {"require-mppe-128": "", "mtu": "1460", "mru": "1460"}),
        (2, {"mppe": "required,no40,no56,stateless", "mtu": "1456", "mru": "1460"}),
    ],
)
def test_mppe_is_asked_for_in_the_words_that_the_devices_pppd_takes(tmp_path, status, expected):
    for step in (each for each in steps_of("pptp", {"mppe": True}) if each.place == "router"):
        if isinstance(step, File):
            (tmp_path / step.name).write_text(step.text)
        elif isinstance(step, Change) and "pppd require-mppe-128" in words_of(step):
            shell, option, text, *values = step.do
            subprocess.run(
                [shell, option, f"pppd() ( exit {status} ); {text}", *values], cwd=tmp_path, check=True
            )

    options = dict(each.partition(" ")[::2] for each in (tmp_path / "ppp.options").read_text().splitlines())
    assert {name: value for name, value in options.items() if re.search("mppe|m[tr]u", name)} == expected


@pytest.mark.parametrize(
    ("version", "cipher", "modules", "packages"),
    [
        ("24.10.2", "aes-128-gcm", ["gcm"], ["seqiv"]),
        ("23.05.5", "chacha20-poly1305", [], ["chacha20poly1305", "lib-chacha20", "lib-poly1305", "seqiv"]),
        ("21.02.7", "chacha20-poly1305", [], ["lib-chacha20", "lib-poly1305", "seqiv"]),
    ],
)
def test_esp_asks_for_each_part_of_its_cipher_that_the_release_has(version, cipher, modules, packages):
    ipsec, firmware = tunnels()["ipsec"], Firmware(distribution="OpenWrt", version=version)
    router = facts().model_copy(update={"firmware": firmware, "modules": modules})
    needs = ipsec.needs_on("router", ipsec.options(cipher=cipher))

    to_install = packages_for([each for each in needs if not is_met(each, router)], router)

    assert re.findall(r"kmod-crypto-(\S+)", " ".join(to_install)) == packages
