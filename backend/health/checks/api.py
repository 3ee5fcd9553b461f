"""The API's health checks."""

from datetime import datetime
from typing import Literal

from django.shortcuts import get_object_or_404
from ninja import Query, Router, Status
from pydantic import BaseModel, Field

from backend.accounts.api import OPERATORS, MemberRequest
from backend.common.paging import Page, Paging, page
from backend.health.checks import acts
from backend.health.checks.problems import open_problems
from backend.health.checks.reading import CheckOut
from backend.health.models.checks import Problem
from backend.inventory.api import Reference, reference
from backend.inventory.models import Device, Testbed

router = Router(tags=["health"])


class ProblemOut(BaseModel):
    device: Reference | None
    testbed: Reference | None
    outcome: Literal["warning", "failed"]
    text: str
    since: datetime


class CheckAskedFor(BaseModel):
    state: Literal["queued", "running"] = Field(description="When it has ended, it heads the list of checks")


@router.get("/problems", response=Page[ProblemOut])
def list_problems(request: MemberRequest, paging: Query[Paging]) -> Page[ProblemOut]:
    """What the latest checks found wrong, oldest first."""
    return page(request, paging, open_problems(), _problem_out)


@router.get("/devices/{id}/checks", response=Page[CheckOut])
def list_device_checks(request: MemberRequest, id: int, paging: Query[Paging]) -> Page[CheckOut]:
    """Newest first."""
    checks = get_object_or_404(Device, pk=id).checks.all()
    return page(request, paging, checks, lambda check: CheckOut.of(check, request.auth))


@router.post("/devices/{id}/checks", auth=OPERATORS, response={202: CheckAskedFor})
def inspect_device(request: MemberRequest, id: int) -> Status[CheckAskedFor]:
    errand = acts.check_now(get_object_or_404(Device, pk=id), request.auth)
    return Status(202, CheckAskedFor(state=errand.state))


@router.post("/devices/{id}/accept-ports", auth=OPERATORS, response={204: None})
def accept_device_ports(request: MemberRequest, id: int) -> Status[None]:
    """Takes the speed and duplex that were last seen as normal."""
    acts.accept(get_object_or_404(Device, pk=id), request.auth)
    return Status(204, None)


@router.get("/testbeds/{id}/baselines", response=Page[CheckOut])
def list_testbed_baselines(request: MemberRequest, id: int, paging: Query[Paging]) -> Page[CheckOut]:
    """Newest first."""
    checks = get_object_or_404(Testbed, pk=id).checks.all()
    return page(request, paging, checks, lambda check: CheckOut.of(check, request.auth))


@router.post("/testbeds/{id}/baselines", auth=OPERATORS, response={202: CheckAskedFor})
def measure_testbed_baseline(request: MemberRequest, id: int) -> Status[CheckAskedFor]:
    errand = acts.check_now(get_object_or_404(Testbed, pk=id), request.auth)
    return Status(202, CheckAskedFor(state=errand.state))


@router.post("/testbeds/{id}/accept-baseline", auth=OPERATORS, response={204: None})
def accept_testbed_baseline(request: MemberRequest, id: int) -> Status[None]:
    """Takes the latest baseline as normal."""
    acts.accept(get_object_or_404(Testbed, pk=id), request.auth)
    return Status(204, None)


def _problem_out(problem: Problem) -> ProblemOut:
    return ProblemOut(
        device=reference(problem.device) if problem.device else None,
        testbed=reference(problem.testbed) if problem.testbed else None,
        outcome=problem.outcome,
        text=problem.text,
        since=problem.since,
    )
