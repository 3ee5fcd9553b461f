"""Reads the ciphers and digests of `openssl speed`, from its table or from `-mr`. OpenSSL counts bytes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from backend.bench.readers.contract import Found, Reader, Reading
from backend.bench.readers.lines import lines_with

PACKET_BYTES = 1408
_DEFAULT_SIZES = (16, 64, 256, 1024, 8192, 16384)
_SIGN = re.compile(r"\.[0-9]{2}k|\+[HF]:|type\s++[0-9]|OpenSSL [0-9]|version: [0-9]|built on: ")
_VERSION = re.compile(r"(?:OpenSSL|version:) ([0-9]\.[0-9]{1,2}\.[0-9][\w.-]{0,20})")
_SIZES = re.compile(r"type((?:\s++[0-9]{1,9} bytes)++)$|(?:Got: )?\+H((?::[0-9]{1,9})++)")
_RATE = r"[0-9]{1,15}\.[0-9]{1,6}"
_TABLE_ROW = re.compile(
    rf"([A-Za-z][\w()/.-]{{0,40}}+(?: [A-Za-z(][\w()/.-]{{0,20}}+){{0,3}})((?:\s++{_RATE}k?)++)$"
)
_MACHINE_ROW = re.compile(rf"\+F:[0-9]++:([^:]{{0,60}}+)((?::{_RATE})++)$")


@dataclass
class _Run:
    start: int
    end: int = 0
    version: str | None = None
    sizes: tuple[int, ...] = ()
    speeds_bps: dict[str, dict[int, float]] = field(default_factory=dict)


class OpensslSpeed(Reader):
    title = "openssl speed"
    rank = 3

    def find_runs(self, text: str) -> Iterator[Found]:
        for run in (each for each in _runs(text) if each.speeds_bps):
            own_text = text[run.start : run.end]
            reading = Reading(
                "openssl", "ok", version=run.version, cipher_speeds_bps=run.speeds_bps, text=own_text
            )
            yield Found(run.start, reading)


def read_cipher_speed_bps(text: str) -> float | None:
    """Of the first cipher."""
    return next((packet_speed_bps(each) for run in _runs(text) for each in run.speeds_bps.values()), None)


def packet_speed_bps(by_size: dict[int, float]) -> float:
    """For the block size that is nearest to a full packet."""
    return by_size[min(by_size, key=lambda size: abs(size - PACKET_BYTES))]


def _runs(text: str) -> Iterator[_Run]:
    run: _Run | None = None
    for line in lines_with(_SIGN, text):
        version, sizes = _VERSION.match(line.text), _SIZES.match(line.text)
        row = _TABLE_ROW.match(line.text) or _MACHINE_ROW.match(line.text)
        if not (version or sizes or row):
            continue
        kept_sizes: tuple[int, ...] = ()
        if run and (row[1] in run.speeds_bps if row else run.speeds_bps):
            yield run
            kept_sizes = run.sizes if row else ()
            run = None
        run = run or _Run(line.start, sizes=kept_sizes)
        run.end = line.end
        if version:
            run.version = version[1]
        elif sizes:
            run.sizes = tuple(int(each) for each in re.findall(r"[0-9]+", sizes[1] or sizes[2]))
        elif row and (speeds_bps := _speeds_bps(row[2], run.sizes)):
            run.speeds_bps[row[1]] = speeds_bps
    if run:
        yield run


def _speeds_bps(cells: str, sizes: tuple[int, ...]) -> dict[int, float]:
    rates = [8 * float(rate) * (1000 if unit else 1) for rate, unit in re.findall(rf"({_RATE})(k?)", cells)]
    # `-multi` prints no heading. Before 1.1.0 there were five sizes.
    sizes = sizes or (_DEFAULT_SIZES[: len(rates)] if len(rates) >= 5 else ())
    if len(sizes) != len(rates):
        return {}
    return {size: round(rate, 2) for size, rate in zip(sizes, rates, strict=True) if 0 < rate < 1e18}


READER = OpensslSpeed()
