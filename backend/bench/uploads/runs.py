"""Which of a paste's runs count: each one once, and only those that say what a router can carry."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from backend.bench.readers.contract import Measurement, Reading
from backend.bench.uploads.archives import check_time
from backend.bench.uploads.questions import ANSWER_CHARACTERS
from backend.bench.uploads.redaction import public_text
from backend.bench.uploads.remarks import mentions_condition

# iperf sends UDP at 1.05 Mbit/s for each stream, unless it is told otherwise.
DEFAULT_UDP_BPS = 1.1e6
_NUMBERS_SHOWN = 8
_PORTS = (
    re.compile(r"port (\d{1,5}) connected (?:to|with) \S{1,100} port (\d{1,5})"),
    re.compile(r"^[\d.:+-]{14,30},[^,\n]{1,100},(\d{1,5}),[^,\n]{1,100},(\d{1,5}),", re.MULTILINE),
)
# Each by itself, since a program that rewrites JSON may put its names in any order.
_JSON_PORTS = [re.compile(rf'"{end}_port":\s*(\d{{1,5}})') for end in ("local", "remote")]
_OF_A_TOOL = re.compile(r"(?i)\d ?byte|\bPING\b")
_ROW = re.compile(r"\[ *(?:\d+|SUM)\].*(?:/sec|sender|receiver)")
_END_OF_RUN = 400
_PRINTED_RATE = re.compile(r"([\d.]{1,12}) \w{4,6}/sec")
_PEER = re.compile(
    r"(?:Connecting to host |Client connecting to |Accepted connection from |PING |\Aiperf3? -c "
    r'|"connecting_to":\s*\{\s*(?:"port":\s*\d{1,5},\s*)?"host":\s*")'
    r'([^\s,"(]{1,100})'
)


@dataclass(frozen=True)
class Run:
    """One run of a tool in one direction."""

    number: int
    """Of its reading, in the order of the paste."""
    reading: Reading
    measurement: Measurement

    @property
    def rate_bps(self) -> float | None:
        return self.measurement.receiver_bps or self.measurement.sender_bps

    @property
    def sent_bps(self) -> float:
        """An estimate where need be, so it tells runs apart and is never published."""
        measured = self.measurement
        arrived_share = max(1 - (measured.loss_percent or 0) / 100, 0.001)
        return measured.sender_bps or (measured.receiver_bps or 0) / arrived_share

    @property
    def remark(self) -> str:
        """The nearest words that name a condition, such as `With SQM:`: beside its last rows, above, or below."""
        reading = self.reading
        beside = _ROW.sub("\n", reading.text[-_END_OF_RUN:]) if "/sec" in reading.text else ""
        lines = [*beside.splitlines(), *reversed(reading.above.splitlines()), *reading.below.splitlines()]
        said = (each for each in lines if not _OF_A_TOOL.search(each) and mentions_condition(each))
        return public_text(next(said, "")).strip(" :#*<-=>")[:ANSWER_CHARACTERS]

    @property
    def peer(self) -> str | None:
        """The address that it ran against. Runs through different tunnels rarely share one."""
        match = _PEER.search(self.reading.text)
        return match[1] if match else None


def usable_runs(readings: list[Reading], protocol: str | None = None) -> tuple[list[Run], list[str]]:
    """With notes on those that were left out. `protocol` is for output that does not name its own."""
    left_out: dict[str, list[int]] = defaultdict(list)
    runs = []
    for number, reading in enumerate(readings, start=1):
        if not reading.protocol and protocol in ("tcp", "udp"):
            reading = replace(reading, protocol="tcp" if protocol == "tcp" else "udp")
        if reading.outcome == "failed" or not reading.measurements:
            left_out[f"{reading.tool} gave no figure ({error_of(reading)})"].append(number)
        else:
            runs += [Run(number, reading, each) for each in reading.measurements]
    kept = []
    for run in _once_each(runs, left_out):
        if reason := _why_useless(run):
            left_out[reason].append(run.number)
        else:
            kept.append(run)
    notes = [f"Left out {name_runs(numbers)}: {reason}." for reason, numbers in left_out.items()]
    return kept, notes


def error_of(reading: Reading) -> str:
    return " ".join(public_text(reading.error or "it did not finish").split())[:200].rstrip(".")


def name_runs(numbers: Iterable[int]) -> str:
    """`run 2`, or `runs 1, 3 and 4`."""
    names = [str(each) for each in sorted(set(numbers))]
    if len(names) > _NUMBERS_SHOWN:
        names[_NUMBERS_SHOWN - 1 :] = [f"{len(names) - _NUMBERS_SHOWN + 1} more"]
    return f"run {names[0]}" if len(names) == 1 else f"runs {', '.join(names[:-1])} and {names[-1]}"


def _once_each(runs: list[Run], left_out: dict[str, list[int]]) -> list[Run]:
    """Equal figures do not make two runs one, for a saturated link gives the same every time. Ports do."""
    kept: list[Run] = []
    seen = set()
    unpaired: dict[tuple[object, ...], int] = {}
    for run in runs:
        check_time()
        text, direction = run.reading.text, run.measurement.direction
        in_json = zip(*(each.findall(text) for each in _JSON_PORTS), strict=False)
        ports = frozenset(next(filter(None, (each.findall(text) for each in _PORTS)), in_json))
        rates = tuple(_PRINTED_RATE.findall(text)) if "/sec" in text else ()
        fingerprint = (run.measurement, run.reading.started_at, ports, rates)
        if fingerprint in seen:
            left_out["the same output was given twice"].append(run.number)
            continue
        seen.add(fingerprint)
        mirrored = frozenset((remote, local) for local, remote in ports)
        position = unpaired.pop((mirrored, direction), None) if ports else None
        if position is None or kept[position].number == run.number:
            unpaired[ports, direction] = len(kept)
            kept.append(run)
            continue
        kept[position], other = sorted((kept[position], run), key=_worth, reverse=True)
        left_out["it is another run as its other end saw it"].append(other.number)
    return kept


def _worth(run: Run) -> tuple[bool, ...]:
    return bool(run.measurement.receiver_bps), run.reading.outcome == "ok", bool(run.measurement.sender_bps)


def _why_useless(run: Run) -> str | None:
    measured = run.measurement
    if not run.rate_bps and measured.rtt_avg_ms == 0:
        return "Windows shows a time below 1 ms as 0 ms, which is no measurement. Ping from another system"
    if not run.rate_bps:
        return None if measured.rtt_avg_ms is not None else "it holds neither a rate nor a round trip"
    if run.reading.protocol != "udp":
        return None
    if run.sent_bps <= DEFAULT_UDP_BPS * (measured.streams or 1):
        return (
            "UDP was sent no faster than iperf's default of 1 Mbit/s, which says nothing about a router. "
            "Set a higher rate with -b"
        )
    if not measured.receiver_bps:
        return (
            "it shows how fast UDP was sent, but not how much arrived. Add the receiving end's output, "
            "or use iperf3 3.11 or later"
        )
    return None
