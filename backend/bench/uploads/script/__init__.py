"""The script that runs on a contributor's router, and the transcript that it prints."""

from backend.bench.uploads.script.generation import one_line, write_script
from backend.bench.uploads.script.results import interpret_transcript
from backend.bench.uploads.script.transcript import is_transcript

__all__ = ["interpret_transcript", "is_transcript", "one_line", "write_script"]
