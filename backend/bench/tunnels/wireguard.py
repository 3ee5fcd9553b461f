"""WireGuard: | outer IP 20 | UDP 8 | header 16 | inner packet, padded to 16 | tag 16 |"""

import base64

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from backend.bench.needs import Module, Program
from backend.bench.steps import Change, File, Step, command
from backend.bench.tunnels.common import add_interface, script
from backend.bench.tunnels.contract import End, Evidence, Link, NoOptions, Traits, Tunnel

WG = Program(
    "wg",
    ("wg", "--version"),
    r"wireguard-tools v([\w.]+)|Invalid subcommand",
    "wireguard-tools",
    "wireguard-tools",
)
MODULE = Module("wireguard", "kmod-wireguard")
# What wg-quick and OpenWrt take off, which leaves room for an outer IPv6 header: 1500 gives the usual 1420.
MTU_MARGIN_BYTES = 80
# Padding stops at the MTU, so a full-size packet has none.
OVERHEAD_BYTES = 60


class WireGuard(Tunnel[NoOptions]):
    name = "wireguard"
    title = "WireGuard"
    other_names = ("wg", "wire guard")
    summary = "The kernel's WireGuard: ChaCha20-Poly1305 over UDP."
    options = NoOptions
    needs = (WG, MODULE)

    def crosses_nat(self, options: NoOptions) -> bool:
        return True

    def traits(self, options: NoOptions) -> Traits:
        return Traits(
            datapath="kernel",
            outer_transport="udp",
            security="modern",
            cipher="chacha20-poly1305",
            compression="none",
            overhead_bytes=OVERHEAD_BYTES,
        )

    def up(self, link: Link, options: NoOptions) -> list[Step]:
        keys = {end.place: X25519PrivateKey.generate() for end, _ in link.ends}
        steps: list[Step] = []
        for end, peer in link.ends:
            add = command("ip link add dev {} type wireguard", link.interface)
            steps += [
                add_interface(link, end, add, link.outer_mtu - MTU_MARGIN_BYTES, MODULE),
                File(end.place, "wireguard.conf", _config(link, peer, keys[end.place], keys[peer.place])),
                Change(end.place, command("wg setconf {} wireguard.conf", link.interface)),
            ]
        return steps

    def evidence(self, link: Link, options: NoOptions) -> list[Evidence]:
        """WireGuard has one cipher, so it is enough that it is what carried the ping."""
        ask = script('wg show "$1" transfer | cut -f 2,3', link.interface)
        claim = "WireGuard carries both directions"
        return [Evidence(end.place, ask, r"^[1-9]\d*\s+[1-9]", claim) for end, _ in link.ends]


def _config(link: Link, peer: End, own_key: X25519PrivateKey, peer_key: X25519PrivateKey) -> str:
    return (
        "[Interface]\n"
        f"PrivateKey = {base64.b64encode(own_key.private_bytes_raw()).decode()}\n"
        f"ListenPort = {link.port}\n"
        "[Peer]\n"
        f"PublicKey = {base64.b64encode(peer_key.public_key().public_bytes_raw()).decode()}\n"
        f"Endpoint = {peer.outer}:{link.port}\n"
        f"AllowedIPs = 0.0.0.0/0{', ::/0' if link.ip_version == 6 else ''}\n"
    )


TUNNEL = WireGuard()
