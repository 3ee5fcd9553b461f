"""What a column's heading says about its cells."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from backend.bench.errors import UserError
from backend.bench.results.metrics import METRICS
from backend.bench.tables.cells import UNIT
from backend.bench.uploads.names import option_values, parse_tunnel
from backend.bench.uploads.remarks import split_remark, understood

METRIC_ROLES = {each.stem: each for each in METRICS.values() if each.headings}
"""The metrics that a column may hold, besides a throughput."""
# For each role: what it is called in a preview, and the headings that mean it.
_ROLES = {
    "throughput": ("Throughput", ""),
    "upload": ("Throughput, upload", ""),
    "download": ("Throughput, download", ""),
    "unit": ("Unit of the column before it", "unit|units|einheit"),
    **{role: (each.label, "|".join(each.headings)) for role, each in METRIC_ROLES.items()},
    "vendor": ("Vendor", "vendor|manufacturer|brand|make|hersteller"),
    "model": (
        "Model",
        "model|router|device|hardware|router model|device model|model name|modell|gerät|modèle",
    ),
    "revision": ("Hardware revision", "hardware revision|hw revision|hw rev|hardware version|hw version"),
    "soc": ("SoC", "soc|cpu|chip|chipset|processor"),
    "firmware": ("Firmware", "firmware|os|operating system|distribution|firmware version|os version"),
    "kernel": ("Kernel", "kernel|kernel version"),
    "tunnel": ("Tunnel", "tunnel|vpn|tunnel type|vpn type|vpn protocol|tunnel protocol"),
    "cipher": ("Cipher", "cipher|encryption"),
    "transport": ("The tunnel's transport", "transport|outer transport|tunnel transport"),
    "topology": ("Topology", "topology|topologie"),
    "virtual": ("Virtual machine or not", "virtual|vm|virtual machine"),
    "traffic": ("Traffic, TCP or UDP", "traffic|traffic type"),
    "direction": ("Direction", "direction|richtung"),
    "streams": ("Streams", "streams|parallel|parallel streams|connections"),
    "payload": (
        "Payload of a packet",
        "payload|payload size|packet size|packet length|datagram size|paketgrösse",
    ),
    "measured_by": ("Which end measured", "measured by"),
    "port_speed": ("Port speed", "port speed|link speed"),
    "medium": ("Wire or Wi-Fi", "medium"),
    "duration": ("Duration", "duration"),
    "date": ("Date", "date|measured at|measured on|measured|tested|test date|timestamp|datum|day"),
    "tuned": ("Tuned or not", "tuned"),
    "condition": ("A condition, which keeps results apart", "wan|wan type|wan protocol|wan connection"),
    "note": ("Note", "note|notes|comment|comments|remark|remarks|notiz|bemerkung|kommentar"),
    "ignore": ("Left out", ""),
}
ROLES = {role: label for role, (label, _) in _ROLES.items()}
RATE_ROLES = ("throughput", "upload", "download")
_BY_HEADING = {heading: role for role, (_, all_) in _ROLES.items() for heading in all_.split("|") if heading}
_RATE_WORDS = {
    "throughput",
    "speed",
    "bitrate",
    "bandwidth",
    "goodput",
    "durchsatz",
    "geschwindigkeit",
    "débit",
}
_FILLERS = {"", "rate", "bit", "avg", "average", "mean", "iperf", "iperf3", "in"}
_QUALIFIERS = {
    "upload": ("direction", "upload"),
    "up": ("direction", "upload"),
    "download": ("direction", "download"),
    "down": ("direction", "download"),
    "tcp": ("traffic", "tcp"),
    "udp": ("traffic", "udp"),
    "sender": ("measured_by", "sender"),
    "receiver": ("measured_by", "receiver"),
}
_SYMBOLS = "|".join(re.escape(each.unit.symbol) for each in METRIC_ROLES.values())
_TRAILING_UNIT = re.compile(rf"(?:^|[\s_,/(\[])(?:in )?({UNIT}|{_SYMBOLS})[)\]]?:?$", re.IGNORECASE)
_STREAMS = re.compile(r"\b(\d{1,3}|single|one) (?:parallel )?streams?\b")
_LONGEST_HEADING = 100


@dataclass(frozen=True)
class Meaning:
    role: str | None = None
    unit: str = ""
    says: Mapping[str, str] = field(default_factory=dict)
    """What holds for each figure below, by role: `WireGuard download` names a tunnel and a direction."""
    remark: str = ""
    """The conditions that hold for each figure below, such as `with cake`."""


@lru_cache(maxsize=1024)
def understand(heading: str) -> Meaning:
    """A heading that has a word too many is not understood: `CPU load` is no SoC, and `Max speed` no mean."""
    if len(heading) > _LONGEST_HEADING:
        return Meaning()
    plain, (rest, remark) = _without_remark(heading), split_remark(heading)
    if plain.role or not remark:
        return plain
    if understood(f"{heading}: yes"):
        return Meaning("condition")
    meaning = _without_remark(rest)
    # `SQM download (Mbit/s)` may be the shaper's rate, and `Ping with SQM` holds for only one of a row's figures.
    is_rate = meaning.role == "throughput" and ("tunnel" in meaning.says or not re.fullmatch(r"\w+", remark))
    return replace(meaning, role=meaning.role if is_rate else None, remark=remark)


def _without_remark(heading: str) -> Meaning:
    found = _TRAILING_UNIT.search(heading)
    unit, name = (found[1], heading[: found.start()]) if found else ("", heading)
    words = re.findall(r"[^\W_]+", name.casefold())
    if role := _BY_HEADING.get(" ".join(words)):
        # `CPU (%)` is a load.
        is_share = role in METRIC_ROLES and METRIC_ROLES[role].unit.symbol == "%"
        return Meaning() if unit == "%" and not is_share else Meaning(role, unit)
    qualifiers = [_QUALIFIERS[word] for word in words if word in _QUALIFIERS]
    rest = " ".join(word for word in words if word not in {*_RATE_WORDS, *_FILLERS, *_QUALIFIERS})
    if streams := _STREAMS.search(rest):
        qualifiers.append(("streams", streams[1] if streams[1].isdigit() else "1"))
        rest = rest.replace(streams[0], "").strip()
    if tunnel := tunnel_named(rest):
        qualifiers.insert(0, ("tunnel", rest))
    says = dict(qualifiers)
    has_rate_unit = bool(re.match(r"[kmgt]i?b|bit|bps", unit, re.IGNORECASE))
    # In `OpenVPN TCP`, TCP may be the traffic or what the tunnel runs over.
    if tunnel and "traffic" in says and "tcp" in option_values(tunnel, "transport"):
        return Meaning(None, unit, {name: value for name, value in says.items() if name != "traffic"})
    if (
        (tunnel or not rest)
        and len(says) == len(qualifiers)
        and (has_rate_unit or (not unit and (says or _RATE_WORDS & set(words))))
    ):
        return Meaning("throughput", unit, says)
    return Meaning(None, unit)


def role_by_cells(cells: Sequence[str]) -> str | None:
    """For a heading such as `Test` or `Type`, where every cell is of one kind."""
    words = {cell.casefold() for cell in cells}
    if all(_QUALIFIERS.get(word, ("",))[0] == "direction" for word in words):
        return "direction"
    if all(re.fullmatch(r"v\d{1,2}", word) for word in words):
        return "revision"
    # `none` or `NAT` alone may be about anything.
    return "tunnel" if all(map(tunnel_named, words)) and any(map(tells_cases_apart, words)) else None


def looks_like_model(cell: str) -> bool:
    """As `E8450` and `AX-3000` do, and no word for a total."""
    return bool(re.search(r"[A-Za-z]-?\d|\d[A-Za-z]", re.sub(r"\(.*", "", cell)))


def tells_cases_apart(cell: str) -> bool:
    return cell.casefold() in _QUALIFIERS or tunnel_named(cell) not in (None, "none")


@lru_cache(maxsize=4096)
def tunnel_named(text: str) -> str | None:
    try:
        return parse_tunnel(text).name if text else None
    except UserError:
        return None
