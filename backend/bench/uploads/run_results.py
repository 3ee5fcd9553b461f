"""Runs of one kind become the trials of one result."""

import re
import statistics
from dataclasses import dataclass
from typing import Literal, NamedTuple
from uuid import uuid5

from backend.bench.analysis.statistics import Repeats
from backend.bench.devices.facts import Firmware, Model
from backend.bench.measure.rate_search import MAX_LOSS_PERCENT
from backend.bench.measure.summary import summarise
from backend.bench.plans import Direction, Topology
from backend.bench.results.conditions import Conditions, DeviceConditions
from backend.bench.results.metrics import METRICS
from backend.bench.results.reports import Caveat, Result, Trial
from backend.bench.units import format_rate
from backend.bench.uploads.interpretation import Upload, possible_time
from backend.bench.uploads.names import NamedTunnel
from backend.bench.uploads.redaction import public_text
from backend.bench.uploads.remarks import Stated, condition_fields
from backend.bench.uploads.runs import Run, error_of, name_runs

# Text does not say what rate UDP was told to send at. Runs that sent within this share count as repeats.
SAME_RATE_SHARE = 0.05
REACHED_SHARE = 0.97
UNCOUNTED_SHARE = 0.1
UNLIKE_RATIO = 1.5
LONGEST_OUTPUT = 500_000
_KEPT_AT_EACH_END = 50_000
_OWN_ADDRESS = re.compile(r"(?:::ffff:)?127(?:\.\d+){3}|::1|localhost")


@dataclass(frozen=True)
class Setting:
    """What holds for all runs of a paste."""

    model: Model
    firmware: Firmware
    topology: Topology
    virtual: bool
    client_side: Literal["router", "far"] | None
    medium: Literal["wire", "wifi"] | None
    link_speed_bps: int | None


class SetUp(NamedTuple):
    """What may differ between its runs."""

    tunnel: NamedTunnel
    stated: Stated


def results_of(
    runs: list[Run], set_up: SetUp, setting: Setting, upload: Upload
) -> tuple[list[Result], list[str]]:
    """With notes on the runs that were left out."""
    results, notes = [], []
    for alike in _by_kind(runs):
        whole = [run for run in alike if run.reading.outcome == "ok"]
        if whole and (broken := [run.number for run in alike if run.reading.outcome != "ok"]):
            notes.append(f"Left out {name_runs(broken)}: it did not finish, and others of its kind did.")
        results.append(_result(whole or alike, set_up, setting, upload))
    if unknown := [run.number for run in runs if run.rate_bps and not run.reading.direction_known]:
        notes.append(
            f"The direction of {name_runs(unknown)} is unknown: the output's first lines are missing."
        )
    return results, notes


def has_unlike_repeats(runs: list[Run]) -> bool:
    """Whether runs that look like repeats differ as a run with a tunnel does from one without."""
    for alike in _by_kind(runs, apart_if_undirected=False):
        rates = [run.rate_bps for run in alike if run.rate_bps and run.reading.outcome == "ok"]
        if rates and max(rates) > UNLIKE_RATIO * min(rates):
            return True
    return False


def _by_kind(runs: list[Run], *, apart_if_undirected: bool = True) -> list[list[Run]]:
    """Runs of unknown direction may be an upload and a download, whose mean nobody measured."""
    kinds: dict[tuple[object, ...], list[list[Run]]] = {}
    for run in runs:
        reading, measured = run.reading, run.measurement
        kind = (
            *(reading.tool, reading.protocol, reading.ip_version, reading.direction_known),
            run.number if apart_if_undirected and not reading.direction_known else None,
            *(measured.direction, measured.simultaneous, measured.streams),
            *(measured.payload_bytes, measured.offered_bps),
            *(bool(measured.receiver_bps), bool(run.rate_bps)),
        )
        groups = kinds.setdefault(kind, [])
        group = next((each for each in groups if _sent_alike(each[0], run)), None)
        if group is None:
            groups.append([run])
        else:
            group.append(run)
    return [group for groups in kinds.values() for group in groups]


def _sent_alike(one: Run, other: Run) -> bool:
    if one.reading.protocol != "udp" or one.measurement.offered_bps:
        return True
    return abs(one.sent_bps - other.sent_bps) <= SAME_RATE_SHARE * one.sent_bps


