"""A job's results, arranged for its page: a table, the chart's data and the cases' messages."""

import json
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from django.template.defaultfilters import pluralize

from backend.bench.comparison import Row
from backend.bench.plans import Case, tunnel_label
from backend.bench.tunnels import BASELINE
from backend.bench.units import three_digits
from backend.config.formatting import figure, interval
from backend.jobs.comparison import job_rows
from backend.jobs.models import Job


@dataclass(frozen=True)
class Cell:
    row: Row
    absence: str
    """Why there is no result, if there is none."""

    @property
    def against_baseline(self) -> str:
        if self.row.case.tunnel == BASELINE:
            return ""
        if (percent := self.row.percent_of_baseline) is not None:
            return f"{percent:.{0 if percent >= 10 else 1}f}% of no tunnel"
        if (added_ms := self.row.added_rtt_ms) is not None:
            return f"{three_digits(abs(added_ms))} ms {'less' if added_ms < 0 else 'more'} than no tunnel"
        return ""


@dataclass
class Message:
    """What one or more cases of one tunnel have to say."""

    case: Case
    status: str
    text: str
    traffic: list[str] = field(default_factory=list)


def job_figures(job: Job) -> dict[str, Any]:
    plan, rows = job.bench_plan(), job_rows(job)
    lines: dict[object, list[Cell]] = {}
    for row in rows:
        lines.setdefault(row.case.setup, []).append(Cell(row, _absence(job, row.case)))
    names_topology = len(set(plan.topology)) > 1
    groups = _chart_groups(job, rows, names_topology)
    return {
        "job": job,
        "repeats": plan.repeats,
        "columns": list(dict.fromkeys(row.case.traffic for row in rows)),
        "lines": list(lines.values()),
        "names_topology": names_topology,
        "case_messages": _messages([row for row in rows if not _awaits_trials(job, row)]),
        "chart_groups": json.dumps(groups),
        "has_baseline": any(row.case.tunnel == BASELINE for row in rows),
        "has_results": any(row.result for row in rows),
        "outcomes": _outcomes(rows),
    }


def _absence(job: Job, case: Case) -> str:
    if not job.is_open:
        return "not run"
    return "running" if _is_under_way(job, case) else "to come"


def _is_under_way(job: Job, case: Case) -> bool:
    return job.state == Job.State.RUNNING and case.number == job.current_case


def _awaits_trials(job: Job, row: Row) -> bool:
    """Such a case is stored as partial after each trial, though nothing has gone wrong."""
    is_paused = job.is_open and job.current_case is None
    return _is_under_way(job, row.case) or bool(is_paused and row.result and row.result.status == "partial")


def _outcomes(rows: list[Row]) -> str:
    counts = Counter(row.result.status if row.result else "not run" for row in rows)
    listed = ", ".join(f"{count} {status}" for status, count in counts.items())
    return f"{len(rows)} case{pluralize(len(rows))}: {listed}"


def _messages(rows: list[Row]) -> list[Message]:
    messages: dict[object, Message] = {}
    for row in rows:
        if row.result and row.result.message and row.result.status != "ok":
            status, text = row.result.status, row.result.message
            message = messages.setdefault((row.case.setup, status, text), Message(row.case, status, text))
            message.traffic.append(str(row.case.traffic))
    return list(messages.values())


def _chart_groups(job: Job, rows: list[Row], names_topology: bool) -> list[dict[str, Any]]:
    """Every case has its place from the start, so that nothing moves as the bars arrive."""
    groups: dict[object, dict[str, Any]] = {}
    for row in rows:
        case, streams = row.case, row.case.traffic.streams
        if case.traffic.kind != "tcp":
            continue
        parts = [
            tunnel_label(case.tunnel, case.options),
            case.topology if names_topology else "",
            f"{streams} streams" if streams != 1 else "",
        ]
        empty = {"label": ", ".join(filter(None, parts)), "tunnel": case.tunnel, "bars": {}}
        groups.setdefault((case.setup, streams), empty)["bars"][case.traffic.direction] = _bar(job, row)
    return list(groups.values())


def _bar(job: Job, row: Row) -> dict[str, Any]:
    result = row.result
    if not (result and result.throughput_bps is not None and (text := figure(result))):
        word = result.status if result else "" if job.is_open else "not run"
        return {"bps": None, "text": word, "short": word, "detail": word}
    return {
        "bps": result.throughput_bps,
        "low_bps": result.throughput_low_bps,
        "high_bps": result.throughput_high_bps,
        "text": text,
        "short": ("≥ " if result.bottleneck == "link" else "") + three_digits(result.throughput_bps / 1e6),
        "detail": f"{text} (95% interval {spread})" if (spread := interval(result)) else text,
    }
