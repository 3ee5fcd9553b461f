"""The API's health checks, changes of a device's state, restarts, and their history."""

from datetime import datetime
from typing import Literal, Self

from django.shortcuts import get_object_or_404
from ninja import Query, Router, Schema, Status
from pydantic import BaseModel, Field

from backend.accounts.api import OPERATORS, MemberRequest
from backend.accounts.models import User
from backend.bench.devices.inspection import Outcome, worst_first
from backend.common.api import Page, Paging, filled, page
from backend.health.models import Check, RecoveryStep
from backend.health.services import restarts
from backend.health.services.checks import accept, check_now, open_problems
from backend.inventory.api import DeviceOut, Reference, get_device
from backend.inventory.errands import ask_for
from backend.inventory.models import Device, Errand, Testbed
from backend.inventory.services import devices

router = Router()
check_routes, device_routes = Router(tags=["health"]), Router(tags=["devices"])
router.add_router("", check_routes)
router.add_router("", device_routes)


class HealthFindingOut(BaseModel):
    subject: str
    outcome: Outcome
    text: str
    detail: str | None = Field(description="Null except for operators, as it may hold addresses")


# As one reader may see it, for pages and the API alike.
class CheckOut(BaseModel):
    id: int
    kind: Literal["inspect", "clean", "baseline"]
    checked_at: datetime
    outcome: Outcome
    findings: list[HealthFindingOut] = Field(description="The worst first")
    upload_bps: float | None
    download_bps: float | None

    @classmethod
    def of(cls, check: Check, reader: User) -> Self:
        hidden = {} if reader.is_operator else {"detail": None}
        return filled(cls, check, findings=[each | hidden for each in worst_first(check.findings)])


class ProblemOut(BaseModel):
    device: Reference | None
    testbed: Reference | None
    outcome: Literal["warning", "failed"]
    text: str
    since: datetime


class CheckAskedFor(BaseModel):
    state: Literal["queued", "running"] = Field(description="When it has ended, it heads the list of checks")


@check_routes.get("/problems", response=Page[ProblemOut])
def list_problems(request: MemberRequest, paging: Query[Paging]) -> Page[ProblemOut]:
    """What the latest checks found wrong, oldest first."""
    return page(request, paging, open_problems(), lambda problem: filled(ProblemOut, problem))


@check_routes.get("/devices/{id}/checks", response=Page[CheckOut])
def list_device_checks(request: MemberRequest, id: int, paging: Query[Paging]) -> Page[CheckOut]:
    """Newest first."""
    return page(request, paging, _device(id).checks.all(), lambda check: CheckOut.of(check, request.auth))


@check_routes.post("/devices/{id}/checks", auth=OPERATORS, response={202: CheckAskedFor})
def inspect_device(request: MemberRequest, id: int) -> Status[CheckAskedFor]:
    return Status(202, filled(CheckAskedFor, check_now(_device(id), request.auth)))


@check_routes.post("/devices/{id}/accept-ports", auth=OPERATORS, response={204: None})
def accept_device_ports(request: MemberRequest, id: int) -> Status[None]:
    """Takes the speed and duplex that were last seen as normal."""
    accept(_device(id), request.auth)
    return Status(204, None)


@check_routes.get("/testbeds/{id}/baselines", response=Page[CheckOut])
def list_testbed_baselines(request: MemberRequest, id: int, paging: Query[Paging]) -> Page[CheckOut]:
    """Newest first."""
    checks = get_object_or_404(Testbed, pk=id).checks.all()
    return page(request, paging, checks, lambda check: CheckOut.of(check, request.auth))


@check_routes.post("/testbeds/{id}/baselines", auth=OPERATORS, response={202: CheckAskedFor})
def measure_testbed_baseline(request: MemberRequest, id: int) -> Status[CheckAskedFor]:
    errand = check_now(get_object_or_404(Testbed, pk=id), request.auth)
    return Status(202, CheckAskedFor(state=errand.state))


