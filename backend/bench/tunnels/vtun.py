"""VTun: | outer IP 20 | UDP 8 or TCP 32 | length 2 | inner packet |

A cipher adds a block that holds a sequence number, and pads to whole blocks. Nothing is authenticated.
"""

import secrets
from typing import Literal, Self

from pydantic import Field, model_validator

from backend.bench.errors import Unsupported
from backend.bench.needs import Program
from backend.bench.schema import Strict
from backend.bench.steps import Command, Daemon, File, Step, Wait, command
from backend.bench.tunnels.common import (
    IP_BYTES,
    IP_FULL,
    LEGACY_OPENSSL_CONFIG,
    TCP_BYTES,
    TUN,
    UDP_BYTES,
    UNSHARE,
    add_interface,
    cbc_block_bytes,
    is_listening,
    lines,
    over_private_folders,
    release,
    script,
    security_of,
)
from backend.bench.tunnels.contract import End, Evidence, Link, Opening, Traits, Tunnel

VTUND = Program("vtun", ("vtund", "-h"), r"VTun ver (\d[\w.]*)", None, "vtun")
LENGTH_BYTES = 2
# Its buffers hold 2048 bytes.
LARGEST_MTU = 2000
# What the configuration calls each cipher, and what the log does.
_CIPHERS = {
    "none": ("no", None),
    "bf-cbc": ("blowfish128cbc", "Blowfish-128-CBC"),
    "aes-128-cbc": ("aes128cbc", "AES-128-CBC"),
    "aes-256-cbc": ("aes256cbc", "AES-256-CBC"),
}


class Options(Strict):
    transport: Literal["udp", "tcp"] = Field(default="udp", description="What carries the tunnel")
    cipher: Literal["none", "bf-cbc", "aes-128-cbc", "aes-256-cbc"] = Field(
        default="none",
        description="The data's cipher, over TCP only. All are obsolete, since VTun authenticates no packet",
    )

    @model_validator(mode="after")
    def _check_transport(self) -> Self:
        if self.cipher != "none" and self.transport == "udp":
            raise ValueError(
                f"cannot use {self.cipher} over UDP: it then hangs up after the first lost packet. "
                "Add `transport: tcp`"
            )
        return self

    @property
    def overhead_bytes(self) -> int:
        """The largest packet takes one byte of padding."""
        cipher_bytes = 0 if self.cipher == "none" else cbc_block_bytes(self.cipher) + 1
        return IP_BYTES + (UDP_BYTES if self.transport == "udp" else TCP_BYTES) + LENGTH_BYTES + cipher_bytes


class Vtun(Tunnel[Options]):
    name = "vtun"
    title = "VTun"
    summary = "A simple tunnel in userspace, over TUN. Insecure, and OpenWrt has no package of it."
    options = Options
    needs = (VTUND, TUN, IP_FULL, UNSHARE)
    # Its programs act on the system's own folders, which a network namespace does not shield.
    in_router_script = False

    def crosses_nat(self, options: Options) -> bool:
        """Over UDP each end tells the other its port, which a NAT may change."""
        return options.transport == "tcp"

    def traits(self, options: Options) -> Traits:
        return Traits(
            datapath="userspace",
            outer_transport=options.transport,
            security=security_of(options.cipher, "none"),
            cipher=options.cipher,
            compression="none",
            overhead_bytes=options.overhead_bytes,
        )

    def implementation(self, end: End, options: Options) -> str:
        return release(end, VTUND, "VTun")

    def count_sessions(self, link: Link, options: Options) -> Command:
        return "grep", "-c", "Session .* opened", "vtund.out"

    def openings(self, link: Link, options: Options) -> list[Opening]:
        # The session always starts over TCP.
        return [Opening("tcp", link.port), Opening("udp", link.port)]

    def up(self, link: Link, options: Options) -> list[Step]:
        password = secrets.token_hex(16)
        steps: list[Step] = []
        for end, _ in link.ends:
            run = command("vtund -n -f vtund.conf")
            if options.cipher == "bf-cbc":
                _check_blowfish(end)
                steps.append(File(end.place, "openssl.cnf", LEGACY_OPENSSL_CONFIG))
                run = script('OPENSSL_CONF="$PWD/openssl.cnf" exec "$@"', *run)
            # Made beforehand, because vtund hangs up if a packet comes while its interface is down.
            add = command("ip tuntap add dev {} mode tun", link.interface)
            steps += [
                add_interface(link, end, add, _default_mtu(link, options), TUN),
                File(end.place, "vtund.conf", _config(link, end, password, options)),
            ]
            role = ("-s",) if end.place == "server" else ("tunnelbench", str(link.server.outer))
            # It would overwrite the pid file of a vtund that the device runs.
            steps.append(
                Daemon(end.place, "vtund", over_private_folders({"/var/run": "vtund-run"}, run + role))
            )
            if end.place == "server":
                steps.append(Wait(end.place, is_listening(link.port), "vtund"))
        return [*steps, Wait("router", command("grep -q opened vtund.out"), "VTun's session")]

    def evidence(self, link: Link, options: Options) -> list[Evidence]:
        logged = _CIPHERS[options.cipher][1]
        pattern = r"(?s)\A(?=.*opened)(?!.*compression)"
        pattern += f"(?=.*{logged} (en|de)cryption initialized)" if logged else "(?!.*cryption)"
        pattern += "(?=.*UDP connection)" if options.transport == "udp" else "(?!.*UDP connection)"
        claim = f"it uses the cipher {options.cipher} over {options.transport.upper()}"
        ask = command("grep -E initialized|opened vtund.out")
        return [Evidence(end.place, ask, pattern, claim) for end, _ in link.ends]


def _check_blowfish(end: End) -> None:
    """A 64-bit vtund's sequence number overruns Blowfish's short block, and wipes the start of the packet."""
    if "64" in (end.facts.model.architecture or ""):
        raise Unsupported(
            f"VTun's bf-cbc damages every packet on a 64-bit machine, which the {end.place} is. "
            "Choose aes-128-cbc."
        )


def _default_mtu(link: Link, options: Options) -> int:
    mtu = min(link.outer_mtu - options.overhead_bytes, LARGEST_MTU)
    return mtu if options.cipher == "none" else mtu - (mtu + 1) % cbc_block_bytes(options.cipher)


def _config(link: Link, end: End, password: str, options: Options) -> str:
    # The data's UDP socket takes this port, which is the one that the firewall lets in.
    port = f"port {link.port};" if options.transport == "udp" else ""
    return lines(
        f"options {{ port {link.port}; bindaddr {{ addr {end.outer}; }}; }}",
        "tunnelbench {",
        f"passwd {password};",
        f"type tun; device {link.interface}; proto {options.transport};",
        f"encrypt {_CIPHERS[options.cipher][0]}; compress no; keepalive no; stat no; speed 0; multi yes;",
        f"srcaddr {{ addr {end.outer}; {port} }};",
        "}",
    )


TUNNEL = Vtun()
