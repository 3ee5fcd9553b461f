"""tinc: | outer IP 20 | UDP 8 | sequence 4 | Ethernet 14 | inner packet | padding | HMAC 4 |

It speaks the protocol of 1.0, which 1.1 knows too, and in which cipher and digest can be chosen. It runs as a
switch, since as a router it would have to be told every address that may cross it.
"""

from typing import Literal

from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat
from pydantic import Field

from backend.bench.errors import Unsupported
from backend.bench.needs import PING, Program
from backend.bench.schema import Strict
from backend.bench.steps import Change, Command, Daemon, File, Step, Wait, command
from backend.bench.tunnels.common import (
    ETHERNET_BYTES,
    IP_BYTES,
    LEGACY_OPENSSL_CONFIG,
    TUN,
    UDP_BYTES,
    adopt_interface,
    cbc_block_bytes,
    lines,
    mtu_of,
    require_tun,
    script,
    security_of,
)
from backend.bench.tunnels.contract import End, Evidence, Link, Opening, Traits, Tunnel

# 1.1 takes its version from git, so OpenWrt's prints UNKNOWN. Only 1.1 has a protocol with a minor number.
TINCD = Program(
    "tinc", ("tincd", "--version"), r"tinc version (?:(1\.[\w.]+)|.*protocol \d+\.\d)", "tinc", "tinc"
)
HMAC_BYTES = 4
SEQUENCE_BYTES = 4
# Unless it was built for jumbo frames.
LARGEST_MTU = 1500
# tinc names algorithms by OpenSSL's numbers.
_NUMBERS = {"none": 0, "aes-256-cbc": 427, "bf-cbc": 91, "sha256": 672, "sha1": 64}
_PLACES = '-c "$PWD" --pidfile="$PWD/tincd.lock"'
# Until the keys are exchanged, tinc sends data over its TCP connection. OpenWrt's kernels for small flash count
# no datagrams, so there only the evidence shows that they were.
_PINGS_GO_OVER_UDP = (
    "count() { awk '/^Udp: [0-9]/ { print $2, $5 }' /proc/net/snmp 2>/dev/null; }; before=$(count); "
    'for each in 1 2 3 4 5; do ping -c 1 -W 1 -s "$2" "$1" || exit; done; '
    "set -- $before $(count); [ $# = 0 ] || { [ $(($3 - $1)) -ge 5 ] && [ $(($4 - $2)) -ge 5 ]; }"
)
_PING_HEADER_BYTES = 28


class Options(Strict):
    cipher: Literal["aes-256-cbc", "bf-cbc", "none"] = Field(
        default="aes-256-cbc", description="The data's cipher. bf-cbc is obsolete"
    )
    digest: Literal["sha256", "sha1", "none"] = Field(
        default="sha256", description="The hash of the HMAC, of which tinc sends 4 bytes"
    )

    @property
    def overhead_bytes(self) -> int:
        """The largest packet takes one byte of padding."""
        optional = HMAC_BYTES * (self.digest != "none") + (self.cipher != "none")
        return IP_BYTES + UDP_BYTES + SEQUENCE_BYTES + ETHERNET_BYTES + optional


