"""Progress and results in the terminal. What devices say is printed as text, never as markup or control codes."""

from rich.console import Console
from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as ProgressBar
from rich.table import Table
from rich.text import Text

from backend.bench.comparison import Row
from backend.bench.plans import Case, Plan, tunnel_label
from backend.bench.progress import LogEntry, Progress
from backend.bench.reports import Result, Summary
from backend.bench.units import format_duration, format_rate, three_digits
from workers.engine.observer import Observer


def plain(text: str, style: str = "") -> Text:
    return Text("".join(each if each.isprintable() or each == "\n" else " " for each in text), style)


class TerminalObserver(Observer):
    """Also keeps the results, so that a run that is cut short still has them."""

    def __init__(self, plan: Plan, console: Console, *, verbose: bool) -> None:
        self.results: dict[int, Result] = {}
        self.bar = ProgressBar(
            BarColumn(bar_width=20),
            TextColumn("{task.description}", markup=False),
            console=console,
            transient=True,
            disable=not console.is_terminal,
        )
        self._plan = plan
        self._console = console
        self._verbose = verbose
        self._task = self.bar.add_task("Connecting", total=None)

    def log(self, entry: LogEntry) -> None:
        is_command = entry.place is not None and entry.kind != "note"
        if self._verbose or not is_command:
            lines = [f"{entry.place} $ {entry.text}" if is_command else entry.text, entry.output]
            self._console.print(plain("\n".join(filter(None, lines)), "red" if entry.kind == "error" else ""))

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

    def left_dirty(self, place: str, reason: str) -> None:
        self._console.print(plain(f"Warning: {reason}", "yellow"))


def print_table(rows: list[Row]) -> None:
    measured = [(row, row.result) for row in rows if row.result]
    first = measured[0][1]
    several_topologies = len({row.case.topology for row in rows}) > 1
    title = f"{first.model}, {first.firmware}" + (" (virtual)" if first.virtual else "")
    table = Table("Tunnel", "Traffic", "Result", "95% interval", "Against no tunnel", title=plain(title))
    notes: dict[str, int] = {}
    for row, result in measured:
        texts = [result.message, *(caveat.text for caveat in result.caveats)]
        marks = "".join(f" [{notes.setdefault(text, len(notes) + 1)}]" for text in texts if text)
        traffic = str(row.case.traffic) + (f", {row.case.topology}" if several_topologies else "")
        figure, interval = _figure(result)
        cells = [
            tunnel_label(result.tunnel, result.options),
            traffic,
            figure + marks,
            interval,
            _against(row),
        ]
        table.add_row(*map(plain, cells))
    console = Console()
    console.print(table)
    for text, number in notes.items():
        console.print(plain(f"[{number}] {text}"), soft_wrap=True)


def _figure(result: Summary) -> tuple[str, str]:
    if result.throughput_bps is not None:
        at_least = "at least " if result.bottleneck == "link" else ""
        high = result.throughput_high_bps
        return at_least + format_rate(result.throughput_bps), (
            f"± {format_rate(high - result.throughput_bps)}" if high else ""
        )
    if result.rtt_ms is not None:
        high = result.rtt_high_ms
        return (
            f"{three_digits(result.rtt_ms)} ms",
            f"± {three_digits(high - result.rtt_ms)} ms" if high else "",
        )
    return result.status, ""


def _against(row: Row) -> str:
    if row.percent_of_baseline is not None:
        return f"{row.percent_of_baseline:.0f}%"
    return "" if row.added_rtt_ms is None else f"{row.added_rtt_ms:+.2f} ms"
