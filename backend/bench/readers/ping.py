"""Reads the summary of ping from iputils, BusyBox or BSD."""

import re

from backend.bench.readers.reading import Measurement, Reading

_COUNTS = re.compile(r"\b([0-9]{1,9}) packets transmitted, ([0-9]{1,9}) (?:packets )?received")
_REPLY = re.compile(r" time=([0-9]{1,9}(?:\.[0-9]{1,9})?) ms[ \r]*$", re.MULTILINE)
_TIMES = re.compile(r"min/avg/max\S{0,10} = [0-9.]{1,15}/([0-9]{1,9}(?:\.[0-9]{1,9})?)/")


def read_ping(text: str) -> Reading:
    counts, times = _COUNTS.search(text), _TIMES.search(text)
    if not counts or not int(counts[1]):
        return Reading("ping", "failed", error=text.strip()[-200:] or "it printed nothing")
    sent, received = int(counts[1]), int(counts[2])
    # From the counts, because BusyBox rounds its percentage down to a whole number.
    loss_percent = 100 * max(sent - received, 0) / sent
    if not received or not times:
        return Reading("ping", "failed", [Measurement(loss_percent=loss_percent)], "no reply came back")
    samples = tuple(float(each) for each in _REPLY.findall(text))
    return Reading(
        "ping",
        "ok",
        [Measurement(loss_percent=loss_percent, rtt_avg_ms=float(times[1]), rtt_samples_ms=samples)],
    )
