"""How far an uploaded result is borne out: its summary by its trials, and each trial by its raw output."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from pydantic import ValidationError

from backend.bench.analysis.statistics import Repeats
from backend.bench.errors import UserError
from backend.bench.measure.summary import summarise
from backend.bench.readers.contract import Measurement, Reading
from backend.bench.readers.iperf.iperf2 import read_iperf2
from backend.bench.readers.iperf.iperf3 import read_iperf3, read_iperf3_udp
from backend.bench.readers.paste import read_paste
from backend.bench.readers.ping import read_ping
from backend.bench.results.metrics import METRIC_FIELDS
from backend.bench.results.reports import Evidence, Result, Trial
from backend.bench.units import format_bytes, format_rate
from backend.bench.uploads.limits import check_time

_FROM_TRIALS = (*METRIC_FIELDS, "payload_bytes")
_IPERF3_DOCUMENT = re.compile(r'\{(?=\s*+"start"\s*+:\s*+\{)')
# The engine adds this line where less arrived than iperf counted.
_ARRIVED = re.compile(r"^arrived_bps=([0-9]{1,15})$", re.MULTILINE)
_IPERF2_ROW = re.compile(r"^(?:[^,\n]{0,100},){6}[0-9.]{1,12}-(?P<end>[0-9]{1,6}\.[0-9]{1,6}),", re.MULTILINE)
# Streams end at slightly different times, and a sender's clock stops before its receiver's.
TOLERANCE = 0.05
SECONDS_ROUNDING = 0.05
_PRINTED = re.compile(r"(?<![\d.])(\d{1,15}(?:\.(\d{1,6}))?) ([KMGT]?)(bits|Bytes)(/sec)?")
_UNIT = re.compile(r" [KMGT]?(?:bits|Bytes)")
_OMIT_SETTING = re.compile(r'"omit":\s*(\d{1,4})')
_OMITTED_ROW = re.compile(r"-\s*(\d{1,4}\.\d{1,4})\s+sec[^\n]{0,120}\(omitted\)")


class Verdict(NamedTuple):
    result: Result
    evidence: Evidence
    remark: str | None = None


def verify(stated: Result, *, has_plan: bool) -> Verdict:
    if not stated.trials:
        has_figure = stated.throughput_bps is not None or stated.rtt_ms is not None
        return Verdict(stated, "typed", "it has no trials, so it counts as typed." if has_figure else None)
    result = _following_from_trials(stated)
    remark = (
        None if result is stated else "its summary did not follow from its trials, and was worked out again."
    )
    good = [each for each in result.trials if each.status == "ok"]
    unproven = [each for each in good if not _reads_as_the_engine_did(each, result)]
    if not all(map(_reads_as_a_paste, unproven)):
        typed = "its raw output does not give its trials' figures, so it counts as typed."
        return Verdict(result, "typed", f"{remark} Also, {typed}" if remark else typed)
    if remark or unproven or not has_plan:
        reason = remark or "it lacks a plan, or output as the engine keeps it."
        return Verdict(result, "raw-output", f"{reason} It counts as backed by raw output.")
    return Verdict(result, "engine")


def _following_from_trials(stated: Result) -> Result:
    """The same object if nothing is amiss."""
    repeats = Repeats(len(stated.trials), stated.conditions.precision_percent)
    try:
        worked_out = summarise(stated, stated.trials, repeats)
    except (ValidationError, OverflowError):
        raise UserError(
            f"The report's result {stated.id} has a trial that cannot be ok: its figure is missing or "
            "impossible, or its path was refuted. Upload the report as tunnelbench wrote it."
        ) from None
    if (
        all(_agree(getattr(stated, name), getattr(worked_out, name)) for name in _FROM_TRIALS)
        and (stated.status != "ok" or worked_out.status == "ok")
        and (not stated.path_verified or worked_out.path_verified)
    ):
        return stated
    # Trials cannot show that a run was cut short, nor which end measured.
    kept = ["measured_by"] * (stated.measured_by == "sender") + ["status", "message"] * (
        stated.status == "partial"
    )
    return worked_out.model_copy(
        update={name: getattr(stated, name) for name in kept if worked_out.status != "failed"}
    )


def _reads_as_the_engine_did(trial: Trial, result: Result) -> bool:
    check_time()
    if trial.rtt_ms is not None and not _agree(trial.rtt_ms, _first(read_ping(trial.raw_output)).rtt_avg_ms):
        return False
    if trial.throughput_bps is None:
        return True
    arrived = _ARRIVED.search(trial.raw_output)
    most_bps = int(arrived[1]) if arrived else math.inf
    return any(
        _agree(trial.throughput_bps, each.receiver_bps and min(each.receiver_bps, most_bps))
        and _agree(trial.loss_percent, each.loss_percent)
        and _agree(trial.jitter_ms, each.jitter_ms)
        for each in map(_first, _engine_readings(trial, result))
    )


def _engine_readings(trial: Trial, result: Result) -> list[Reading]:
    """The engine keeps the caller's output and then, where it needs it, the listener's."""
    text, warmup_s = trial.raw_output, result.conditions.warmup_s or 0
    end_s = warmup_s + (result.conditions.duration_s or 0)
    if trial.tool == "iperf2":
        return [read_iperf2(_listener_rows(text, end_s), "", warmup_s, end_s)]
    if result.traffic == "tcp":
        return [read_iperf3(text)]
    documents = ["{" + each for each in _IPERF3_DOCUMENT.split(text, maxsplit=3)[1:]]
    return [read_iperf3_udp(documents[0], documents[1], warmup_s, end_s)] if len(documents) == 2 else []


def _listener_rows(text: str, end_s: float) -> str:
    """The caller prints only totals, and runs half a second longer than the trial."""
    first = next((row for row in _IPERF2_ROW.finditer(text) if float(row["end"]) <= end_s + 0.2), None)
    return text[first.start() :] if first else ""


def _reads_as_a_paste(trial: Trial) -> bool:
    found = [each for reading in readings_of(trial) for each in reading.measurements]
    rates = [each.receiver_bps or each.sender_bps for each in found]
    return (trial.throughput_bps is None or any(_agree(trial.throughput_bps, each) for each in rates)) and (
        trial.rtt_ms is None or any(_agree(trial.rtt_ms, each.rtt_avg_ms) for each in found)
    )


def _first(reading: Reading) -> Measurement:
    return reading.measurements[0] if reading.outcome == "ok" and reading.measurements else Measurement()


def _agree(one: float | None, other: float | None) -> bool:
    return one is other if one is None or other is None else math.isclose(one, other, rel_tol=1e-6)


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
