"""Progress in the terminal. What devices say is printed as text, never as markup or control codes."""

from rich.console import Console
from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as ProgressBar
from rich.text import Text

from backend.bench.measure.progress import LogEntry, Progress
from backend.bench.plans import Case, Plan
from backend.bench.results.reports import Result
from backend.bench.units import format_duration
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
