"""How far an uploaded result is borne out: its summary by its trials, and each trial by its raw output."""

import math
import re
from typing import NamedTuple

from pydantic import ValidationError

from backend.bench.analysis.statistics import Repeats
from backend.bench.errors import UserError
from backend.bench.measure.summary import summarise
from backend.bench.readers.iperf2 import read_iperf2
from backend.bench.readers.iperf3 import read_iperf3, read_iperf3_udp
from backend.bench.readers.ping import read_ping
from backend.bench.readers.reading import Measurement, Reading
from backend.bench.results.reports import Evidence, Result, Trial
from backend.bench.uploads.archives import check_time
from backend.bench.uploads.consistency import readings_of

_FROM_TRIALS = (
    *("throughput_bps", "throughput_low_bps", "throughput_high_bps", "packet_rate_pps", "payload_bytes"),
    *("rtt_ms", "rtt_low_ms", "rtt_high_ms", "rtt_p50_ms", "rtt_p90_ms", "rtt_p99_ms"),
    *("jitter_ms", "loss_percent", "overhead_bytes", "link_utilisation_percent"),
)
_IPERF3_DOCUMENT = re.compile(r'\{(?=\s*+"start"\s*+:\s*+\{)')
# The engine adds this line where less arrived than iperf counted.
_ARRIVED = re.compile(r"^arrived_bps=([0-9]{1,15})$", re.MULTILINE)
_IPERF2_ROW = re.compile(r"^(?:[^,\n]{0,100},){6}[0-9.]{1,12}-(?P<end>[0-9]{1,6}\.[0-9]{1,6}),", re.MULTILINE)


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
