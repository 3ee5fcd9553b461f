"""What L2TPv2 and PPTP share: a pppd on each end that changes nothing but its own interface."""

from backend.bench.needs import Program, is_met
from backend.bench.steps import Change, Command, Daemon, Step, Wait
from backend.bench.tunnels.common import UNSHARE, lines, over_private_folders, script
from backend.bench.tunnels.contract import End, Link, OptionsT, Tunnel

PPPD = Program("pppd", ("pppd", "--version"), r"pppd version ([\d.]+)", "ppp", "ppp")
# Address, control and protocol, none of them compressed.
PPP_BYTES = 4
OPTIONS_FILE = "ppp.options"
# In the run's folder. A pppd that is kept apart sees it as /etc/ppp.
ETC_FOLDER = "ppp-etc"

# What pppd and PPTP's call manager make for all their kind, and never remove.
_SHARED_FILES = "/var/run/pppd2.tdb /var/run/pppd/pppd2.tdb /var/run/pppd /var/run/pptp"
_PREPARE = f'touch "$1" && for each in {_SHARED_FILES}; do [ -e $each ] || echo $each; done >ppp.absent'
# pppd is still saying goodbye when its parent has gone, and PPTP's call manager leaves its parent at once.
# So they are found by a variable that only this tunnel's processes inherit.
_END_STRAGGLERS = (
    'for attempt in $(seq 50); do found=$(grep -ls "TUNNELBENCH_LINK=$1" /proc/[0-9]*/environ | cut -d / -f 3); '
    '[ -n "$found" ] || ip link show dev "$1" >/dev/null 2>&1 || { '
    'rm -f "/var/run/$1.pid" "/var/run/pppd/$1.pid" $2; exec >/dev/null 2>&1; '
    "pidof pppd || rm -f $(cat ppp.absent); rmdir $(cat ppp.absent); exit 0; }; "
    '[ -z "$found" ] || kill -9 $found 2>/dev/null; done; exit 1'
)


class PppTunnel(Tunnel[OptionsT]):
    # Its programs act on the system's own folders, which a network namespace does not shield.
    in_router_script = False

    def count_sessions(self, link: Link, options: OptionsT) -> Command:
        return "grep", "-c", "remote IP address", log_of(link)


def is_kept_apart(end: End) -> bool:
    """A server is apt to have hooks and options of its own in /etc/ppp. OpenWrt has no hooks there."""
    return end.place == "server" and is_met(UNSHARE, end.facts)


def ppp_options(link: Link, end: End, peer: End, mtu: int, *more: str) -> str:
    """Overrides whatever /etc/ppp/options may say about the same things."""
    return lines(
        f"{end.inner}:{peer.inner}",
        f"ifname {link.interface}",
        f"logfile {log_of(link)}",
        f"mtu {mtu}",
        f"mru {mtu}",
        "+ipv6" if link.ip_version == 6 else "noipv6",
        *("nodetach", "nodefaultroute", "noproxyarp"),
        *("noaccomp", "nopcomp", "novj", "nobsdcomp", "nodeflate"),
        # A saturated router misses echoes, and would hang up in mid-trial.
        *("lcp-echo-interval 0", "lcp-echo-failure 0"),
        *("lcp-restart 1", "lcp-max-configure 30", "ipcp-restart 1"),
        *(f"{hook}-script /bin/true" for hook in _hooks(end)),
        *more,
    )


def _hooks(end: End) -> list[str]:
    if is_kept_apart(end):
        return []
    newer = ["ipv6-up", "ipv6-down"] if end.facts.version_of(PPPD.name) >= (2, 5) else []
    return ["ip-up", "ip-down", *newer]


def ppp_daemon(link: Link, end: End, name: str, run: Command, stale_files: str = "") -> list[Step]:
    """`run` is pppd, or starts it. `stale_files` is a glob of what it leaves behind when it is killed."""
    if is_kept_apart(end):
        run = over_private_folders({"/etc/ppp": ETC_FOLDER, "/var/run": "ppp-run"}, run)
    return [
        Change(
            end.place,
            script(_PREPARE, log_of(link)),
            undo=script(_END_STRAGGLERS, link.interface, stale_files),
            must_undo=True,
        ),
        Daemon(end.place, name, ("env", f"TUNNELBENCH_LINK={link.interface}", *run)),
    ]


def wait_for_ppp(link: Link) -> list[Step]:
    ready = 'grep -q "remote IP address" "$1"'
    if link.ip_version == 6:
        ready += ' && grep -q "remote LL address" "$1"'
    # The log is what a failed wait then shows.
    until = script(f'{ready} || {{ tail -n 20 "$1"; exit 1; }}', log_of(link))
    return [Wait(end.place, until, "the PPP session") for end, _ in reversed(link.ends)]


def log_of(link: Link) -> str:
    return f"{link.interface}.ppp.log"
