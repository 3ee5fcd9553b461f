from backend.bench.progress import LogEntry

MAX_LINES = 50_000
MAX_CHARACTERS = 10_000_000
MAX_FIELD_CHARACTERS = 20_000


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
        entry = entry.model_copy(update={"text": _shorten(entry.text), "output": _shorten(entry.output)})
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


def _shorten(text: str) -> str:
    """Keep both ends: a command's error is usually at the last."""
    if len(text) <= MAX_FIELD_CHARACTERS:
        return text
    half = MAX_FIELD_CHARACTERS // 2
    return f"{text[:half]}\n[{len(text) - 2 * half} characters left out]\n{text[-half:]}"