@check_routes.post("/testbeds/{id}/accept-baseline", auth=OPERATORS, response={204: None})
def accept_testbed_baseline(request: MemberRequest, id: int) -> Status[None]:
    """Takes the latest baseline as normal."""
    accept(get_object_or_404(Testbed, pk=id), request.auth)
    return Status(204, None)


class ReasonIn(Schema):
    reason: str = Field(min_length=1, max_length=devices.LONGEST_REASON, description="Members see it")


class RecoveryStepOut(BaseModel):
    id: int
    recovery_id: int | None = Field(description="The same for all steps of one automatic recovery")
    requested_by: str | None
    action: RecoveryStep.Action
    outcome: RecoveryStep.Outcome
    detail: str | None = Field(description="Null except for operators, as it may hold addresses")
    started_at: datetime


@device_routes.get("/devices/{id}/recovery-steps", response=Page[RecoveryStepOut])
def list_device_recovery_steps(
    request: MemberRequest, id: int, paging: Query[Paging]
) -> Page[RecoveryStepOut]:
    """Newest first."""
    steps = _device(id).recovery_steps.select_related("requested_by")
    return page(request, paging, steps, lambda step: _step_out(step, request.auth))


@device_routes.post("/devices/{id}/quarantine", auth=OPERATORS, response=DeviceOut)
def quarantine_device(request: MemberRequest, id: int, body: ReasonIn) -> DeviceOut:
    devices.quarantine_by_hand(_device(id), body.reason, request.auth)
    return get_device(request, id)


@device_routes.post("/devices/{id}/probe", auth=OPERATORS, response={202: DeviceOut})
def probe_device(request: MemberRequest, id: int) -> Status[DeviceOut]:
    """It has worked once `probed_at` has changed."""
    device = _device(id)
    ask_for(devices.next_step(device), device, request.auth)
    return Status(202, get_device(request, id))


@device_routes.post("/devices/{id}/release", auth=OPERATORS, response=DeviceOut)
def release_device(request: MemberRequest, id: int) -> DeviceOut:
    """A probe must have worked since it was quarantined."""
    devices.release_device(_device(id), request.auth)
    return get_device(request, id)


@device_routes.post("/devices/{id}/start-maintenance", auth=OPERATORS, response=DeviceOut)
def start_device_maintenance(request: MemberRequest, id: int, body: ReasonIn) -> DeviceOut:
    devices.start_maintenance(_device(id), body.reason, request.auth)
    return get_device(request, id)


@device_routes.post("/devices/{id}/end-maintenance", auth=OPERATORS, response=DeviceOut)
def end_device_maintenance(request: MemberRequest, id: int) -> DeviceOut:
    devices.end_maintenance(_device(id), request.auth)
    return get_device(request, id)


@device_routes.post("/devices/{id}/reboot", auth=OPERATORS, response={202: RecoveryStepOut})
def reboot_device(request: MemberRequest, id: int) -> Status[RecoveryStepOut]:
    return _restart(request, id, Errand.Kind.REBOOT)


@device_routes.post("/devices/{id}/power-cycle", auth=OPERATORS, response={202: RecoveryStepOut})
def power_cycle_device(request: MemberRequest, id: int) -> Status[RecoveryStepOut]:
    return _restart(request, id, Errand.Kind.POWER_CYCLE)


def _restart(request: MemberRequest, id: int, action: str) -> Status[RecoveryStepOut]:
    return Status(202, _step_out(restarts.restart(_device(id), action, request.auth), request.auth))


def _device(id: int) -> Device:
    return get_object_or_404(Device, pk=id)


def _step_out(step: RecoveryStep, reader: User) -> RecoveryStepOut:
    name = step.requested_by.username if step.requested_by else None
    return filled(
        RecoveryStepOut, step, requested_by=name, detail=step.detail if reader.is_operator else None
    )
