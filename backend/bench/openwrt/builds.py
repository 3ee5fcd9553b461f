"""What an Attended Sysupgrade server answers to a build request."""

import re

from pydantic import JsonValue

from backend.bench.openwrt.answers import Answer, NotYet, Refused, RelativePath, Segment, quoted
from backend.bench.openwrt.profiles import Build, ImageEntry
from backend.bench.schema import Label, Text

_WHAT = "The build server's answer"
# It learns of a version or a target some time after the download server has it.
_LAGGING = ("Unsupported version", "Unsupported target")
_LASTING = re.compile("Impossible package selection|exceed device storage|is too big|out of space")
# The server blames the packages for any failure to install them, even if a feed is down or half replaced.
_FEED_TROUBLE = re.compile(
    # opkg
    "Failed to download|Signature check failed|Checksum or size mismatch"
    # apk
    "|stale/unavailable repositories|package mentioned in index not found|remote server returned error"
    r"|integrity error|UNTRUSTED signature|unexpected end of file|wget: exited with error|DNS: |HTTP \d{3}: "
)
_TELLING_LINE = re.compile(
    r"error|failed to|unknown package|cannot (install|find)|no such package|conflicts|too big|out of space",
    re.IGNORECASE,
)
_LINES_SHOWN = 4


class Pending(Answer):
    """HTTP 202. Ask again later, with this hash."""

    what = _WHAT
    request_hash: Segment
    detail: Text = "queued"
    queue_position: int | None = None

    def __str__(self) -> str:
        ahead = f", behind {self.queue_position} others" if self.queue_position else ""
        return quoted(self.detail + ahead)


class Finished(Build):
    """HTTP 200"""

    what = _WHAT
    id: Label
    bin_dir: RelativePath
    images: list[ImageEntry]
    manifest: dict[Label, Label] | None = None


class _Failure(Answer):
    what = _WHAT
    detail: JsonValue = None
    stderr: str | None = None


def error_for(status: int, body: bytes) -> NotYet | Refused:
    """Only a failure that is known to last is refused. The rest may be the server's own trouble."""
    try:
        failure = _Failure.read(body)
    except NotYet:
        failure = _Failure()
    detail, stderr = _words(failure.detail), failure.stderr or ""
    if status == 529:
        return NotYet("The build server has too many builds waiting.")
    if status in (400, 422) and detail:
        kind = NotYet if detail.startswith(_LAGGING) else Refused
        return kind(f"The build server does not take the request: {detail}")
    if status == 500 and (detail or stderr):
        is_lasting = _LASTING.search(f"{detail}\n{stderr}") and not _FEED_TROUBLE.search(stderr)
        return (Refused if is_lasting else NotYet)(f"The build failed: {_cause(detail, stderr)}")
    return NotYet(f"The build server answers HTTP {status}.")


def _words(detail: JsonValue) -> str:
    """A 422 lists the fields that are wrong."""
    if isinstance(detail, list):
        problems = [each for each in detail if isinstance(each, dict)]
        return quoted("; ".join(f"{each.get('loc')}: {each.get('msg')}" for each in problems), 400)
    return quoted(detail, 400).removeprefix("Error: ") if isinstance(detail, str) else ""


def _cause(detail: str, stderr: str) -> str:
    # The server's own traceback follows the builder's words, and ends by repeating the detail.
    output, _, traceback = stderr.partition("Traceback (most recent call last)")
    lines = [each for each in output.splitlines() if _TELLING_LINE.search(each)][:_LINES_SHOWN]
    lines = lines or (traceback or output).strip().splitlines()[-1:]
    told = [quoted(each) for each in lines if not (detail and each.endswith(detail))]
    return " | ".join(filter(None, [detail, *told]))
