"""The report: the versioned, self-contained document in which results travel. Unknown is None, never zero."""

from typing import Annotated, Literal, Self
from uuid import UUID

from pydantic import AwareDatetime, Field, model_validator

from backend.bench.facts import Count, Firewall, Firmware, Model, Size
from backend.bench.plans import Direction, Plan, Topology, TrafficKind
from backend.bench.schema import Label, Scalar, Strict, Text
from backend.bench.testbeds import Place
from backend.bench.tunnels.contract import Traits

Status = Literal["ok", "partial", "failed", "unsupported"]
Amount = Annotated[float, Field(ge=0)]
Percent = Annotated[float, Field(ge=0, le=100)]


class Caveat(Strict):
    """Something odd about a result, shown beside it."""

    code: Label
    text: Text


class Trial(Strict):
    """One timed run of a case."""

    number: Count
    started_at: AwareDatetime
    status: Literal["ok", "failed"]
    message: Text | None = Field(default=None, description="Why it failed")
    throughput_bps: Amount | None = Field(default=None, description="The receiver's payload rate")
    sender_bps: Amount | None = None
    retransmits: int | None = Field(default=None, ge=0)
    payload_bytes: Count | None = Field(default=None, description="Of a full packet, as really sent")
    rtt_ms: Amount | None = Field(default=None, description="The mean round trip")
    loss_percent: Percent | None = None
    path_verified: bool | None = None
    tool: Label
    raw_output: Text = Field(
        default="", description="The tool's own, less host names and the lab's addresses"
    )


class DeviceConditions(Strict):
    kernel: Label | None = None
    cpu: Label | None = None
    cores: Count | None = None
    tools: dict[Label, Label] = {}


class Conditions(Traits):
    """All that is known to bear on the figure, beyond the result's own fields."""

    link_speed_bps: Size | None = None
    link_mtu: Count | None = None
    tunnel_mtu: Count | None = None
    ip_version: Literal[4, 6] | None = None
    firewall: Firewall | None = None
    nat: bool | None = Field(default=None, description="Whether the test traffic was masqueraded")
    flow_offloading: Literal["off", "software", "hardware"] | None = None
    packet_steering: bool | None = None
    sqm: bool | None = None
    duration_s: Amount | None = None
    warmup_s: Amount | None = None
    devices: dict[Place, DeviceConditions] = {}


class Summary(Strict):
    """A result without its trials, as lists show it."""

    id: UUID
    measured_at: AwareDatetime
    virtual: bool = Field(description="The router was a virtual machine or a namespace")
    model: Model
    firmware: Firmware
    topology: Topology
    tunnel: Label
    options: dict[Label, Scalar] = {}
    traffic: TrafficKind
    direction: Direction | None = None
    streams: Count | None = None
    payload_bytes: Count | None = None
    status: Status
    message: Text | None = Field(default=None, description="Why the status is not ok, and the cure")
    throughput_bps: Amount | None = Field(default=None, description="The mean of the good trials")
    throughput_low_bps: Amount | None = Field(default=None, description="Of the mean's 95% interval")
    throughput_high_bps: Amount | None = None
    measured_by: Literal["receiver", "sender"] | None = None
    rtt_ms: Amount | None = None
    rtt_low_ms: Amount | None = None
    rtt_high_ms: Amount | None = None
    loss_percent: Percent | None = None
    bottleneck: Literal["link"] | None = Field(
        default=None, description="`link` makes the figure a lower bound"
    )
    caveats: list[Caveat] = []
    path_verified: bool | None = Field(
        default=None, description="Counters show that traffic took the stated path"
    )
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

    trials: list[Trial] = []

    @model_validator(mode="after")
    def _check_trials(self) -> Self:
        if len({trial.number for trial in self.trials}) < len(self.trials):
            raise ValueError("two trials have the same number")
        return self


class Report(Strict):
    format: Literal[1] = 1
    created_at: AwareDatetime
    plan: Plan | None = None
    results: list[Result]
