"""Tells the lines of iperf 2 from those of iperf3, whose rows look the same."""

import re
from collections.abc import Iterator

from backend.bench.readers.iperf.iperf2_text import read_iperf2_lines
from backend.bench.readers.iperf.iperf3_text import read_iperf3_lines
from backend.bench.readers.lines import Found, Line, lines_with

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


def find_iperf_text(text: str) -> Iterator[Found]:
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
