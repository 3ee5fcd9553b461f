"""The API's changes of a device's state, its restarts, and their history."""

from datetime import datetime

from django.shortcuts import get_object_or_404
from ninja import Query, Router, Schema, Status
from pydantic import BaseModel, Field

from backend.accounts.api import OPERATORS, MemberRequest
from backend.accounts.models import User
from backend.common.paging import Page, Paging, page
from backend.health.models import RecoveryStep
from backend.health.recovery import operating
from backend.inventory import enrolment, maintenance, quarantine
from backend.inventory.api import DeviceOut, get_device
from backend.inventory.models import Device, Errand

router = Router(tags=["devices"])


class ReasonIn(Schema):
    reason: str = Field(min_length=1, max_length=quarantine.LONGEST_REASON, description="Members see it")


class RecoveryStepOut(BaseModel):
    id: int
    recovery_id: int | None = Field(description="The same for all steps of one automatic recovery")
    requested_by: str | None
    action: RecoveryStep.Action
    outcome: RecoveryStep.Outcome
    detail: str | None = Field(description="Null except for operators, as it may hold addresses")
    started_at: datetime


@router.get("/devices/{id}/recovery-steps", response=Page[RecoveryStepOut])
def list_device_recovery_steps(
    request: MemberRequest, id: int, paging: Query[Paging]
) -> Page[RecoveryStepOut]:
    """Newest first."""
    steps = _device(id).recovery_steps.select_related("requested_by")
    return page(request, paging, steps, lambda step: _step_out(step, request.auth))


@router.post("/devices/{id}/quarantine", auth=OPERATORS, response=DeviceOut)
def quarantine_device(request: MemberRequest, id: int, body: ReasonIn) -> DeviceOut:
    quarantine.impose_by_hand(_device(id), body.reason, request.auth)
    return get_device(request, id)


@router.post("/devices/{id}/probe", auth=OPERATORS, response={202: DeviceOut})
def probe_device(request: MemberRequest, id: int) -> Status[DeviceOut]:
    """It has worked once `probed_at` has changed."""
    enrolment.probe(_device(id), request.auth)
    return Status(202, get_device(request, id))


@router.post("/devices/{id}/release", auth=OPERATORS, response=DeviceOut)
def release_device(request: MemberRequest, id: int) -> DeviceOut:
    """A probe must have worked since it was quarantined."""
    quarantine.release(_device(id), request.auth)
    return get_device(request, id)


@router.post("/devices/{id}/start-maintenance", auth=OPERATORS, response=DeviceOut)
def start_device_maintenance(request: MemberRequest, id: int, body: ReasonIn) -> DeviceOut:
    maintenance.start(_device(id), body.reason, request.auth)
    return get_device(request, id)


@router.post("/devices/{id}/end-maintenance", auth=OPERATORS, response=DeviceOut)
def end_device_maintenance(request: MemberRequest, id: int) -> DeviceOut:
    maintenance.end(_device(id), request.auth)
    return get_device(request, id)


@router.post("/devices/{id}/reboot", auth=OPERATORS, response={202: RecoveryStepOut})
def reboot_device(request: MemberRequest, id: int) -> Status[RecoveryStepOut]:
    return _restart(request, id, Errand.Kind.REBOOT)


@router.post("/devices/{id}/power-cycle", auth=OPERATORS, response={202: RecoveryStepOut})
def power_cycle_device(request: MemberRequest, id: int) -> Status[RecoveryStepOut]:
    return _restart(request, id, Errand.Kind.POWER_CYCLE)


def _restart(request: MemberRequest, id: int, action: str) -> Status[RecoveryStepOut]:
    return Status(202, _step_out(operating.restart(_device(id), action, request.auth), request.auth))


def _device(id: int) -> Device:
    return get_object_or_404(Device, pk=id)


def _step_out(step: RecoveryStep, reader: User) -> RecoveryStepOut:
    return RecoveryStepOut(
        id=step.pk,
        recovery_id=step.recovery_id,
        requested_by=step.requested_by.username if step.requested_by else None,
        action=step.action,
        outcome=step.outcome,
        detail=step.detail if reader.is_operator else None,
        started_at=step.started_at,
    )
