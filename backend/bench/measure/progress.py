"""What the engine tells whoever runs it."""

from datetime import UTC, datetime
from typing import Literal

from pydantic import Field

from backend.bench.devices.testbeds import PlaceOrDevice
from backend.bench.messages import Message
from backend.bench.plans import Case
from backend.bench.schema import Strict


class LogEntry(Strict):
    at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    place: PlaceOrDevice | None = None
    kind: Literal["note", "command", "error"]
    text: Message
    output: Message = ""


class Progress(Strict):
    """A trial is about to start."""

    case: Case
    trial_number: int
    trials_done: int = Field(
        description="In the whole run. Cases take turns, so their numbers show no progress."
    )
    trials_left: int = Field(description="As expected, this one included")
    remaining_s: float


class Finding(Strict):
    """One step of checking a testbed. A warning names what only some plans need."""

    subject: Message
    outcome: Literal["ok", "warning", "failed"]
    detail: Message
