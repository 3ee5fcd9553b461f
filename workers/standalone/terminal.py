"""Progress and results in the terminal. What devices say is printed as text, never as markup or control codes."""

from rich.console import Console
from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as ProgressBar
from rich.table import Table
from rich.text import Text

from backend.bench.measure.bottlenecks import name_bottleneck
from backend.bench.measure.progress import LogEntry, Progress
from backend.bench.plans import Case, Plan
from backend.bench.results.metrics import rates_are_lower_bounds
from backend.bench.results.overheads import CaseResult
from backend.bench.results.reports import Result, Summary
from backend.bench.units import format_duration, format_rate, three_digits
from workers.engine.observer import Observer


def plain(text: str, style: str = "") -> Text:
    return Text("".join(each if each.isprintable() or each == "\n" else " " for each in text), style)


class TerminalLog(Observer):
    def __init__(self, console: Console, *, verbose: bool) -> None:
        self._console = console
        self._verbose = verbose

    def log(self, entry: LogEntry) -> None:
        is_command = entry.place is not None and entry.kind != "note"
        if self._verbose or not is_command:
            lines = [f"{entry.place} $ {entry.text}" if is_command else entry.text, entry.output]
            self._console.print(plain("\n".join(filter(None, lines)), "red" if entry.kind == "error" else ""))

    def left_dirty(self, place: str, reason: str) -> None:
        self._console.print(plain(f"Warning: {reason}", "yellow"))


class TerminalObserver(TerminalLog):
    """Also keeps the results, so that a run that is cut short still has them."""

    def __init__(self, plan: Plan, console: Console, *, verbose: bool) -> None:
        super().__init__(console, verbose=verbose)
        self.results: dict[int, Result] = {}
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

    async def measured(self, case: Case, result: Result) -> None:
        self.results[case.number] = result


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
            "\n".join([figure + marks, *_details(result)]),
            interval,
            _against(row),
            name_bottleneck(result.bottleneck) or "",
        ]
        table.add_row(*map(plain, cells))
    console = Console()
    console.print(table)
    for text, number in notes.items():
        console.print(plain(f"[{number}] {text}"), soft_wrap=True)


def figure_of(result: Summary) -> tuple[str, str]:
    if (rate_bps := result.throughput_bps) is not None:
        high = result.throughput_high_bps
        at_least = "at least " if rates_are_lower_bounds(result) else ""
        return at_least + format_rate(rate_bps), f"± {format_rate(high - rate_bps)}" if high else ""
    if (rtt_ms := result.rtt_ms) is not None:
        high = result.rtt_high_ms
        return f"{three_digits(rtt_ms)} ms", f"± {three_digits(high - rtt_ms)} ms" if high else ""
    return result.status, ""


def _details(result: Summary) -> list[str]:
    """What this kind of traffic is run for, beyond its rate."""
    details = []
    if result.traffic == "udp-search" and result.packet_rate_pps:
        details.append(f"{result.packet_rate_pps:,.0f} packets/s")
    if result.traffic == "udp" and result.jitter_ms is not None:
        details.append(f"jitter {three_digits(result.jitter_ms)} ms")
    if result.loss_percent or (result.traffic == "udp" and result.loss_percent is not None):
        details.append(f"{result.loss_percent:.2f}% lost")
    if result.throughput_bps is not None and result.rtt_ms is not None:
        details.append(f"ping {three_digits(result.rtt_ms)} ms")
    if result.throughput_bps is not None and result.cipher_speed_bps:
        details.append(f"cipher alone {format_rate(result.cipher_speed_bps)}")
    return details


def _against(row: CaseResult) -> str:
    if row.percent_words:
        return row.percent_words
    return "" if row.added_rtt_ms is None else f"{row.added_rtt_ms:+.2f} ms"
