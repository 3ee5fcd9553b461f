"""GRE under IPsec in transport mode: | outer IP 20 | ESP header | GRE 4 | key 4 | inner packet | ESP trailer |

The GRE key is what lets the policies match this tunnel and no other between the same two hosts.
"""

from backend.bench.steps import Step, command
from backend.bench.tunnels.common import IP_BYTES, add_interface, number_of
from backend.bench.tunnels.contract import Link, Opening
from backend.bench.tunnels.ip.gre import GRE_MODULE, GRE_PROTOCOL
from backend.bench.tunnels.ipsec.esp import ESP_PROTOCOL, Associations, EspOptions, EspTunnel

KEYED_GRE_BYTES = 8


class GreIpsec(EspTunnel):
    name = "gre-ipsec"
    title = "GRE over IPsec"
    other_names = ("ipsec gre",)
    summary = "GRE protected by the kernel's ESP in transport mode, with keys set by hand."
    other_header_bytes = IP_BYTES + KEYED_GRE_BYTES
    module = GRE_MODULE
    needs = (*EspTunnel.needs, module)

    def openings(self, link: Link, options: EspOptions) -> list[Opening]:
        # A packet passes the firewall again once it is decrypted.
        return [Opening(ESP_PROTOCOL), Opening(GRE_PROTOCOL)]

    def up(self, link: Link, options: EspOptions) -> list[Step]:
        associations, key = Associations(link, options, "transport"), number_of(link)
        mtu = options.largest_payload(link.outer_mtu - IP_BYTES) - KEYED_GRE_BYTES
        steps: list[Step] = []
        for end, peer in link.ends:
            policies = [
                f"src {end.outer} dst {peer.outer} proto {GRE_PROTOCOL} key {key} dir out",
                f"src {peer.outer} dst {end.outer} proto {GRE_PROTOCOL} key {key} dir in",
            ]
            add = "ip tunnel add {} mode gre local {} remote {} key {} ttl 64"
            steps += [
                *associations.steps(end, peer, policies),
                add_interface(
                    link, end, command(add, link.interface, end.outer, peer.outer, key), mtu, GRE_MODULE
                ),
            ]
        return steps


TUNNEL = GreIpsec()
