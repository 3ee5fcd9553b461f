"""A device's state as lines that do not change at rest, and what differs between two looks at it.

A line is its kind and then its text, as in `process dnsmasq`. Lines may hold addresses.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_, or_

from backend.bench.devices.sections import Sections

# The kernel makes these when a tunnel's module loads, and they cannot be deleted.
_FALLBACK = r"(?:tunl|gre|gretap|erspan|ip6tnl|ip6gre|sit|ip_vti|ip6_vti)0"
# For each kind, the lines that come and go by themselves.
_PASSING = {
    "link": rf"^\d+: {_FALLBACK}[@:]",
    # Those that a provider or an advertisement gave for a time.
    "address": r" inet6 .* dynamic ",
    "route": r" expires | proto ra |^\s*cache|^(?:local|broadcast|anycast|multicast) .* table (?:local|255)",
    "firewall": r"(?i)upnp",
    "sysctl": rf"/{_FALLBACK}/",
    "mount": r" /run/user/",
    # Locks, logs, leases and caches, and what a login or the web interface leaves. Every pppd shares one
    # database, the router's own PPPoE too, so a run may not remove it.
    "file": r"/$|\.lock$|^/tmp/(?:lock|log|state|hosts|\.uci|dhcp\.leases|resolv\.conf|luci-|\.\w*_?history)"
    r"|/run/(?:lock|log|rpcd|systemd|user|udev|sudo|motd|utmp|pppd2\.tdb)\b",
    "config": r"/etc/(?:urandom\.seed|adjtime|resolv\.conf)$",
}
# For each kind, the parts of a line that change by themselves.
_DRIFTING = {
    "link": r"^\d+: |NO-CARRIER,|,LOWER_UP| state \S+",
    "address": r"^\d+: | tentative|\\?\s+valid_lft .*",
    "route": r" linkdown",
}
# Not a zombie, which has ended: BusyBox's init takes up to a second to collect one.
_STAT = re.compile(r"([0-9]+) \((.*)\) [^ZX ] ([0-9]+) ")
_SSH_SERVERS = ("dropbear", "sshd", "sshd-session")
KINDS = ("link", "address", "route", "rule", "firewall", "sysctl", "mount", "process", "file", "config")


@dataclass(frozen=True)
class Difference:
    line: str
    is_new: bool

    def __str__(self) -> str:
        return f"{'+' if self.is_new else '-'} {self.line}"

    @property
    def summary(self) -> str:
        """Names the thing, without the addresses, comments or hashes that its line may hold."""
        kind, _, text = self.line.partition(" ")
        named = {
            "link": re.split("[@:]", text)[0],
            "sysctl": text.partition("=")[0],
            "mount": " ".join(text.split()[1:2]),
            "process": text,
            "file": text,
            "config": text[text.find("/") :],
        }
        return f"{kind} {named.get(kind, '')}".strip()


def read_state(output: str) -> list[str]:
    sections = Sections.parse(output)
    readers: dict[str, Callable[[list[str]], Iterator[str]]] = {
        "firewall": _firewall,
        "sysctl": _sysctls,
        "process": _processes,
    }
    return [
        f"{kind} {' '.join(re.sub(_DRIFTING.get(kind, '^'), '', line).split())}"
        for kind in KINDS
        for line in readers.get(kind, iter)(sections[kind].splitlines())
        if not (kind in _PASSING and re.search(_PASSING[kind], line))
    ]


def differences(before: Sequence[Sequence[str]], after: Sequence[str]) -> list[Difference]:
    """What only some of the looks `before` saw was passing, and may be there afterwards or not."""
    looks, now = [Counter(each) for each in before], Counter(after)
    gone, new = reduce(and_, looks) - now, now - reduce(or_, looks)
    found = [*(Difference(line, False) for line in gone), *(Difference(line, True) for line in new)]
    # A module brings settings of its own, and a link takes its settings along.
    settings = {each.summary for each in found if each.is_new} & {
        each.summary for each in found if not each.is_new
    }
    return [
        each
        for each in found
        # A watchdog script is in a pause at one look, and not at the next.
        if each.line != "process sleep" and (not each.line.startswith("sysctl ") or each.summary in settings)
    ]


def _firewall(lines: list[str]) -> Iterator[str]:
    """Each rule with its table and chain. iptables lists a built-in chain only once it has been used."""
    blocks: list[str] = []
    for line in filter(None, map(str.strip, lines)):
        if line.startswith("*"):
            blocks = [line[1:]]
        elif line in ("}", "COMMIT"):
            del blocks[-1:]
        elif line.endswith("{"):
            blocks.append(line.removesuffix("{").strip())
            yield " ".join(blocks)
        elif not re.match(r"#|:\w+ ACCEPT ", line):
            yield " ".join([*blocks, re.sub(r" \[[0-9:]+\]$", "", line)])


def _sysctls(lines: list[str]) -> Iterator[str]:
    return (line.removeprefix("/proc/sys/").replace(":", "=", 1) for line in lines)


def _processes(lines: list[str]) -> Iterator[str]:
    """Leaves out kernel threads, SSH's connections, and the look's own commands. The first line is its shell."""
    found = {match[1]: (match[2], match[3]) for line in lines if (match := _STAT.match(line))}
    own = {"".join(lines[:1])}
    while children := {pid for pid, (_, parent) in found.items() if parent in own} - own:
        own |= children
    pid = "".join(lines[:1])
    while pid in found and pid != "1":
        pid = found.pop(pid)[1]
    if found.get("2", ("",))[0] == "kthreadd":
        own |= {"2", *(pid for pid, (_, parent) in found.items() if parent == "2")}
    return iter(
        sorted(name for pid, (name, _) in found.items() if pid not in own and name not in _SSH_SERVERS)
    )