class Tinc(Tunnel[Options]):
    name = "tinc"
    title = "tinc"
    summary = "tinc 1.0 or 1.1 in userspace, as a switch, with its data over UDP."
    options = Options
    needs = (TINCD, TUN, PING)
    # Its steps differ between its two versions in use.
    in_router_script = False

    def crosses_nat(self, options: Options) -> bool:
        return True

    def is_layer_2(self, options: Options) -> bool:
        return True

    def traits(self, options: Options) -> Traits:
        return Traits(
            datapath="userspace",
            outer_transport="udp",
            security=security_of(options.cipher, options.digest),
            cipher=options.cipher,
            compression="none",
            overhead_bytes=options.overhead_bytes,
        )

    def implementation(self, end: End, options: Options) -> str:
        return f"tinc {_version(end)}"

    def count_sessions(self, link: Link, options: Options) -> Command:
        return "grep", "-c", "Connection with .* activated", "tincd.out"

    def openings(self, link: Link, options: Options) -> list[Opening]:
        return [Opening("tcp", link.port), Opening("udp", link.port)]

    def up(self, link: Link, options: Options) -> list[Step]:
        keys = {end.place: rsa.generate_private_key(65537, 2048) for end, _ in link.ends}
        hosts = {end.place: _host(link, end, keys[end.place], options) for end, _ in link.ends}
        mtu = _default_mtu(link, options)
        steps: list[Step] = []
        for end, peer in link.ends:
            if options.digest == "none" and _is_1_1(end):
                raise Unsupported(
                    f"The {end.place} has tinc 1.1, which knows a datagram's sender only by its HMAC. Choose a digest."
                )
            key = keys[end.place].private_bytes(
                Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()
            )
            run = script(f"exec tincd -D -d1 {_PLACES}")
            if options.cipher == "bf-cbc":
                steps.append(File(end.place, "openssl.cnf", LEGACY_OPENSSL_CONFIG))
                run = script(f'OPENSSL_CONF="$PWD/openssl.cnf" exec tincd -D -d1 {_PLACES}')
            steps += [
                *require_tun(end),
                Change(
                    end.place, command("mkdir -p hosts"), undo=command("rm -f tincd.lock tincd.lock.socket")
                ),
                *(File(end.place, f"hosts/{place}", text) for place, text in hosts.items()),
                File(end.place, "rsa_key.priv", key.decode()),
                File(end.place, "tinc.conf", _config(link, end, peer)),
                Daemon(end.place, "tincd", run),
                *adopt_interface(link, end, mtu, "tinc"),
            ]
        ping_bytes = min(mtu_of(link, mtu), mtu) - _PING_HEADER_BYTES
        proof = script(_PINGS_GO_OVER_UDP, link.server.inner, ping_bytes)
        return [*steps, Wait("router", proof, "tinc's path over UDP")]

    def evidence(self, link: Link, options: Options) -> list[Evidence]:
        algorithms = f"cipher {_NUMBERS[options.cipher]} digest {_NUMBERS[options.digest]}"
        return [
            Evidence(
                end.place,
                _dump_nodes(end),
                # Of the options, only MSS clamping: neither TCP alone, nor the discovery that falls back to it.
                rf"\b{peer.place} .* {algorithms} maclength \d+ compression 0 options (\w+0)?8 "
                # The second bit says that it has the peer's key.
                r"status \w*[2367abef] ",
                f"it uses the cipher {options.cipher} and the digest {options.digest} over UDP",
            )
            for end, peer in link.ends
        ]


def _default_mtu(link: Link, options: Options) -> int:
    mtu = link.outer_mtu - options.overhead_bytes
    if options.cipher != "none":
        mtu -= (SEQUENCE_BYTES + ETHERNET_BYTES + mtu + 1) % cbc_block_bytes(options.cipher)
    return min(mtu, LARGEST_MTU)


def _version(end: End) -> str:
    return end.facts.tools.get(TINCD.name) or "1.1"


def _is_1_1(end: End) -> bool:
    return not _version(end).startswith("1.0")


def _dump_nodes(end: End) -> Command:
    if _is_1_1(end):
        return script(f"tinc {_PLACES} dump nodes")
    return script(
        "kill -USR2 $(cat tincd.lock) && for attempt in $(seq 500); do "
        "grep -q 'End of nodes' tincd.out && break; done; grep ' cipher ' tincd.out"
    )


def _config(link: Link, end: End, peer: End) -> str:
    return lines(
        f"Name = {end.place}",
        f"Interface = {link.interface}",
        "Mode = switch",
        "AddressFamily = ipv4",
        f"BindToAddress = {end.outer}",
        # A saturated router answers late, and would be hung up on.
        "PingTimeout = 60",
        *([f"ConnectTo = {peer.place}", "MaxTimeout = 1"] if end.place == "router" else []),
        *(["ExperimentalProtocol = no", "AutoConnect = no", "LocalDiscovery = no"] if _is_1_1(end) else []),
    )


def _host(link: Link, end: End, key: rsa.RSAPrivateKey, options: Options) -> str:
    return lines(
        f"Address = {end.outer}",
        f"Port = {link.port}",
        f"Cipher = {options.cipher}",
        f"Digest = {options.digest}",
        f"MACLength = {HMAC_BYTES}",
        # With it, a few probes lost under load send the data over TCP in mid-trial.
        "PMTUDiscovery = no",
        key.public_key().public_bytes(Encoding.PEM, PublicFormat.PKCS1).decode(),
    )


TUNNEL = Tinc()
