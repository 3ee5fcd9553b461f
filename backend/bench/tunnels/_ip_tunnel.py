"""What the tunnels of `ip tunnel` share. That command, unlike `ip link add type`, is in OpenWrt's ip-tiny."""

from typing import ClassVar

from backend.bench.needs import Module
from backend.bench.steps import Change, Step, command
from backend.bench.tunnels.contract import Link, NoOptions, Opening, Traits, Tunnel


class IpTunnel(Tunnel[NoOptions]):
    options = NoOptions
    module: ClassVar[Module]
    protocol: ClassVar[int]
    overhead_bytes: ClassVar[int]

    def traits(self, options: NoOptions) -> Traits:
        return Traits(
            datapath="kernel", outer_transport="ip", security="none", cipher="none", compression="none"
        )

    def openings(self, link: Link, options: NoOptions) -> list[Opening]:
        return [Opening(self.protocol)]

    def up(self, link: Link, options: NoOptions) -> list[Step]:
        steps: list[Step] = []
        for end, peer in link.ends:
            add = "ip tunnel add {} mode {} local {} remote {} ttl 64"
            steps.append(
                Change(
                    end.place,
                    command(add, link.interface, self.name, end.outer, peer.outer),
                    undo=command("ip link del {}", link.interface),
                    module=self.module,
                )
            )
            steps += link.bring_up(end, link.outer_mtu - self.overhead_bytes)
        return steps
