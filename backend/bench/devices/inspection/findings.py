"""What a check found, and what that leads to."""

from collections.abc import Iterable
from typing import Literal

from backend.bench.messages import Message
from backend.bench.schema import Strict

Outcome = Literal["ok", "warning", "failed"]
WORST_FIRST: tuple[Outcome, ...] = ("failed", "warning", "ok")


class HealthFinding(Strict):
    key: str
    """Names what was looked at, from one check to the next."""
    subject: Message
    outcome: Outcome = "ok"
    text: Message
    """For members, so it holds no address and none of the device's own words."""
    detail: Message = ""
    """For operators."""
    quarantines: bool = False
    """No reboot would cure it. Any other failure makes the device dirty."""
    is_excused: bool = False
    """Something that is known already explains it, so nobody needs to be told."""


def worst(findings: Iterable[HealthFinding]) -> Outcome:
    return min((each.outcome for each in findings), key=WORST_FIRST.index, default="ok")
