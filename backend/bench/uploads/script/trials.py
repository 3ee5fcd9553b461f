"""The trials in a transcript."""

import json
import re
from dataclasses import dataclass
from datetime import datetime

from backend.bench.devices.identification.sections import Sections
from backend.bench.errors import UserError
from backend.bench.plans import Direction
from backend.bench.readers.iperf3 import read_default_segment_bytes, read_iperf3
from backend.bench.results.reports import Trial
from backend.bench.uploads.redaction import public_text

# As long as the script lets a trial overrun.
_OVERRUN_S = 30
_HEADING = re.compile(r"trial ([a-z0-9-]{1,40}) (upload|download) ([1-9][0-9]?)")
_COUNTED = re.compile(r"^counted((?: +[0-9]{1,20}){0,2})$", re.MULTILINE)
_SETTING = r'"{}":\s*([0-9]{{1,4}})\b'
MAX_TRIALS = 500


@dataclass(frozen=True)
class Series:
    """The trials of one case. `name` is a tunnel's, or `server`."""

    name: str
    direction: Direction
    trials: list[Trial]
    duration_s: int
    warmup_s: int


def read_series(sections: Sections, started_at: datetime | None) -> list[Series]:
    found: dict[tuple[str, Direction], Series] = {}
    headings = [match for heading in sections if (match := _HEADING.fullmatch(heading))]
    if len(headings) > MAX_TRIALS:
        raise UserError(f"This holds more than {MAX_TRIALS} trials, which the script never prints.")
    for heading in headings:
        text = sections[heading[0]]
        counted = _COUNTED.search(text)
        # A terminal may have broken the long lines.
        output = text[: counted.start()].replace("\n", "") if counted else ""
        duration, warmup = (re.search(_SETTING.format(name), output) for name in ("duration", "omit"))
        if not (counted and duration and warmup and _is_json(output)):
            raise UserError(f"The part `{heading[0]}` of the script's text is damaged. Copy it again.")
        direction: Direction = "upload" if heading[2] == "upload" else "download"
        blank = Series(heading[1], direction, [], int(duration[1]), int(warmup[1]))
        series = found.setdefault((heading[1], direction), blank)
        trial = Trial(
            number=int(heading[3]),
            started_at=started_at,
            status="ok",
            tool="iperf3",
            raw_output=public_text(output),
        )
        figures = _figures(output, [int(each) for each in counted[1].split()], series.duration_s)
        series.trials.append(trial.model_copy(update=figures))
    return list(found.values())


def _is_json(text: str) -> bool:
    try:
        return bool(json.loads(text))
    except (ValueError, RecursionError):
        return False


def _figures(output: str, counted_bytes: list[int], duration_s: int) -> dict[str, object]:
    reading = read_iperf3(output)
    if reading.outcome != "ok":
        return _failure(f"iperf3 gave no usable figure: {public_text(reading.error or '')}.")
    measured = reading.measurements[0]
    # iperf times itself by a clock that can jump, as a router's does when it first reaches a time server.
    if not 0.5 * duration_s <= (measured.duration_s or 0) <= duration_s + _OVERRUN_S:
        return _failure(f"iperf3 timed {measured.duration_s or 0:.1f} s for a trial of {duration_s} s.")
    if any(each < (measured.received_bytes or 0) for each in counted_bytes):
        message = "The kernel's counters show that the traffic took another path."
        return _failure(message) | {"path_verified": False}
    segment_bytes = read_default_segment_bytes(output)
    return {
        "throughput_bps": measured.receiver_bps,
        "sender_bps": measured.sender_bps,
        "retransmits": measured.retransmits,
        "payload_bytes": segment_bytes if segment_bytes and segment_bytes < 2**16 else None,
        "path_verified": True if counted_bytes else None,
    }


def _failure(message: str) -> dict[str, object]:
    return {"status": "failed", "message": message}
