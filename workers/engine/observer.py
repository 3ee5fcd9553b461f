"""How a run reports to whoever started it."""

from collections.abc import Mapping

from backend.bench.devices.facts import Facts
from backend.bench.devices.testbeds import Place, PlaceOrDevice
from backend.bench.measure.progress import LogEntry, Progress
from backend.bench.plans import Case
from backend.bench.results.reports import Result


class Observer:
    """Ignores everything; override what you need. An exception from an awaited method ends the run."""

    def log(self, entry: LogEntry) -> None:
        """Must not block or raise: it is also called while changes are being undone."""

    def note(self, text: str, place: PlaceOrDevice | None = None) -> None:
        self.log(LogEntry(place=place, kind="note", text=text))

    async def recognised(self, router: Facts) -> Facts:
        """May add what no probe can find, such as the hash of the image that the router was flashed with."""
        return router

    async def identified(self, facts: Mapping[Place, Facts]) -> None:
        """The devices were probed."""

    async def between_cases(self) -> None:
        """A set-up or a round of its cases is about to start. A run that ends here loses the least."""

    async def progressed(self, progress: Progress) -> None:
        """A trial is about to start."""

    async def measured(self, case: Case, result: Result) -> None:
        """A trial ended, or the case cannot run. `result` replaces earlier ones with its id."""

    def left_dirty(self, place: PlaceOrDevice, reason: str) -> None:
        """The device could not be shown to be as it was before. Must not block or raise."""
