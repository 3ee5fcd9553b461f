"""OpenVPN, point to point: | outer IP | UDP or TCP | opcode | HMAC or tag | IV | counter | inner packet |"""

from backend.bench.devices.testbeds import Place
from backend.bench.needs import PING, Need
from backend.bench.steps import Change, Command, Daemon, File, Step, Wait, command
from backend.bench.tunnels.common import TUN, adopt_interface, release, require_tun, script, security_of
from backend.bench.tunnels.contract import End, Evidence, Link, Opening, Traits, Tunnel
from backend.bench.tunnels.openvpn.config import (
    DCO_FOR_2_6,
    DCO_FOR_2_7,
    OPENVPN,
    PID_FILE,
    check_versions,
    configs,
    dco_module,
    listener_first,
    oldest_version,
    require_features,
    spelt,
    tun_mtu,
    uses_dco,
    version_on,
)
from backend.bench.tunnels.openvpn.options import TUN_MTU, Options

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
