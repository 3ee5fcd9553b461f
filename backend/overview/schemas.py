"""The lab at one moment, as its page and its API route both show it."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field


class Subject(BaseModel):
    kind: Literal["job", "device", "testbed", "booking"]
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


class Placed(BaseModel):
    device: Subject
    place: str | None = Field(description="Null for a device that is in no testbed")
    state: str


class Group(BaseModel):
    testbed: Subject | None = Field(description="Null for the devices that are in no testbed")
    site: str
    virtual: bool
    devices: list[Placed]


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
