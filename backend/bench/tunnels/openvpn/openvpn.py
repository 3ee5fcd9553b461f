"""OpenVPN, point to point: | outer IP | UDP or TCP | opcode | HMAC or tag | IV | counter | inner packet |

Its configuration is in the words of the version that each end has: 2.3 to 2.7.
"""

import re
import secrets

from backend.bench.devices.testbeds import Place
from backend.bench.errors import Unsupported
from backend.bench.needs import PING, Module, Need, Program, is_met
from backend.bench.steps import Change, Command, Daemon, File, Step, Wait, command
from backend.bench.tunnels.common import (
    TUN,
    adopt_interface,
    lines,
    mtu_of,
    release,
    require_tun,
    script,
    security_of,
)
from backend.bench.tunnels.contract import End, Evidence, Link, Opening, Traits, Tunnel
from backend.bench.tunnels.openvpn.certificates import Authority, dh_parameters
from backend.bench.tunnels.openvpn.options import TUN_MTU, Options

OPENVPN = Program(
    "openvpn",
    ("openvpn", "--version"),
    r"OpenVPN (\d[\w.]*)",
    "openvpn-openssl",
    "openvpn",
    crypto_pattern=r"library versions: ([A-Za-z ]{1,20} \d[\w.]*)",
)
DCO_FOR_2_6 = Module("ovpn-dco-v2", "kmod-ovpn-dco-v2", sign="/sys/module/ovpn_dco_v2")
DCO_FOR_2_7 = Module("ovpn", "kmod-ovpn-backports")
PID_FILE = "openvpn.lock"
_WITHOUT_BLOWFISH = re.compile(r"wolfSSL|mbed TLS (?![12]\.)", re.I)
_LOG = "openvpn.out"
# A static key's session starts with its first packet, and ping's filler gives a compressor something to do.
_PING = 'ping -c 1 -W 1 -s 500 "$1" >/dev/null'
_IS_CONNECTED = f"grep -q 'Initialization Sequence Completed' {_LOG}"
_HAS_COUNTED = f"kill -USR2 $(cat {PID_FILE}) && grep -q 'post-compress bytes,[1-9]' {_LOG}"
_BYTES_SAVED = (
    "awk -F , '/pre-compress bytes/ { before = $NF } /post-compress bytes/ { after = $NF } "
    f'END {{ print "saved", before - after }}\' {_LOG}'
)
_WHAT_RUNS = f"grep -E 'Data Channel|Static|specified|device .* opened|ompression init' {_LOG}"
# Only a TUN device hands packets to a program. So what any other counts as its traffic stayed in the kernel.
_KIND_OF_DEVICE = 'cd "/sys/class/net/$1" && if [ -e tun_flags ]; then echo tun; else echo kernel; fi'


def version_on(end: End) -> tuple[int, ...]:
    return end.facts.version_of(OPENVPN.name)


def oldest_version(link: Link) -> tuple[int, ...]:
    return min(version_on(end) for end, _ in link.ends)


def dco_module(end: End) -> Module:
    return DCO_FOR_2_7 if version_on(end) >= (2, 7) else DCO_FOR_2_6


def uses_dco(end: End, options: Options) -> bool:
    """The option is about the router. The server joins in if it can, so as not to be the limit."""
    can = version_on(end) >= (2, 6) and is_met(dco_module(end), end.facts)
    return options.dco and (end.place == "router" or can)


def tun_mtu(link: Link, options: Options) -> int:
    return mtu_of(link, options.tun_mtu or TUN_MTU)


def listener_first(link: Link, options: Options) -> tuple[tuple[End, End], ...]:
    return link.ends if options.router_role == "initiator" else link.ends[::-1]


def _check_version(end: End, options: Options) -> None:
    has = f"The {end.place} has OpenVPN {end.facts.tools.get(OPENVPN.name)}"
    introduced = [
        ("tunnelbench", (2, 3), True),
        (options.cipher, (2, 4), options.is_aead),
        (options.cipher, (2, 5), options.cipher == "chacha20-poly1305"),
        ("lz4", (2, 4), options.compression == "lz4"),
        # Its peer must send the packet format that two peers agree on only since then.
        ("DCO on either end", (2, 6), options.dco),
    ]
    for what, (major, minor), is_used in reversed(introduced):
        if is_used and version_on(end) < (major, minor):
            raise Unsupported(f"{has}, and {what} needs {major}.{minor} or later. Upgrade it, or do without.")
    if version_on(end) >= (2, 7) and options.compression != "none":
        raise Unsupported(f"{has}, which never compresses what it sends. Use 2.6 or older, or do without.")
    if version_on(end) >= (2, 7) and options.fast_io:
        raise Unsupported(f"{has}, which ignores fast-io. Use 2.6 or older, or do without.")


