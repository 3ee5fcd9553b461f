"""The report: the versioned, self-contained document in which results travel. Unknown is None, never zero."""

from typing import Annotated, Literal, Self, TypeVar
from uuid import UUID

from pydantic import AwareDatetime, FailFast, Field, model_validator

from backend.bench.devices.facts import Count, Firewall, Firmware, Model, Size
from backend.bench.devices.testbeds import Place
from backend.bench.plans import Direction, Plan, Topology, TrafficKind
from backend.bench.plans.settings import Offload
from backend.bench.plans.traffic import Payload
from backend.bench.schema import Label, Scalar, Strict, Text
from backend.bench.tunnels.contract import Traits

Status = Literal["ok", "partial", "failed", "unsupported"]
Bottleneck = Literal["link", "router-core", "router-cpu", "test-host"]
Evidence = Literal["typed", "raw-output", "engine"]
# Far above any measurement, and low enough that no sum of figures overflows.
LARGEST_AMOUNT = 1e18
Amount = Annotated[float, Field(ge=0, le=LARGEST_AMOUNT)]
Tally = Annotated[int, Field(ge=0)]
Percent = Annotated[float, Field(ge=0, le=100)]
T = TypeVar("T")
# An error for each of a million bad entries would take more memory than the report.
Entries = Annotated[list[T], FailFast()]


class Caveat(Strict):
    """Something odd about a result, shown beside it."""

    code: Label
    text: Text


class CoreLoad(Strict):
    """Shares of one core's time. `busy_percent` also holds hard interrupts and stolen time."""

    usr_percent: Percent | None = None
    sys_percent: Percent | None = None
    softirq_percent: Percent | None = None
    busy_percent: Percent


class DeviceLoad(Strict):
    """One device while the traffic flowed."""

    cores: Entries[CoreLoad] = []
    busiest_process_percent: Amount | None = Field(
        default=None, description="Of one core, among the tunnel's and the traffic's programs"
    )
    temperature_c: float | None = Field(default=None, description="The hottest sensor, at the trial's end")


class Figures(Strict):
    """What a trial measures, and a result averages over its good trials."""

    throughput_bps: Amount | None = Field(default=None, description="The receiver's payload rate")
    payload_bytes: Count | None = Field(default=None, description="Of a full packet, as really sent")
    packet_rate_pps: Amount | None = Field(default=None, description="Of the data, without acknowledgements")
    rtt_ms: Amount | None = Field(
        default=None, description="The mean round trip; with a throughput, under load"
    )
    jitter_ms: Amount | None = Field(default=None, description="Of UDP, as in RFC 3550")
    loss_percent: Percent | None = Field(default=None, description="Of UDP's datagrams, or of an idle ping")
    overhead_bytes: float | None = Field(
        default=None, description="Measured, for each packet. The calculated one is among the conditions."
    )
    link_utilisation_percent: Amount | None = Field(default=None, description="In the data's direction")
    load: dict[Place, DeviceLoad] = {}
    bottleneck: Bottleneck | None = Field(
        default=None, description="`link` and `test-host` make the figure a lower bound"
    )
    path_verified: bool | None = Field(
        default=None, description="Counters and the running tunnel show that traffic took the stated path"
    )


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


class DeviceConditions(Strict):
    kernel: Label | None = None
    cpu: Label | None = None
    cores: Count | None = None
    governor: Label | None = None
    tools: dict[Label, Label] = {}
    implementation: Label | None = Field(default=None, description="What ran this end of the tunnel")
    link_offloads: dict[Offload, bool] = {}
    tunnel_offloads: dict[Offload, bool] = {}


class Conditions(Traits):
    """All that is known to bear on the figure, beyond the result's own fields."""

    medium: Literal["wire", "wifi"] | None = None
    link_speed_bps: Size | None = None
    link_mtu: Count | None = None
    tunnel_mtu: Count | None = None
    ip_version: Literal[4, 6] | None = None
    firewall: Firewall | Literal["bypassed"] | None = None
    nat: bool | None = Field(default=None, description="Whether the test traffic was masqueraded")
    flow_offloading: Literal["off", "software", "hardware"] | None = None
    packet_steering: bool | None = None
    sqm: bool | None = None
    wan: Literal["ethernet", "pppoe"] | None = None
    other: dict[Label, Label] = Field(
        default={}, description="Conditions that have no field here, in their author's words"
    )
    payload: Payload | None = None
    tuned: bool | None = Field(
        default=None, description="Changed from the firmware's defaults. If null, the other fields decide."
    )
    full_packets: bool | None = Field(
        default=None, description="As large as fit, where their size is not known"
    )
    idle_rtt_ms: Amount | None = Field(
        default=None,
        description="The mean round trip with no load, where a study gives it beside a throughput",
    )
    asked_payload_bytes: Count | None = Field(default=None, description="Null for the default size")
    offered_bps: Amount | None = Field(default=None, description="The rate at which UDP was told to send")
    duration_s: Amount | None = None
    warmup_s: Amount | None = None
    precision_percent: Amount | None = Field(
        default=None, description="Where trials stopped early, their aim"
    )
    devices: dict[Place, DeviceConditions] = {}


class Summary(Figures):
    """A result without its trials, as lists show it."""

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
    throughput_low_bps: Amount | None = Field(default=None, description="Of the mean's 95% interval")
    throughput_high_bps: Amount | None = None
    measured_by: Literal["receiver", "sender"] | None = None
    rtt_low_ms: Amount | None = None
    rtt_high_ms: Amount | None = None
    rtt_p50_ms: Amount | None = Field(default=None, description="Over the pings of all good trials")
    rtt_p90_ms: Amount | None = None
    rtt_p99_ms: Amount | None = None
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
