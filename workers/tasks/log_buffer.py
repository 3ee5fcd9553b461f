from backend.bench.measure.progress import LogEntry

MAX_LINES = 50_000
MAX_CHARACTERS = 10_000_000


class LogBuffer:
    """Gathers entries between writes, and keeps one job's log from filling the database."""

    def __init__(self, lines: int = 0, characters: int = 0) -> None:
        """The arguments say how much is stored already."""
        self._lines = lines
        self._characters = characters
        self._pending: list[LogEntry] = []

    def add(self, entry: LogEntry) -> None:
        if self._is_full():
            return
        self._pending.append(entry)
        self._lines += 1
        self._characters += len(entry.text) + len(entry.output)
        if self._is_full():
            self._pending.append(LogEntry(kind="note", text="The log is full. The work goes on without it."))

    def take(self) -> list[LogEntry]:
        entries, self._pending = self._pending, []
        return entries

    def _is_full(self) -> bool:
        return self._lines >= MAX_LINES or self._characters >= MAX_CHARACTERS