def _check_library(end: End, options: Options) -> None:
    library = end.facts.tools.get(f"{OPENVPN.name} crypto", "")
    if options.cipher == "bf-cbc" and _WITHOUT_BLOWFISH.match(library):
        raise Unsupported(
            f"The {end.place}'s OpenVPN uses {library}, which has no bf-cbc. Replace it with one that uses "
            f"OpenSSL (on OpenWrt, {OPENVPN.openwrt}), or choose another cipher."
        )


def require_features(end: End, options: Options) -> list[Change]:
    """What a build can leave out. OpenWrt's builds with mbed TLS and wolfSSL have no LZO, and many no DCO."""
    features = [
        ("LZO", options.compression == "lzo", script("openvpn --version | grep -qF '[LZO]'")),
        ("LZ4", options.compression == "lz4", script("openvpn --version | grep -qF '[LZ4]'")),
        ("DCO", uses_dco(end, options), script("openvpn --version | grep -qF '[DCO]'")),
        # The version's line does not tell. It is printed only if the options before it are known.
        ("fragment", options.fragment, script("openvpn --fragment 1300 --version | grep -q '^OpenVPN '")),
    ]
    return [
        Change(
            end.place,
            ask,
            unsupported=f"The {end.place}'s OpenVPN was built without {feature}. Replace it with a build that "
            f"has it{_usual_build(end, feature)}, or do without.",
        )
        for feature, is_used, ask in features
        if is_used
    ]


def _usual_build(end: End, feature: str) -> str:
    if not end.facts.openwrt:
        return ""
    if feature == "DCO":
        return f" (OPENVPN_openssl_ENABLE_DCO, when you build {OPENVPN.openwrt})"
    return f", such as OpenWrt's {OPENVPN.openwrt}"


def check_versions(link: Link, options: Options) -> None:
    for end, _ in link.ends:
        _check_version(end, options)
        _check_library(end, options)
    if oldest_version(link) >= (2, 7) and options.cipher == "none" and options.keying == "tls":
        raise Unsupported(
            "With OpenVPN 2.7 on both ends, the TLS handshake fails if there is no cipher. Add `keying: static`."
        )


def configs(link: Link, options: Options) -> dict[Place, str]:
    keys = _static_key(link) if options.keying == "static" else _certificates(link, options)
    listener = listener_first(link, options)[0][0]
    return {
        end.place: lines(
            *_connection(link, end, peer, options, listens=end is listener),
            *_data_channel(end, options),
            *_tuning(end, options),
            *keys[end.place],
        )
        for end, peer in link.ends
    }


def _connection(link: Link, end: End, peer: End, options: Options, *, listens: bool) -> list[str]:
    is_static, over_tcp = options.keying == "static", options.transport == "tcp"
    settings = [
        f"dev {link.interface}",
        f"dev-type {'tun' if options.device == 'tun' else 'tap'}",
        f"tun-mtu {tun_mtu(link, options)}",
        "persist-tun",
        f"writepid {PID_FILE}",
        # From 2.6 a static key's cipher is logged only at the higher level.
        f"verb {4 if is_static and version_on(end) >= (2, 6) else 3}",
        f"local {end.outer}",
        f"proto {('tcp-server' if listens else 'tcp-client') if over_tcp else 'udp'}",
        # A fixed source port would still be in TIME_WAIT when the next case starts.
        f"lport {0 if over_tcp and not listens else link.port}",
    ]
    # With a static key over UDP there is no handshake from which the listener could learn its peer.
    if not listens or (is_static and not over_tcp):
        settings.append(f"remote {peer.outer} {link.port}")
    if over_tcp and not listens:
        settings.append("connect-retry 1")
    if link.ip_version == 6 and options.device == "tun" and version_on(end) < (2, 4):
        settings.append("tun-ipv6")
    return settings


