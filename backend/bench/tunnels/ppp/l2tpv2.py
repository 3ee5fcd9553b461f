"""L2TPv2 (RFC 2661): | outer IP 20 | UDP 8 | L2TP 6 | PPP 4 | inner packet |

xl2tpd holds the control connection, with the router as LAC and the server as LNS. The kernel carries the data.
"""

from backend.bench.needs import Module, Program
from backend.bench.steps import File, Step, Wait, command
from backend.bench.tunnels.common import IP_BYTES, UDP_BYTES, UNSHARE, lines, mtu_of, release
from backend.bench.tunnels.contract import End, Evidence, Link, NoOptions, Traits
from backend.bench.tunnels.ip.base import plain_traits
from backend.bench.tunnels.ppp import pppd
from backend.bench.tunnels.ppp.pppd import OPTIONS_FILE, PPP_BYTES, PPPD, PppTunnel

XL2TPD = Program("xl2tpd", ("xl2tpd", "-v"), r"xl2tpd-(\d[\w.]*)", "xl2tpd", "xl2tpd")
MODULE = Module("l2tp_ppp", "kmod-pppol2tp")
OVERHEAD_BYTES = IP_BYTES + UDP_BYTES + 6 + PPP_BYTES
_RUN = command("xl2tpd -D -c xl2tpd.conf -s /dev/null -p xl2tpd.lock -C xl2tpd.control")


class L2tpv2(PppTunnel[NoOptions]):
    name = "l2tpv2"
    title = "L2TPv2"
    other_names = ("l2tp", "xl2tpd", "l2tp v2")
    summary = "PPP over L2TP, set up by xl2tpd and carried by the kernel. Not encrypted."
    options = NoOptions
    needs = (XL2TPD, PPPD, MODULE)
    other_needs = (UNSHARE,)

    def crosses_nat(self, options: NoOptions) -> bool:
        return True

    def traits(self, options: NoOptions) -> Traits:
        return plain_traits("udp", OVERHEAD_BYTES)

    def implementation(self, end: End, options: NoOptions) -> str:
        programs = f"{release(end, XL2TPD, 'xl2tpd')} and {release(end, PPPD, 'pppd')}"
        return f"{programs} on {super().implementation(end, options)}"

    def up(self, link: Link, options: NoOptions) -> list[Step]:
        mtu = mtu_of(link, link.outer_mtu - OVERHEAD_BYTES)
        steps: list[Step] = []
        for end, peer in link.ends:
            steps += [
                File(end.place, OPTIONS_FILE, pppd.ppp_options(link, end, peer, mtu, "noauth", "noccp")),
                File(end.place, "xl2tpd.conf", _config(link, end, peer)),
                *pppd.ppp_daemon(link, end, "xl2tpd", _RUN),
            ]
            if end.place == "server":
                steps.append(Wait(end.place, command("grep -q Listening xl2tpd.out"), "xl2tpd"))
        return steps + pppd.wait_for_ppp(link)

    def evidence(self, link: Link, options: NoOptions) -> list[Evidence]:
        # Without the module, xl2tpd quietly carries the data itself.
        ask = command("grep -i kernel xl2tpd.out")
        claim = f"the kernel carries its data, which takes the module {MODULE.name}"
        return [Evidence(end.place, ask, "Using l2tp kernel support", claim) for end, _ in link.ends]


def _config(link: Link, end: End, peer: End) -> str:
    if end.place == "server":
        role = ["[lns default]", f"local ip = {end.inner}", f"ip range = {peer.inner}-{peer.inner}"]
    else:
        role = ["[lac server]", f"lns = {peer.outer}:{link.port}", "autodial = yes"]
    return lines(
        "[global]", f"listen-addr = {end.outer}", f"port = {link.port}", *role, f"pppoptfile = {OPTIONS_FILE}"
    )


TUNNEL = L2tpv2()
