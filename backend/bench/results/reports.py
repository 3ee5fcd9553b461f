"""The report: the versioned, self-contained document in which results travel. Unknown is None, never zero."""

from typing import Literal, Protocol, Self
from uuid import UUID

from pydantic import AwareDatetime, Field, model_validator

from backend.bench.devices.facts import Count, Firmware, Model
from backend.bench.plans import Direction, Plan, Topology, TrafficKind
from backend.bench.results.conditions import Conditions
from backend.bench.results.metrics import Figures, Statistics
from backend.bench.schema import Amount, Entries, Label, Percent, Scalar, Strict, Tally, Text

Status = Literal["ok", "partial", "failed", "unsupported"]
USABLE_STATUSES = ("ok", "partial")
Evidence = Literal["typed", "raw-output", "engine"]


class Caveat(Strict):
    """Something odd about a result, shown beside it."""

    code: Label
    text: Text


class Trial(Figures):
    """One timed run of a case."""

    number: Count
    started_at: AwareDatetime | None
    status: Literal["ok", "failed"]
    message: Text | None = Field(default=None, description="Why it failed")
    sender_bps: Amount | None = None
    retransmits: Tally | None = None
    tunnel_drops: Tally | None = Field(default=None, description="Dropped or faulty packets, on both ends")
    reconnections: Tally | None = Field(default=None, description="Null for a tunnel without sessions")
    rtt_samples_ms: Entries[Amount] = []
    ping_loss_percent: Percent | None = Field(default=None, description="Of a ping under load")
    working_mtu: Count | None = Field(default=None, description="The largest packet that passed a black hole")
    tool: Label
    raw_output: Text = Field(
        default="", description="The tool's own, less host names and the lab's addresses"
    )


class _Case(Figures):
    id: UUID
    measured_at: AwareDatetime | None = Field(description="Null if its source gives no date")
    virtual: bool = Field(description="The router was a virtual machine or a namespace")
    model: Model
    firmware: Firmware
    topology: Topology
    tunnel: Label
    options: dict[Label, Scalar] = {}
    settings: dict[Label, Scalar] = Field(default={}, description="Those that the plan changed")
    traffic: TrafficKind
    direction: Direction | None = None
    simultaneous: bool = Field(default=False, description="The other direction ran at the same time")
    streams: Count | None = None
    status: Status
    message: Text | None = Field(default=None, description="Why the status is not ok, and the cure")


class Summary(Statistics, _Case):
    """A result without its trials, as lists show it."""

    cipher_speed_bps: Amount | None = Field(
        default=None, description="OpenSSL alone with the tunnel's cipher, on one of the router's cores"
    )
    caveats: Entries[Caveat] = []
    conditions: Conditions = Conditions()

    @model_validator(mode="after")
    def _check_status(self) -> Self:
        if self.status == "ok" and self.path_verified is False:
            raise ValueError("a result whose path failed verification cannot be ok")
        if self.status == "ok" and self.throughput_bps is None and self.rtt_ms is None:
            raise ValueError("an ok result needs throughput_bps or rtt_ms")
        return self


class Result(Summary):
    """A case's trials, summarised, on one model and firmware."""

    trials: Entries[Trial] = []

    @model_validator(mode="after")
    def _check_trials(self) -> Self:
        if len({trial.number for trial in self.trials}) < len(self.trials):
            raise ValueError("two trials have the same number")
        return self


class Report(Strict):
    format: Literal[1] = 1
    created_at: AwareDatetime
    plan: Plan | None = None
    results: Entries[Result]


class Outcome(Protocol):
    """A result, from a report or stored."""

    @property
    def status(self) -> str: ...
    @property
    def path_verified(self) -> bool | None: ...


def is_usable(result: Outcome) -> bool:
    """Whether its figures may be shown and relied on. A failed result may hold numbers too."""
    return result.status in USABLE_STATUSES and result.path_verified is not False