def _data_channel(end: End, options: Options) -> list[str]:
    """Leave one cipher to choose from, so that negotiation cannot pick another than the result states."""
    version = version_on(end)
    cipher = spelt(options.cipher)
    settings = [f"cipher {cipher}"]
    if not options.is_aead:
        settings.append(f"auth {spelt(options.hmac)}")
    if options.keying == "tls" and version >= (2, 5):
        settings += [f"data-ciphers {cipher}", f"data-ciphers-fallback {cipher}"]
    elif options.keying == "tls" and version >= (2, 4):
        settings.append("ncp-disable")
    if options.cipher == "bf-cbc" and version >= (2, 5, 7):
        settings.append("providers legacy default")
    if options.cipher == "bf-cbc" and options.keying == "tls":
        # Otherwise it renegotiates after every 64 MB, in mid-trial.
        settings.append("reneg-bytes 0")
    if version >= (2, 6) and not uses_dco(end, options):
        settings += ["ignore-unknown-option disable-dco", "disable-dco"]
    return settings


def spelt(algorithm: str) -> str:
    return algorithm if algorithm == "none" else algorithm.upper()


def _tuning(end: End, options: Options) -> list[str]:
    settings = []
    if options.compression != "none":
        settings.append("comp-lzo yes" if options.compression == "lzo" else "compress lz4")
        # Without this, it would only decompress.
        settings += ["allow-compression yes"] if version_on(end) >= (2, 5) else []
    if options.fragment:
        settings.append(f"fragment {options.fragment}")
    if options.mssfix is not None:
        settings.append(f"mssfix {options.mssfix}")
    if options.socket_buffer_bytes is not None:
        settings += [f"sndbuf {options.socket_buffer_bytes}", f"rcvbuf {options.socket_buffer_bytes}"]
    if options.fast_io:
        settings.append("fast-io")
    return settings


def _inline(tag: str, text: str) -> str:
    return f"<{tag}>\n{text}</{tag}>"


def _static_key(link: Link) -> dict[Place, list[str]]:
    rows = [secrets.token_hex(16) for _ in range(16)]
    key = lines("-----BEGIN OpenVPN Static key V1-----", *rows, "-----END OpenVPN Static key V1-----")
    consent = "allow-deprecated-insecure-static-crypto"
    return {
        end.place: [*([consent] if version_on(end) >= (2, 7) else []), _inline("secret", key)]
        for end, _ in link.ends
    }


def _certificates(link: Link, options: Options) -> dict[Place, list[str]]:
    # 2.3 has no elliptic curves, and starts with TLS 1.0 unless it is told otherwise.
    has_2_3 = oldest_version(link) < (2, 4)
    authority = Authority(use_rsa=has_2_3)
    settings: dict[Place, list[str]] = {}
    for position, (end, _) in enumerate(listener_first(link, options)):
        identity = authority.issue(end.place)
        listener = ["tls-server", _inline("dh", dh_parameters()) if has_2_3 else "dh none"]
        settings[end.place] = [
            *(listener if position == 0 else ["tls-client"]),
            *(["tls-version-min 1.0"] if has_2_3 and version_on(end) >= (2, 3, 3) else []),
            _inline("ca", identity.authority),
            _inline("cert", identity.certificate),
            _inline("key", identity.key),
        ]
    return settings


