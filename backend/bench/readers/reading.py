from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Measurement:
    """One run in one direction. `forward` is from the tool's client to its server."""

    direction: Literal["forward", "reverse"] = "forward"
    receiver_bps: float | None = None
    sender_bps: float | None = None
    received_bytes: int | None = None
    duration_s: float | None = None
    streams: int | None = None
    retransmits: int | None = None
    loss_percent: float | None = None
    jitter_ms: float | None = None
    rtt_avg_ms: float | None = None
    rtt_samples_ms: tuple[float, ...] = ()


@dataclass(frozen=True)
class Reading:
    """`partial` was interrupted, or lacks the receiver's figure. `failed` has no figure to use."""

    tool: str
    outcome: Literal["ok", "partial", "failed"]
    measurements: list[Measurement] = field(default_factory=list)
    error: str | None = None
