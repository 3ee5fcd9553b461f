"""The lab at one moment, as its page and its API route both show it."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field


class Subject(BaseModel):
    kind: Literal["job", "device", "testbed", "booking", "subscription"]
    id: int
    name: str


class Running(BaseModel):
    subject: Subject = Field(description="A job, or the device or testbed of an errand")
    activity: str = Field(description="A job's testbed, or what an errand does")
    owner: str | None
    trials_done: int | None = None
    trials_left: int | None = None
    expected_end_at: datetime | None = None


class Waiting(BaseModel):
    job: Subject
    wants: str = Field(description="A testbed, or any with a model")
    owner: str | None
    priority: str
    position: int
    reason: str
    expected_start_at: datetime | None
    missing_packages: list[str] = Field(description="By the last probes. Cases that need them will not run.")


class Booked(BaseModel):
    booking: Subject
    owner: str | None
    devices: list[str]
    starts_at: datetime
    ends_at: datetime
    has_begun: bool


class Trouble(BaseModel):
    subject: Subject
    state: str
    reasons: list[str]


class Hindrance(BaseModel):
    reason: str
    subjects: list[Subject] = Field(description="Testbeds, subscriptions, and each member's next job")


class AlertOut(BaseModel):
    id: int
    title: str
    text: str | None = Field(description="For operators")
    path: str = Field(description="Of the page on which to act")
    made_at: datetime


class Acknowledgement(BaseModel):
    ids: list[Annotated[int, Field(gt=0, lt=2**63)]] = Field(max_length=1000)


class Acknowledged(BaseModel):
    count: int = Field(description="Of those that were still open")


class Placed(BaseModel):
    device: Subject
    place: str | None = Field(description="Null for a device that is in no testbed")
    state: str = Field(description="The device's status, or `unavailable` while its virtual lab is not up")


class Group(BaseModel):
    testbed: Subject | None = Field(description="Null for the devices that are in no testbed")
    site: str
    virtual: bool
    devices: list[Placed]
    hindrance: str | None = Field(default=None, description="Why no job could start on it now")


class WorkerOut(BaseModel):
    name: str
    condition: str = Field(description="listening, deaf, missing, stopping or stopped")
    slots: int
    seen_at: datetime


class SiteOut(BaseModel):
    name: str
    problem: str | None
    workers: list[WorkerOut]


class LabOut(BaseModel):
    running: list[Running]
    queued_count: int
    queued: list[Waiting] = Field(description="The next few to start. /jobs lists them all.")
    booked: list[Booked] = Field(description="Now and in the next 7 days")
    broken: list[Trouble]
    testbeds: list[Group]
    sites: list[SiteOut]
    upkeep_problem: str | None
    virtual_lab_problem: str | None
    care_count: int = Field(
        description="All in `broken`, and each problem of a site, the upkeep or the virtual lab"
    )
    held_up: list[Hindrance]
    alert_count: int
    alerts: list[AlertOut] = Field(description="The newest that no operator has acknowledged")
    mail_problems: list[str] = Field(
        description="For operators: why an alert would not reach them, and the cure"
    )
