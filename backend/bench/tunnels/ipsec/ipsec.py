"""IPsec in tunnel mode: | outer IP 20 | ESP header | inner packet | ESP trailer |

The policies are bound to the interface, so they apply only to what is routed into it.
"""

from backend.bench.errors import Unsupported
from backend.bench.needs import Module
from backend.bench.steps import Step, command
from backend.bench.tunnels.common import IP_BYTES, add_interface, kernel_is_before, number_of
from backend.bench.tunnels.contract import End, Link, Opening
from backend.bench.tunnels.ipsec.esp import ESP_PROTOCOL, Associations, EspOptions, EspTunnel

XFRM_INTERFACE = Module("xfrm_interface", "kmod-xfrm-interface", packaged_since=(21, 2))
VTI = Module("ip_vti", "kmod-ip-vti")


class Ipsec(EspTunnel):
    name = "ipsec"
    title = "IPsec"
    other_names = ("strongswan", "libreswan", "ikev2", "esp")
    summary = "The kernel's ESP in tunnel mode, behind an interface, with keys set by hand."
    other_header_bytes = IP_BYTES
    module = XFRM_INTERFACE
    needs = (*EspTunnel.needs, module)
    other_needs = (*EspTunnel.other_needs, VTI)

    def implementation(self, end: End, options: EspOptions) -> str:
        return f"{super().implementation(end, options)}, {'VTI' if uses_vti(end) else 'xfrm interface'}"

    def openings(self, link: Link, options: EspOptions) -> list[Opening]:
        return [Opening(ESP_PROTOCOL)]

    def up(self, link: Link, options: EspOptions) -> list[Step]:
        associations = Associations(link, options, "tunnel")
        mtu = options.largest_payload(link.outer_mtu - IP_BYTES)
        steps: list[Step] = []
        for end, peer in link.ends:
            make = _behind_vti if uses_vti(end) else _behind_xfrm_interface
            steps += make(link, end, peer, associations, mtu)
        return steps


def uses_vti(end: End) -> bool:
    return kernel_is_before(end, 4, 19)


def _behind_xfrm_interface(
    link: Link, end: End, peer: End, associations: Associations, mtu: int
) -> list[Step]:
    binding = f"if_id {number_of(link)}"
    port = end.facts.interface_with(end.outer)
    add = command("ip link add {} type xfrm dev {}", link.interface, port.name if port else "lo")
    # The interface comes first: a kernel or an ip that does not know if_id must fail before any policy exists.
    return [
        add_interface(link, end, add + command(binding), mtu, XFRM_INTERFACE),
        *associations.steps(end, peer, _policies(link, binding), f"{binding} flag af-unspec"),
    ]


def _behind_vti(link: Link, end: End, peer: End, associations: Associations, mtu: int) -> list[Step]:
    if link.ip_version == 6:
        raise Unsupported(
            f"IPv6 inside IPsec needs Linux 4.19 or later on the {end.place}. Upgrade it, or use gre-ipsec."
        )
    mark = number_of(link)
    add = command(
        "ip link add {} type vti local {} remote {} key {}", link.interface, end.outer, peer.outer, mark
    )
    return [
        add_interface(link, end, add, mtu, VTI),
        *associations.steps(end, peer, _policies(link, f"mark {mark}")),
    ]


def _policies(link: Link, binding: str) -> list[str]:
    networks = ["0.0.0.0/0", "::/0"] if link.ip_version == 6 else ["0.0.0.0/0"]
    return [
        f"src {network} dst {network} dir {direction} {binding}"
        for network in networks
        for direction in ("out", "in", "fwd")
    ]


TUNNEL = Ipsec()
