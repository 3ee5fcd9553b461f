from typing import Annotated

from ninja import Router
from pydantic import BaseModel, Field

from backend.accounts.api import OPERATORS, MemberRequest
from backend.accounts.mail import acknowledge
from backend.overview.services import LabOut, snapshot

router = Router()


class Acknowledgement(BaseModel):
    ids: list[Annotated[int, Field(gt=0, lt=2**63)]] = Field(max_length=1000)


class Acknowledged(BaseModel):
    count: int = Field(description="Of those that were still open")


@router.get("/lab", response=LabOut, tags=["lab"])
def get_lab(request: MemberRequest) -> LabOut:
    """What is running, queued, held up, booked and broken, the open alerts, and each site's workers."""
    return snapshot(for_operator=request.auth.is_operator)


@router.post("/lab/alerts/acknowledge", response=Acknowledged, tags=["lab"], auth=OPERATORS)
def acknowledge_alerts(request: MemberRequest, body: Acknowledgement) -> Acknowledged:
    """Takes these alerts off the lab page."""
    return Acknowledged(count=acknowledge(body.ids, request.auth))
