"""One reader for iperf3 and iperf 2, whose rows look the same, in each form that they print."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from backend.bench.readers.contract import Found, JsonObject, Reader, Reading
from backend.bench.readers.iperf import iperf3
from backend.bench.readers.iperf.iperf2 import find_iperf2_csv
from backend.bench.readers.iperf.iperf2_text import read_iperf2_lines
from backend.bench.readers.iperf.iperf3_text import IDLE_SERVER_STOPPED, read_iperf3_lines
from backend.bench.readers.json_objects import at
from backend.bench.readers.lines import Line, lines_with

_ONLY_IPERF3 = (
    r"Connecting to host |Reverse mode, remote|Accepted connection from |Server listening on [0-9]|iperf Done"
    r"|iperf3(?:\.exe)?: |iperf 3\.[0-9]|Server output:|Starting Test: |Test Complete\.|Target Bitrate: |TCP MSS: "
    r"|Time: \w{3}, |- - - - - - - -| connected to \S++ port |Transfer\s++Bitrate|Bandwidth\s++Retr"
)
_ONLY_IPERF2 = (
    r"Client connecting to |Server listening on (?:TCP|UDP)| connected with \S++ port |Server Report:"
    r"| byte datagrams|connect failed: |write failed: |recv failed: |Write/Err|Reads=|iperf2?(?:\.exe)? -"
)
_SIGN = re.compile(rf"{_ONLY_IPERF3}|{_ONLY_IPERF2}|s/sec|\] Interval|\] Sent [0-9]")
_IS_IPERF3 = re.compile(rf"{_ONLY_IPERF3}|s/sec.*\b(?:sender|receiver)\b")
_IS_IPERF2 = re.compile(rf"{_ONLY_IPERF2}|\.(?:[0-9]|[0-9]{{4}}) ++sec ")
_WG_BENCH_ADDRESS = re.compile(r"169\.254\.200\.2\b")
_WG_BENCH_HEADING = re.compile(r"Routers? details:")


class Iperf(Reader):
    title = "iperf3, iperf 2"
    rank = 1
    json_start = r'"(?:start|end)"\s*+:\s*+\{'
    event_start = r'"event"\s*+:\s*+"\w++"\s*+,\s*+"data"\s*+:\s*+\{?'
    nested_copies = ("server_output_json",)

    def find_runs(self, text: str) -> Iterator[Found]:
        return chain(_find_in_text(text), find_iperf2_csv(text))

    def read_json(self, found: JsonObject) -> Reading | None:
        if found.value is None:
            return (
                replace(iperf3.read_iperf3(found.text), text=found.text) if '"start"' in found.text else None
            )
        if not {"start", "end"} <= found.value.keys():
            return None
        return replace(iperf3.read_document(found.value), text=found.text)

    def read_events(self, events: list[JsonObject]) -> Iterator[Reading]:
        runs: list[list[JsonObject]] = [[]]
        for event in events:
            if at(event.value, "event") == "start":
                runs.append([])
            if at(event.value, "data") is not None:
                runs[-1].append(event)
        return map(iperf3.read_events, filter(None, runs))


def _find_in_text(text: str) -> Iterator[Found]:
    of_iperf2: list[Line] = []
    of_iperf3: list[Line] = []
    owner = of_iperf3
    undecided: list[Line] = []
    for line in lines_with(_SIGN, text):
        if _IS_IPERF3.search(line.text):
            owner = of_iperf3
        elif _IS_IPERF2.search(line.text):
            owner = of_iperf2
        elif "] Interval" in line.text:
            # A heading belongs to the rows below it.
            undecided.append(line)
            continue
        owner += [*undecided, line]
        undecided = []
    yield from read_iperf3_lines(of_iperf3, text)
    yield from read_iperf2_lines(of_iperf2, text)


def without_echoes(readings: list[Reading]) -> list[Reading]:
    """iperf3 repeats an error beside its JSON, may repeat a stream as one document, and logs its own end."""
    kept: list[Reading] = []
    for reading in readings:
        if kept and kept[-1].tool == reading.tool == "iperf3":
            last = kept[-1]
            if not reading.protocol and (reading.error or "").startswith(IDLE_SERVER_STOPPED):
                continue
            if last.error and last.text.startswith("{") and _is_bare_error(reading):
                continue
            if '"event"' in last.text[:20] and '"event"' not in reading.text[:20] and _is_same(last, reading):
                continue
            if reading.error and reading.text.startswith("{") and _is_bare_error(last):
                kept.pop()
        kept.append(reading)
    return kept


def _is_bare_error(reading: Reading) -> bool:
    return reading.outcome == "failed" and not reading.protocol and not reading.text.startswith("{")


def _is_same(one: Reading, other: Reading) -> bool:
    return replace(one, text="") == replace(other, text="")


def is_wg_bench(text: str, readings: list[Reading]) -> bool:
    """By its tunnel's address or, where that was removed, by its heading and port."""
    has_heading = bool(_WG_BENCH_HEADING.search(text))
    measured = [each for each in readings if each.measurements]
    return bool(measured) and all(
        each.tool == "iperf3"
        and (_WG_BENCH_ADDRESS.search(each.text) or (has_heading and "port 4242" in each.text))
        for each in measured
    )


READER = Iperf()
