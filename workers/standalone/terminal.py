"""Progress, results and signals in the terminal. What devices say is printed as text, never as markup or controls."""

import asyncio
import signal
from collections.abc import Coroutine
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as ProgressBar
from rich.table import Table
from rich.text import Text

from backend.bench.measure.bottlenecks import BOTTLENECK_NAMES
from backend.bench.measure.progress import LogEntry, Progress
from backend.bench.plans import Case, Plan, Traffic
from backend.bench.results.metrics import LOSS, METRICS, PACKET_RATE, RTT, THROUGHPUT
from backend.bench.results.overheads import CaseResult
from backend.bench.results.reports import Result, Summary
from backend.bench.units import format_duration, format_rate
from workers.engine.observer import Observer

# Any other metric stands after its label.
_DETAILS = {PACKET_RATE: "{:,.0f} packets/s", LOSS: "{:.2f}% lost", RTT: "ping {text}"}
_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def printable(text: str) -> str:
    return "".join(each if each.isprintable() or each == "\n" else " " for each in text)


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def error_console() -> Console:
    """For all but a command's result, which goes to stdout."""
    return Console(stderr=True, highlight=False, soft_wrap=True)


class TerminalLog(Observer):
    """Also keeps the results, so that a run that is cut short still has them."""

    def __init__(self, console: Console, *, verbose: bool = False) -> None:
        self.results: dict[int, Result] = {}
        self._console = console
        self._verbose = verbose

    def log(self, entry: LogEntry) -> None:
        is_command = entry.place is not None and entry.kind != "note"
        if self._verbose or not is_command:
            lines = [f"{entry.place} $ {entry.text}" if is_command else entry.text, entry.output]
            self._console.print(plain("\n".join(filter(None, lines)), "red" if entry.kind == "error" else ""))

    async def measured(self, case: Case, result: Result) -> None:
        self.results[case.number] = result

    def left_dirty(self, place: str, reason: str) -> None:
        self._console.print(plain(f"Warning: {reason}", "yellow"))


class TerminalObserver(TerminalLog):
    def __init__(self, plan: Plan, console: Console, *, verbose: bool) -> None:
        super().__init__(console, verbose=verbose)
        self.bar = ProgressBar(
            BarColumn(bar_width=20),
            TextColumn("{task.description}", markup=False),
            console=console,
            transient=True,
            disable=not console.is_terminal,
        )
        self._plan = plan
        self._task = self.bar.add_task("Connecting", total=None)

    async def progressed(self, progress: Progress) -> None:
        case, plan = progress.case, self._plan
        self.bar.update(
            self._task,
            completed=progress.trials_done,
            total=progress.trials_done + progress.trials_left,
            description=f"Case {case.number} of {len(plan.cases)}: {case}; "
            f"about {format_duration(progress.remaining_s)} left",
        )


def print_table(rows: list[CaseResult]) -> None:
    measured = [(row, row.result) for row in rows if row.result]
    first = measured[0][1]
    several_topologies = len({row.case.topology for row in rows}) > 1
    title = f"{first.model}, {first.firmware}" + (" (virtual)" if first.virtual else "")
    table = Table(
        "Tunnel", "Traffic", "Result", "95% interval", "Against no tunnel", "Limit", title=plain(title)
    )
    notes: dict[str, int] = {}
    for row, result in measured:
        texts = [result.message, *(caveat.text for caveat in result.caveats)]
        marks = "".join(f" [{notes.setdefault(text, len(notes) + 1)}]" for text in texts if text)
        figure, interval = figure_of(result)
        cells = [
            row.case.label,
            str(row.case.traffic) + (f", {row.case.topology}" if several_topologies else ""),
            "\n".join([figure + marks, *_details(result, row.case.traffic)]),
            interval,
            _against(row),
            BOTTLENECK_NAMES.get(result.bottleneck) or "",
        ]
        table.add_row(*map(plain, cells))
    console = Console()
    console.print(table)
    for text, number in notes.items():
        console.print(plain(f"[{number}] {text}"), soft_wrap=True)


def figure_of(result: Summary) -> tuple[str, str]:
    metric = RTT if result.throughput_bps is None else THROUGHPUT
    mean, _, high = metric.estimate(result)
    if mean is None:
        return result.status, ""
    return metric.text(result), f"± {metric.format(high - mean)}" if high else ""


def _details(result: Summary, traffic: Traffic) -> list[str]:
    """What this kind of traffic is run for, beyond its rate."""
    has_rate, details = result.throughput_bps is not None, []
    for metric in sorted(METRICS.values(), key=lambda each: each is RTT):
        if (value := metric.value(result)) is None or metric is (THROUGHPUT if has_rate else RTT):
            continue
        if metric.charted_for(traffic) or metric is RTT or (metric is LOSS and value):
            details.append(
                _DETAILS.get(metric, f"{metric.label.lower()} {{text}}").format(
                    value, text=metric.format(value)
                )
            )
    if has_rate and result.cipher_speed_bps:
        details.append(f"cipher alone {format_rate(result.cipher_speed_bps)}")
    return details


def _against(row: CaseResult) -> str:
    if row.percent_words:
        return row.percent_words
    return "" if row.added_rtt_ms is None else f"{row.added_rtt_ms:+.2f} ms"


def run_until_signalled(work: Coroutine[Any, Any, object]) -> None:
    """Turns Ctrl-C, a kill and a closed terminal into a cancellation, so that the engine can clean up."""

    async def run() -> None:
        task = asyncio.create_task(work)
        for stop in _STOPS:
            asyncio.get_running_loop().add_signal_handler(stop, task.cancel)
        await task

    handlers = {stop: signal.getsignal(stop) for stop in _STOPS}
    try:
        asyncio.run(run())
    finally:
        # A loop that closes leaves the system's defaults behind.
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