def _result(runs: list[Run], set_up: SetUp, setting: Setting, upload: Upload) -> Result:
    first, (tunnel, stated) = runs[0], set_up
    reading, measured = first.reading, first.measurement
    is_ping = not first.rate_bps
    traffic: Literal["ping", "udp", "tcp"] = (
        "ping" if is_ping else "udp" if reading.protocol == "udp" else "tcp"
    )
    durations = [run.measurement.duration_s for run in runs if run.measurement.duration_s]
    versions = {run.reading.version for run in runs}
    # Only then is it known which device printed the version.
    is_on_router = setting.topology == "loopback" and len(versions) == 1 and reading.version
    blank = Result(
        id=uuid5(upload.id, f"{first.number}/{reading.measurements.index(measured)}"),
        measured_at=None,
        virtual=setting.virtual,
        model=setting.model,
        firmware=setting.firmware,
        topology=setting.topology,
        tunnel=tunnel.name,
        options=tunnel.options,
        traffic=traffic,
        direction=None if is_ping else _direction(first, setting),
        simultaneous=measured.simultaneous,
        streams=None if is_ping else measured.streams,
        status="failed",
        conditions=Conditions(
            **dict(tunnel.traits()),
            **condition_fields(stated),
            medium=setting.medium,
            link_speed_bps=setting.link_speed_bps,
            ip_version=reading.ip_version,
            full_packets=True if traffic == "tcp" and not measured.payload_bytes else None,
            offered_bps=measured.offered_bps or None,
            duration_s=round(statistics.median(durations), 1) if durations else None,
            devices={"router": DeviceConditions(tools={reading.tool: reading.version or ""})}
            if is_on_router
            else {},
        ),
    )
    trials = [_trial(number, run, upload) for number, run in enumerate(runs, start=1)]
    result = summarise(blank, trials, Repeats(len(trials)))
    # Nobody looked at the router's counters, so they cannot have missed the traffic.
    caveats = [each for each in result.caveats if each.code != "path-unseen"]
    update: dict[str, object] = {"caveats": [*_caveats(runs), *caveats]}
    if not is_ping and not measured.receiver_bps:
        update["measured_by"] = "sender"
    if reading.outcome != "ok":
        update |= {"status": "partial", "message": f"The run is incomplete: {error_of(reading)}."}
    return result.model_copy(update=update)


def _direction(run: Run, setting: Setting) -> Direction | None:
    if setting.client_side is None or not run.reading.direction_known:
        return None
    is_from_client = run.measurement.direction == "forward"
    return "upload" if is_from_client == (setting.client_side == "router") else "download"


def _trial(number: int, run: Run, upload: Upload) -> Trial:
    measured = run.measurement
    return Trial(
        number=number,
        started_at=possible_time(run.reading.started_at, upload.received_at),
        status="ok",
        throughput_bps=run.rate_bps,
        sender_bps=measured.sender_bps,
        retransmits=measured.retransmits,
        payload_bytes=measured.payload_bytes or None,
        rtt_ms=measured.rtt_avg_ms,
        rtt_samples_ms=list(measured.rtt_samples_ms),
        tool=run.reading.tool,
        raw_output=public_text(_shortened(run.reading.text)),
        **{name: value for name, value in vars(measured).items() if name in METRICS},
    )


def _shortened(text: str) -> str:
    """Cut after a line or a field, since half of a name would not be recognised and removed."""
    if len(text) <= LONGEST_OUTPUT:
        return text
    head, tail = text[:_KEPT_AT_EACH_END], text[-_KEPT_AT_EACH_END:]
    mark = "\n" if "\n" in head and "\n" in tail.rstrip() else ","
    return f"{head.rpartition(mark)[0]}\n[The middle is left out.]\n{tail.partition(mark)[2]}"


def _caveats(runs: list[Run]) -> list[Caveat]:
    first, texts = runs[0], {}
    if first.rate_bps and not first.measurement.receiver_bps:
        texts["sender-only"] = "This is the sender's figure. It counts data that was still on its way."
    if first.rate_bps and all(map(_got_all_that_was_sent, runs)):
        texts["rate-limited"] = (
            f"It was sent at {format_rate(first.sent_bps)} and nearly all arrived, so the router may do more."
        )
    if any(map(_lost_more_than_counted, runs)):
        texts["loss-undercounted"] = (
            "Far less arrived than the loss explains: iperf does not count datagrams lost after the last one."
        )
    if any(_OWN_ADDRESS.fullmatch(each or "") for run in runs for each in (run.peer, run.reading.address)):
        texts["own-address"] = "It ran against localhost, so its traffic may have crossed no tunnel."
    if any("(DUP!)" in run.reading.text for run in runs):
        texts["duplicate-replies"] = "Some replies came twice, and ping counts those in its mean."
    return [Caveat(code=code, text=text) for code, text in texts.items()]


def _got_all_that_was_sent(run: Run) -> bool:
    measured, rate_bps = run.measurement, run.rate_bps or 0
    if measured.offered_bps:
        return rate_bps >= REACHED_SHARE * measured.offered_bps
    is_lossless = (measured.loss_percent or 0) < MAX_LOSS_PERCENT and rate_bps >= REACHED_SHARE * run.sent_bps
    return run.reading.protocol == "udp" and is_lossless


def _lost_more_than_counted(run: Run) -> bool:
    measured = run.measurement
    if not (measured.receiver_bps and measured.sender_bps) or measured.loss_percent is None:
        return False
    return measured.receiver_bps / measured.sender_bps < 1 - measured.loss_percent / 100 - UNCOUNTED_SHARE
