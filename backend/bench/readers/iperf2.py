"""Reads the CSV of iperf 2. A caller's rows tell only what it sent, so figures come from the listener's."""

import re
from dataclasses import replace

from backend.bench.readers.intervals import Interval, sum_intervals
from backend.bench.readers.reading import Reading

_NUMBER = r"[0-9]{1,18}(?:\.[0-9]+)?"
_ROW = re.compile(
    rf"^[^,\n]*,[^,\n]*,[0-9]+,(?P<peer>[^,\n]*),[0-9]+,(?P<stream>[0-9]+),(?P<start>{_NUMBER})-(?P<end>{_NUMBER}),"
    rf"(?P<bytes>[0-9]{{1,18}}),(?P<rate>{_NUMBER})"
    rf"(?:,(?P<jitter>{_NUMBER}),(?P<lost>-?[0-9]{{1,18}}),(?P<expected>-?[0-9]{{1,18}}),)?",
    re.MULTILINE,
)


def read_iperf2(listener_text: str, caller_text: str, warmup_s: float, end_s: float) -> Reading:
    intervals: dict[tuple[str, str], Interval] = {}
    for row in _ROW.finditer(listener_text):
        udp = (int(row["expected"]), int(row["lost"]), float(row["jitter"])) if row["jitter"] else ()
        # A stream's last row is its total, which starts at 0 again.
        intervals.setdefault(
            (row["stream"], row["start"]),
            Interval(float(row["start"]), float(row["end"]), int(row["bytes"]), *udp),
        )
    measurement = sum_intervals(intervals.values(), warmup_s, end_s)
    if not measurement:
        said = _ROW.sub("", caller_text + listener_text).strip()[-200:]
        return Reading("iperf2", "failed", error=said or "the receiver counted nothing")
    sent: dict[str, float] = {}
    for row in _ROW.finditer(caller_text):
        # With UDP, the listener's own report follows.
        sent.setdefault(row["stream"], float(row["rate"]))
    return Reading("iperf2", "ok", [replace(measurement, sender_bps=sum(sent.values()) or None)])


def read_caller_address(listener_text: str) -> str | None:
    row = _ROW.search(listener_text)
    return row["peer"].removeprefix("::ffff:") if row else None
