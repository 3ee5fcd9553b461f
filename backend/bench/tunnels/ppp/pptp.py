"""PPTP (RFC 2637): | outer IP 20 | GRE 12 | acknowledgement 4 | PPP 4 | MPPE 4, if on | inner packet |

The router calls the server's pptpd: through pppd's kernel plugin where it has that, as on OpenWrt, and
otherwise through pptp-linux, in userspace.
"""

import secrets

from pydantic import Field

from backend.bench.devices.testbeds import Place
from backend.bench.needs import Module, Need, Program
from backend.bench.schema import Strict
from backend.bench.steps import Change, File, Step, Wait, command
from backend.bench.tunnels.common import IP_BYTES, UNSHARE, is_listening, lines, mtu_of, release, script
from backend.bench.tunnels.contract import End, Evidence, Link, Opening, Traits
from backend.bench.tunnels.ip.gre import GRE_PROTOCOL
from backend.bench.tunnels.ppp import pppd
from backend.bench.tunnels.ppp.pppd import ETC_FOLDER, OPTIONS_FILE, PPP_BYTES, PPPD, PppTunnel, log_of

PLUGIN = "pptp.so"
CLIENT = Program(
    "pptp",
    script(f"ls /usr/lib/pppd/*/{PLUGIN} 2>/dev/null || pptp --version"),
    r"(pptp\.so|(?<=pptp version )[\d.]+)",
    "ppp-mod-pptp",
    "pptp-linux",
)
PPTPD = Program("pptpd", ("pptpd", "--version"), r"pptpd v([\d.]+)", "pptpd", "pptpd")
MPPE = Module("ppp_mppe", "kmod-mppe")
CONTROL_PORT = 1723
PLAIN_OVERHEAD_BYTES = IP_BYTES + 16 + PPP_BYTES
MPPE_BYTES = 4
_USER = "tunnelbench"
# Up to 23.05, OpenWrt patches MPPC into pppd. Its options for MPPE are then others, and it no longer takes MPPE's
# share off the MTU. No version tells such a pppd, so it is asked.
_ADD_MPPE_OPTIONS = (
    "if pppd require-mppe-128 --version >/dev/null 2>&1; then echo require-mppe-128; "
    f'else echo "mppe required,no40,no56,stateless"; echo "mtu $1"; fi >>{OPTIONS_FILE}'
)
_PORT_TAKEN = (
    f"TCP port {CONTROL_PORT} is taken, and PPTP can use no other. Stop the PPTP server that runs there."
)


class Options(Strict):
    mppe: bool = Field(
        default=False, description="Encrypt with MPPE (128-bit RC4), after MS-CHAPv2. Insecure"
    )


class Pptp(PppTunnel[Options]):
    """It crosses no NAT. Its GRE passes only a NAT that has a helper for PPTP."""

    name = "pptp"
    acknowledges = True
    title = "PPTP"
    summary = "PPP over GRE, with or without MPPE. Insecure either way."
    options = Options
    needs = (PPPD, CLIENT)
    other_needs = (PPTPD, MPPE, UNSHARE)

    def needs_on(self, place: Place, options: Options) -> tuple[Need, ...]:
        if place == "server":
            # pppd takes the password that it checks from /etc/ppp alone.
            return (PPPD, PPTPD, MPPE, UNSHARE) if options.mppe else (PPPD, PPTPD)
        return (*self.needs, MPPE) if options.mppe else self.needs

    def traits(self, options: Options) -> Traits:
        return Traits(
            outer_transport="ip",
            security="obsolete" if options.mppe else "none",
            cipher="rc4" if options.mppe else "none",
            compression="none",
            overhead_bytes=PLAIN_OVERHEAD_BYTES + MPPE_BYTES * options.mppe,
        )

    def traits_on(self, link: Link, options: Options) -> Traits:
        datapath = "kernel" if _has_plugin(link.router) else "userspace"
        return self.traits(options).model_copy(update={"datapath": datapath})

    def implementation(self, end: End, options: Options) -> str:
        if end.place == "server":
            carrier = release(end, PPTPD, "pptpd")
        elif _has_plugin(end):
            carrier = f"PPTP in {super().implementation(end, options)}"
        else:
            carrier = release(end, CLIENT, "pptp-linux")
        return f"{carrier} with {release(end, PPPD, 'pppd')}"

    def openings(self, link: Link, options: Options) -> list[Opening]:
        return [Opening("tcp", CONTROL_PORT), Opening(GRE_PROTOCOL)]

    def up(self, link: Link, options: Options) -> list[Step]:
        mppe_bytes = MPPE_BYTES * options.mppe
        # pppd takes MPPE's share off the MTU that it is given.
        mtu = mtu_of(link, link.outer_mtu - PLAIN_OVERHEAD_BYTES - mppe_bytes) + mppe_bytes
        password = secrets.token_hex(16) if options.mppe else None
        return [*_server(link, mtu, password), *_client(link, mtu, password), *pppd.wait_for_ppp(link)]

    def evidence(self, link: Link, options: Options) -> list[Evidence]:
        ask = ("grep", "-E", "MPPE|Connect:", log_of(link))
        if options.mppe:
            pattern, claim = "MPPE 128-bit stateless compression enabled", "it uses 128-bit MPPE"
        else:
            pattern, claim = r"(?s)\A(?!.*MPPE).*Connect:", "it runs without MPPE"
        channel, where = ("pptp", "the kernel") if _has_plugin(link.router) else ("/dev/", "userspace")
        return [
            Evidence("router", ask, pattern, claim),
            Evidence("router", ask, f"<--> {channel}", f"PPTP runs in {where}"),
        ]