class OpenVpn(Tunnel[Options]):
    name = "openvpn"
    title = "OpenVPN"
    other_names = ("ovpn", "open vpn")
    summary = "OpenVPN over TUN or TAP, in userspace or with its data channel in the kernel."
    options = Options
    mtu_option = "tun_mtu"
    needs = (OPENVPN, TUN)
    other_needs = (DCO_FOR_2_6, DCO_FOR_2_7)
    tuning_options = ("tun_mtu", "fragment", "mssfix", "socket_buffer_bytes", "fast_io")

    def needs_on(self, place: Place, options: Options) -> tuple[Need, ...]:
        # Which DCO module it takes depends on the version, so that is left to the step that loads it.
        return *self.needs, PING

    def needs_in_release(self, release: tuple[int, ...], options: Options) -> tuple[Need, ...]:
        if not options.dco or release < (24, 10):
            return ()
        return (DCO_FOR_2_7 if release >= (25, 12, 3) else DCO_FOR_2_6,)

    def is_bridged(self, options: Options) -> bool:
        return options.device == "tap-bridged"

    def crosses_nat(self, options: Options) -> bool:
        return options.router_role == "initiator"

    def is_layer_2(self, options: Options) -> bool:
        return options.device != "tun"

    def traits(self, options: Options) -> Traits:
        return Traits(
            datapath="kernel" if options.dco else "userspace",
            outer_transport=options.transport,
            security="modern" if options.is_aead else security_of(options.cipher, options.hmac),
            cipher=options.cipher,
            compression=options.compression,
            overhead_bytes=options.overhead_bytes(options.tun_mtu or TUN_MTU),
        )

    def traits_on(self, link: Link, options: Options) -> Traits:
        packet_bytes = link.mtu or options.tun_mtu or TUN_MTU
        overhead_bytes = options.overhead_bytes(packet_bytes, oldest_version(link))
        return self.traits(options).model_copy(update={"overhead_bytes": overhead_bytes})

    def implementation(self, end: End, options: Options) -> str:
        return release(end, OPENVPN, "OpenVPN") + (" with DCO" if uses_dco(end, options) else "")

    def count_sessions(self, link: Link, options: Options) -> Command:
        return "grep", "-c", "Initialization Sequence Completed", _LOG

    def openings(self, link: Link, options: Options) -> list[Opening]:
        return [Opening(options.transport, link.port)]

    def up(self, link: Link, options: Options) -> list[Step]:
        check_versions(link, options)
        texts = configs(link, options)
        steps: list[Step] = [step for end, _ in link.ends for step in require_features(end, options)]
        for end, _ in listener_first(link, options):
            steps += [
                *(_require_dco(end) if uses_dco(end, options) else require_tun(end)),
                File(end.place, "openvpn.conf", texts[end.place]),
                Daemon(end.place, "openvpn", command("openvpn --config openvpn.conf")),
                *adopt_interface(link, end, tun_mtu(link, options), "OpenVPN"),
            ]
        return steps + [_wait_for_session(end, peer, options) for end, peer in link.ends]

    def evidence(self, link: Link, options: Options) -> list[Evidence]:
        evidence = []
        for end, _ in link.ends:
            claims = _claims(end, options)
            pattern = r"(?is)\A" + "".join(claims.values())
            evidence.append(Evidence(end.place, script(_WHAT_RUNS), pattern, f"it uses {', '.join(claims)}"))
            if uses_dco(end, options):
                kind = script(_KIND_OF_DEVICE, link.interface)
                evidence.append(Evidence(end.place, kind, r"\Akernel", "its kernel carries the data"))
            if options.compression != "none":
                evidence.append(Evidence(end.place, script(_BYTES_SAVED), "saved [1-9]", "it compresses"))
        return evidence


def _require_dco(end: End) -> list[Step]:
    module = dco_module(end)
    load = script('[ -d "/sys/module/$1" ] || modprobe "$2"', module.name.replace("-", "_"), module.name)
    return [Change(end.place, load, module=module)]


def _wait_for_session(end: End, peer: End, options: Options) -> Wait:
    # A ping that is sent too early costs a second.
    checks = [_PING, _IS_CONNECTED] if options.keying == "static" else [_IS_CONNECTED]
    if options.compression != "none":
        checks += [_PING, _HAS_COUNTED]
    return Wait(end.place, script(" && ".join(checks), peer.inner), "OpenVPN's session")


def _claims(end: End, options: Options) -> dict[str, str]:
    """Each with the pattern that finds it in the log of any version."""
    cipher = f"cipher '{spelt(options.cipher)}'"
    digest = f"(hash|auth) '{spelt(options.hmac)}'"
    if options.cipher == "none":
        cipher += "|--cipher none' was specified|null cipher specified"
    if options.hmac == "none":
        digest += "|--auth none' was specified|null MAC specified"
    claims = {f"the cipher {options.cipher}": f"(?=.*({cipher}))"}
    if not options.is_aead:
        claims[f"the digest {options.hmac}"] = f"(?=.*({digest}))"
    if options.compression == "none":
        claims["no compression"] = "(?!.*compression(: | init))"
    elif version_on(end) >= (2, 6):
        # Older ones do not name it, but a peer that used another could not decompress.
        claims[options.compression] = (
            f"(?=.*(compression: '{options.compression}'|{options.compression} compr))"
        )
    device = "DCO" if uses_dco(end, options) else "TUN/TAP"
    claims[f"a {device} device"] = rf"(?=.*{device} device \S+ opened)"
    return claims


TUNNEL = OpenVpn()
