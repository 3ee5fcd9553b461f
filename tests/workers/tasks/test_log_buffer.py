from backend.bench.measure.progress import LogEntry
from backend.bench.messages import MAX_CHARACTERS
from workers.tasks.attempt import MAX_LINES, LogBuffer


def test_a_full_log_says_so_once_and_takes_no_more():
    log = LogBuffer(lines=MAX_LINES - 1)
    for text in ("last", "dropped", "dropped too"):
        log.add(LogEntry(kind="note", text=text))
    assert [entry.text[:15] for entry in log.take()] == ["last", "The log is full"]


def test_long_output_keeps_both_ends():
    log = LogBuffer()
    log.add(LogEntry(kind="command", text="ip", output="start" + "x" * 10**6 + "end"))
    [entry] = log.take()
    assert entry.output.startswith("start")
    assert entry.output.endswith("end")
    assert len(entry.output) < MAX_CHARACTERS