def _has_plugin(end: End) -> bool:
    return end.facts.tools.get(CLIENT.name) == PLUGIN


def _require_mppe(place: Place, mtu: int) -> list[Step]:
    """Comes after the file of options."""
    return [
        Change(place, script("[ -d /sys/module/ppp_mppe ] || modprobe ppp_mppe"), module=MPPE),
        Change(place, script(_ADD_MPPE_OPTIONS, mtu - MPPE_BYTES)),
    ]


def _server(link: Link, mtu: int, password: str | None) -> list[Step]:
    end, peer = link.server, link.router
    refuse_if_taken = f'mkdir -p {ETC_FOLDER}; message=$1; shift; if "$@"; then echo "$message"; exit 1; fi'
    steps: list[Step] = [Change("server", script(refuse_if_taken, _PORT_TAKEN, *is_listening(CONTROL_PORT)))]
    settings = ["noauth", "noccp"]
    if password:
        settings = ["auth", "name server", "require-mschap-v2"]
        secret = lines(f"{_USER} server {password} *")
        steps.append(File("server", f"{ETC_FOLDER}/chap-secrets", secret))
    run = command("pptpd --fg -c pptpd.conf -o {} -p pptpd.lock -l {}", OPTIONS_FILE, end.outer)
    return [
        *steps,
        File("server", OPTIONS_FILE, pppd.ppp_options(link, end, peer, mtu, "nolock", *settings)),
        *(_require_mppe("server", mtu) if password else []),
        File("server", "pptpd.conf", lines(f"localip {end.inner}", f"remoteip {peer.inner}")),
        *pppd.ppp_daemon(link, end, "pptpd", run),
        Wait("server", is_listening(CONTROL_PORT), "pptpd"),
    ]


def _client(link: Link, mtu: int, password: str | None) -> list[Step]:
    end, peer = link.router, link.server
    if _has_plugin(end):
        channel = command("plugin {} pptp_server {}", PLUGIN, peer.outer)
    else:
        call = f"exec pptp {peer.outer} --nolaunchpppd --nohostroute --localbind {end.outer}"
        channel = ("pty", call, "nolock")
    settings = ["noccp"]
    if password:
        settings = [f"user {_USER}", f"password {password}", "refuse-eap"]
    sockets = f"/var/run/pptp/{end.outer}:{peer.outer} /var/run/pptp/{peer.outer}:*"
    return [
        File("router", OPTIONS_FILE, pppd.ppp_options(link, end, peer, mtu, "noauth", *settings)),
        *(_require_mppe("router", mtu) if password else []),
        *pppd.ppp_daemon(link, end, "pppd", ("pppd", *channel, "file", OPTIONS_FILE), sockets),
    ]


TUNNEL = Pptp()
