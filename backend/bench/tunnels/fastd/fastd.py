"""fastd: | outer IP 20 | UDP 8 | the method's header | inner packet |

Over TUN, except with null@l2tp: there the kernel's L2TP carries Ethernet frames, and fastd only shakes hands.
"""

import re
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from backend.bench.devices.testbeds import Place
from backend.bench.errors import Unsupported
from backend.bench.needs import Need, Program
from backend.bench.schema import Strict
from backend.bench.steps import Change, Command, Daemon, File, Step, Wait, command
from backend.bench.tunnels.common import (
    ETHERNET_BYTES,
    IP_BYTES,
    TUN,
    UDP_BYTES,
    adopt_interface,
    lines,
    mtu_of,
    release,
    require_tun,
    script,
)
from backend.bench.tunnels.contract import End, Evidence, Link, Security, Traits, Tunnel
from backend.bench.tunnels.ethernet.l2tpv3 import L2TP_ETH
from backend.bench.tunnels.fastd.keys import new_secret, public_key

FASTD = Program("fastd", ("fastd", "--version"), r"fastd v?(\d[\w.]*)", "fastd", "fastd")
OFFLOADED = "null@l2tp"
_OFTEN_LEFT_OUT = ("aes128-gcm",)


@dataclass(frozen=True)
class _Method:
    cipher: str
    security: Security
    header_bytes: int


_METHODS = {
    "salsa2012+umac": _Method("salsa2012", "modern", 24),
    "null": _Method("none", "none", 1),
    "null+salsa2012+umac": _Method("none", "integrity", 24),
    "aes128-gcm": _Method("aes-128-gcm", "modern", 24),
    OFFLOADED: _Method("none", "none", 8 + ETHERNET_BYTES),
}


class Options(Strict):
    method: Annotated[
        Literal["salsa2012+umac", "null", "null+salsa2012+umac", "aes128-gcm", "null@l2tp"],
        # YAML reads the bare word as no value.
        BeforeValidator(lambda value: "null" if value is None else value),
    ] = Field(
        default="salsa2012+umac",
        description="How packets are protected. null@l2tp protects nothing, and hands them to the kernel",
    )

    @property
    def overhead_bytes(self) -> int:
        return IP_BYTES + UDP_BYTES + _METHODS[self.method].header_bytes


class Fastd(Tunnel[Options]):
    name = "fastd"
    title = "fastd"
    summary = "The small VPN daemon of Freifunk's mesh networks, over UDP."
    options = Options
    needs = (FASTD, TUN)
    other_needs = (L2TP_ETH,)

    def needs_on(self, place: Place, options: Options) -> tuple[Need, ...]:
        return (*self.needs, L2TP_ETH) if options.method == OFFLOADED else self.needs

    def crosses_nat(self, options: Options) -> bool:
        return True

    def is_layer_2(self, options: Options) -> bool:
        return options.method == OFFLOADED

    def traits(self, options: Options) -> Traits:
        return Traits(
            datapath="kernel" if options.method == OFFLOADED else "userspace",
            outer_transport="udp",
            security=_METHODS[options.method].security,
            cipher=_METHODS[options.method].cipher,
            compression="none",
            overhead_bytes=options.overhead_bytes,
        )

    def implementation(self, end: End, options: Options) -> str:
        fastd = release(end, FASTD, "fastd")
        return f"{fastd} on {super().implementation(end, options)}" if options.method == OFFLOADED else fastd

    def count_sessions(self, link: Link, options: Options) -> Command:
        return "grep", "-c", "connection with .* established", "fastd.out"

    def up(self, link: Link, options: Options) -> list[Step]:
        keys = {end.place: new_secret() for end, _ in link.ends}
        mtu = mtu_of(link, link.outer_mtu - options.overhead_bytes)
        steps: list[Step] = []
        for end, peer in link.ends:
            config = _config(link, end, peer, keys, mtu, options.method)
            steps += [
                *(_require_offload(end) if options.method == OFFLOADED else require_tun(end)),
                File(end.place, "fastd.conf", config),
                *(_require_method(end, options.method) if options.method in _OFTEN_LEFT_OUT else []),
                Daemon(end.place, "fastd", command("fastd --config fastd.conf")),
            ]
            if end.place == "server":
                # A handshake that finds nobody is not repeated for some 20 s.
                is_bound = ("grep", "-q", f":{link.port:04X} ", "/proc/net/udp")
                steps.append(Wait(end.place, is_bound, "fastd"))
        for end, _ in link.ends:
            steps += adopt_interface(link, end, mtu, "fastd")
        return steps

    def evidence(self, link: Link, options: Options) -> list[Evidence]:
        ask = command("grep -E session|offload fastd.out")
        pattern = rf"(?s)(?=.*established using method `{re.escape(options.method)}')"
        claim = f"it uses the method {options.method}"
        if options.method == OFFLOADED:
            pattern += f"(?=.*L2TP offload device `{link.interface}' initialized)"
            claim += " in the kernel"
        return [Evidence(end.place, ask, pattern, claim) for end, _ in link.ends]


def _require_method(end: End, method: str) -> list[Step]:
    refusal = f"The {end.place}'s fastd was built without {method}, as OpenWrt's is. Choose another method."
    return [Change(end.place, command("fastd --verify-config --config fastd.conf"), unsupported=refusal)]


def _require_offload(end: End) -> list[Step]:
    if end.facts.version_of(FASTD.name) < (22,):
        raise Unsupported(
            f"The {end.place} has {release(end, FASTD, 'fastd')}, and {OFFLOADED} needs 22 or later. "
            "Upgrade it, or choose another method."
        )
    return [Change(end.place, script("[ -d /sys/module/l2tp_eth ] || modprobe l2tp_eth"), module=L2TP_ETH)]


def _config(link: Link, end: End, peer: End, keys: dict[Place, str], mtu: int, method: str) -> str:
    offload = ["mode multitap;", "offload l2tp yes;", "persist interface no;"]
    remote = f"remote {peer.outer}:{link.port};" if end.place == "router" else ""
    return lines(
        f"log to stderr level {'debug' if method == OFFLOADED else 'verbose'};",
        *(offload if method == OFFLOADED else ["mode tun;"]),
        f'interface "{link.interface}";',
        f"bind {end.outer}:{link.port};",
        f"mtu {mtu};",
        f'method "{method}";',
        f'secret "{keys[end.place]}";',
        f'peer "{peer.place}" {{ key "{public_key(keys[peer.place])}"; {remote} }}',
    )


TUNNEL = Fastd()
