"""OpenVPN, point to point over TUN, in TLS mode and in userspace. The router initiates."""

from typing import Literal

from pydantic import Field

from backend.bench.errors import Unsupported
from backend.bench.needs import Module, Program
from backend.bench.schema import Strict
from backend.bench.steps import Change, Daemon, File, Step, Wait, command
from backend.bench.tunnels._certificates import Authority, Identity
from backend.bench.tunnels.contract import End, Link, Opening, Traits, Tunnel

OPENVPN = Program("openvpn", ("openvpn", "--version"), r"OpenVPN (\d[\w.]*)", "openvpn-openssl", "openvpn")
TUN = Module("tun", "kmod-tun", sign="/sys/class/misc/tun")
# OpenVPN's default, whatever the link: it keeps TCP within the outer MTU by lowering the MSS.
TUN_MTU = 1500


class Options(Strict):
    cipher: Literal["aes-256-gcm", "aes-128-gcm", "chacha20-poly1305"] = Field(
        default="aes-256-gcm", description="The data channel's cipher"
    )
    transport: Literal["udp", "tcp"] = Field(default="udp", description="What carries the tunnel")


class OpenVpn(Tunnel[Options]):
    name = "openvpn"
    title = "OpenVPN"
    summary = "OpenVPN in userspace over TUN, with TLS."
    options = Options
    needs = (OPENVPN, TUN)

    def traits(self, options: Options) -> Traits:
        return Traits(
            datapath="userspace",
            outer_transport=options.transport,
            security="modern",
            cipher=options.cipher,
            compression="none",
        )

    def openings(self, link: Link, options: Options) -> list[Opening]:
        return [Opening(options.transport, link.port)]

    def up(self, link: Link, options: Options) -> list[Step]:
        authority = Authority()
        steps: list[Step] = []
        for end, peer in link.ends:
            _check_version(end, options)
            settings = _connection(link, end, peer, options) + _data_channel(end, options)
            steps += [
                Change(end.place, ("sh", "-c", ": </dev/net/tun"), module=TUN),
                File(end.place, "openvpn.conf", _config(settings, authority.issue(end.place))),
                Daemon(end.place, "openvpn", command("openvpn --config openvpn.conf")),
                Wait(end.place, command("ip link show dev {}", link.interface), "OpenVPN's interface"),
                *link.bring_up(end, TUN_MTU),
            ]
        return steps


def _check_version(end: End, options: Options) -> None:
    oldest = (2, 5) if options.cipher == "chacha20-poly1305" else (2, 4)
    if end.facts.version_of("openvpn") < oldest:
        raise Unsupported(
            f"The {end.place} has OpenVPN {end.facts.tools['openvpn']}, and {options.cipher} needs "
            f"{oldest[0]}.{oldest[1]} or later. Upgrade it, or choose another cipher."
        )


def _connection(link: Link, end: End, peer: End, options: Options) -> list[str]:
    settings = [f"dev {link.interface}", "dev-type tun", "persist-tun", "verb 3", f"local {end.outer}"]
    settings.append(f"port {link.port}")
    over_tcp = options.transport == "tcp"
    if end.place == "server":
        return [*settings, "tls-server", "dh none", f"proto {'tcp-server' if over_tcp else 'udp'}"]
    if over_tcp:
        # A fixed source port would still be in TIME_WAIT when the next case starts.
        settings[-1:] = ["lport 0", f"rport {link.port}"]
    return [*settings, "tls-client", f"remote {peer.outer}", f"proto {'tcp-client' if over_tcp else 'udp'}"]


def _data_channel(end: End, options: Options) -> list[str]:
    """Leave one cipher to choose from, so that negotiation cannot pick another than the result states."""
    cipher = options.cipher.upper()
    version = end.facts.version_of("openvpn")
    if version < (2, 5):
        return [f"cipher {cipher}", "ncp-disable"]
    settings = [f"cipher {cipher}", f"data-ciphers {cipher}", f"data-ciphers-fallback {cipher}"]
    if version >= (2, 6):
        settings += ["ignore-unknown-option disable-dco", "disable-dco"]
    return settings


def _config(settings: list[str], identity: Identity) -> str:
    inline = {"ca": identity.authority, "cert": identity.certificate, "key": identity.key}
    return "\n".join([*settings, *(f"<{tag}>\n{pem}</{tag}>" for tag, pem in inline.items())]) + "\n"


TUNNEL = OpenVpn()
