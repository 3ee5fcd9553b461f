from ninja import Router

from backend.accounts.api import MemberRequest
from backend.overview.schemas import LabOut
from backend.overview.snapshot import snapshot

router = Router()


@router.get("/lab", response=LabOut, tags=["lab"])
def get_lab(request: MemberRequest) -> LabOut:
    """What is running, queued, booked and broken, and each site's workers."""
    return snapshot()
