"""A job's results, arranged for its page: tables, the charts' data and the cases' messages."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from django.template.defaultfilters import pluralize

from backend.bench.plans import Case, Plan, Traffic
from backend.bench.results.metrics import METRICS, PACKET_RATE, RTT, THROUGHPUT
from backend.bench.results.overheads import CaseResult
from backend.bench.tunnels import BASELINE
from backend.bench.units import three_digits
from backend.common.charts import to_json
from backend.jobs.analysis.charts import job_charts
from backend.jobs.analysis.effects import job_effects
from backend.jobs.analysis.export import job_rows
from backend.jobs.models import Job

MAX_COLUMNS = 4
_MAIN_METRICS = (THROUGHPUT, PACKET_RATE, RTT)


@dataclass(frozen=True)
class Cell:
    row: CaseResult
    absence: str
    """Why there is no result, if there is none."""
    awaits_trials: bool

    @property
    def side_figures(self) -> list[tuple[str, str]]:
        """Those that its traffic is run to learn, but that never stand for a result."""
        return [
            (each.label.lower(), each.text(self.row.result))
            for each in METRICS.values()
            if self.row.result and each.charted_for(self.row.case.traffic) and each not in _MAIN_METRICS
        ]

    @property
    def against_baseline(self) -> str:
        if self.row.case.tunnel == BASELINE:
            return ""
        if percent := self.row.percent_words:
            return f"{percent} of no tunnel"
        if (added_ms := self.row.added_rtt_ms) is not None:
            return f"{three_digits(abs(added_ms))} ms {'less' if added_ms < 0 else 'more'} than no tunnel"
        return ""


@dataclass(frozen=True)
class CaseTable:
    columns: list[Traffic]
    lines: list[tuple[Case, list[Cell | None]]]
    """One for each set-up. A cell is None where a fractional design leaves the case out."""


@dataclass
class Message:
    """What one or more cases of one set-up have to say."""

    case: Case
    status: str
    text: str
    traffic: list[str] = field(default_factory=list)


def job_figures(job: Job, plan: Plan) -> dict[str, Any]:
    rows = job_rows(job)
    current = (
        plan.cases[job.current_case - 1] if job.state == Job.State.RUNNING and job.current_case else None
    )
    cells = [Cell(row, _absence(job, row.case, current), _awaits_trials(job, row)) for row in rows]
    names_topology = len(set(plan.topology)) > 1
    charts = job_charts(rows, names_topology=names_topology, absence="" if job.is_open else "not run")
    return {
        "job": job,
        "case": current,
        "repeats": plan.repeats,
        "tables": [_table(columns, cells) for columns in _split_columns(rows)],
        "names_topology": names_topology,
        "case_messages": _messages([cell.row for cell in cells if not cell.awaits_trials]),
        "chart_titles": [chart.title for chart in charts],
        "charts": to_json(charts),
        "has_baseline": any(row.case.tunnel == BASELINE for row in rows),
        "has_results": any(row.result for row in rows),
        "outcomes": outcomes(rows),
        "sections": job_effects(job, plan, rows),
        "earlier_job": _earlier_job(job, plan),
    }


def _earlier_job(job: Job, plan: Plan) -> int | None:
    """The last one that ran this plan on this testbed, which is the likeliest baseline."""
    alike = Job.objects.filter(testbed=job.testbed_id, plan__name=plan.name, state=Job.State.FINISHED)
    return alike.filter(pk__lt=job.pk).values_list("pk", flat=True).first()


def _split_columns(rows: list[CaseResult]) -> list[list[Traffic]]:
    """Into tables that fit a page."""
    columns = list(dict.fromkeys(row.case.traffic for row in rows))
    if len(columns) <= MAX_COLUMNS:
        return [columns]
    tables: list[list[Traffic]] = []
    for kind in dict.fromkeys(each.kind for each in columns):
        own = [each for each in columns if each.kind == kind]
        parts = [own[start : start + MAX_COLUMNS] for start in range(0, len(own), MAX_COLUMNS)]
        if tables and len(tables[-1]) + len(own) <= MAX_COLUMNS:
            tables[-1] += own
        else:
            tables += parts
    return tables


def _table(columns: list[Traffic], cells: list[Cell]) -> CaseTable:
    lines: dict[object, tuple[Case, list[Cell | None]]] = {}
    for cell in cells:
        case = cell.row.case
        if case.traffic in columns:
            _, line = lines.setdefault(case.setup, (case, [None] * len(columns)))
            line[columns.index(case.traffic)] = cell
    return CaseTable(columns, list(lines.values()))


def _absence(job: Job, case: Case, current: Case | None) -> str:
    if not job.is_open:
        return "not run"
    return "running" if current and case.trial_key == current.trial_key else "to come"


def _awaits_trials(job: Job, row: CaseResult) -> bool:
    """Cases take turns, and each is stored as partial until its last trial, though nothing has gone wrong."""
    return bool(job.is_open and row.result and row.result.status == "partial")


def outcomes(rows: list[CaseResult]) -> str:
    counts = Counter(row.result.status if row.result else "not run" for row in rows)
    listed = ", ".join(f"{count} {status}" for status, count in counts.items())
    return f"{len(rows)} case{pluralize(len(rows))}: {listed}"


def _messages(rows: list[CaseResult]) -> list[Message]:
    messages: dict[object, Message] = {}
    for row in rows:
        if row.result and row.result.message and row.result.status != "ok":
            status, text = row.result.status, row.result.message
            message = messages.setdefault((row.case.setup, status, text), Message(row.case, status, text))
            message.traffic.append(str(row.case.traffic))
    return list(messages.values())
