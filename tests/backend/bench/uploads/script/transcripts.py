"""The captures are the script's own screen output: on the virtual router, and on a namespace host."""

from datetime import UTC, datetime
from pathlib import Path
from uuid import UUID

from backend.bench.uploads.interpretation import Upload
from backend.bench.uploads.script import interpret_transcript

RECEIVED_AT = datetime(2026, 8, 1, tzinfo=UTC)


def capture(name):
    return (Path(__file__).parent / "captures" / f"{name}.txt").read_text()


def interpret(text, **answers):
    data = text if isinstance(text, bytes) else text.encode()
    return interpret_transcript(Upload(data, RECEIVED_AT, UUID(int=1)), answers)
