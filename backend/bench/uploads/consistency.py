"""Whether a result's raw output agrees with itself: a rate is bytes over seconds."""

import math
import re
from collections.abc import Iterator

from backend.bench.errors import UserError
from backend.bench.readers.paste import read_paste
from backend.bench.readers.reading import Measurement, Reading
from backend.bench.results.reports import Result, Trial
from backend.bench.units import format_bytes, format_rate
from backend.bench.uploads.archives import check_time

# Streams end at slightly different times, and a sender's clock stops before its receiver's.
TOLERANCE = 0.05
SECONDS_ROUNDING = 0.05
_PRINTED = re.compile(r"(?<![\d.])(\d{1,15}(?:\.(\d{1,6}))?) ([KMGT]?)(bits|Bytes)(/sec)?")
_UNIT = re.compile(r" [KMGT]?(?:bits|Bytes)")
_OMIT_SETTING = re.compile(r'"omit":\s*(\d{1,4})')
_OMITTED_ROW = re.compile(r"-\s*(\d{1,4}\.\d{1,4})\s+sec[^\n]{0,120}\(omitted\)")


def contradictions(result: Result) -> list[str]:
    """One sentence for each. Raw output that cannot be read contradicts nothing."""
    found = [f"Trial {trial.number}: {each}" for trial in result.trials for each in _in_trial(trial, result)]
    return list(dict.fromkeys(found))


def readings_of(trial: Trial) -> list[Reading]:
    try:
        return read_paste(trial.raw_output.encode()).readings if trial.raw_output.strip() else []
    except UserError:
        return []


def _in_trial(trial: Trial, result: Result) -> Iterator[str]:
    readings = readings_of(trial) if trial.status == "ok" and trial.throughput_bps else []
    for reading in readings:
        for measured in reading.measurements:
            if problem := _rate_against_bytes(measured, reading.text):
                yield problem
    rates = [each.receiver_bps or each.sender_bps or 0 for one in readings for each in one.measurements]
    # With other traffic the engine leaves out a warm-up, which the tool's own totals include.
    is_total = result.traffic == "tcp" and trial.tool == "iperf3"
    if is_total and any(rates) and (trial.throughput_bps or 0) > max(rates) * (1 + TOLERANCE):
        yield (
            f"it states {format_rate(trial.throughput_bps or 0)}, but its output shows "
            f"{format_rate(max(rates))}."
        )


def _rate_against_bytes(measured: Measurement, text: str) -> str | None:
    rate_bps, count = (
        (measured.receiver_bps, measured.received_bytes)
        if measured.receiver_bps
        else (measured.sender_bps, measured.sent_bytes)
    )
    seconds = measured.duration_s
    if not rate_bps or not count or not seconds:
        return None
    rate_slack, bits_slack = (
        _rounding(text, rate_bps, is_rate=True),
        _rounding(text, 8 * count, is_rate=False),
    )
    # Versions differ in whether the seconds that -O omits are in the bytes, in the time, or in neither.
    omitted = map(float, _OMIT_SETTING.findall(text) + _OMITTED_ROW.findall(text))
    seconds_slack = SECONDS_ROUNDING + max(omitted, default=0)
    fewest_bits = (rate_bps - rate_slack) * max(seconds - seconds_slack, 0) * (1 - TOLERANCE)
    most_bits = (rate_bps + rate_slack) * (seconds + seconds_slack) * (1 + TOLERANCE)
    if fewest_bits - bits_slack <= 8 * count <= most_bits + bits_slack:
        return None
    return (
        f"{format_bytes(count)} in {seconds:g} s is {format_rate(8 * count / seconds)}, "
        f"but the output says {format_rate(rate_bps)}."
    )


def _rounding(text: str, bits: float, *, is_rate: bool) -> float:
    """Half of the last digit with which this figure was printed, as `0.09 Gbits/sec` is coarse."""
    if not _UNIT.search(text):
        return 0
    check_time()
    for number, decimals, prefix, unit, per_second in set(_PRINTED.findall(text)):
        power = " KMGT".index(prefix or " ")
        unit_bits = 1000**power if unit == "bits" else 8 * 1024**power
        if bool(per_second) == is_rate and math.isclose(float(number) * unit_bits, bits, rel_tol=1e-3):
            return float(unit_bits / 2 / 10 ** len(decimals))
    return 0
