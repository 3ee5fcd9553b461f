"""Checks as one reader may see them, for pages and the API alike."""

from datetime import datetime
from typing import Literal, Self

from pydantic import BaseModel, Field

from backend.accounts.models import User
from backend.bench.devices.inspection.findings import WORST_FIRST, Outcome
from backend.health.models.checks import Check


class HealthFindingOut(BaseModel):
    subject: str
    outcome: Outcome
    text: str
    detail: str | None = Field(description="Null except for operators, as it may hold addresses")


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
        findings = [
            HealthFindingOut(**each | {"detail": each["detail"] if reader.is_operator else None})
            for each in check.findings
        ]
        return cls(
            id=check.pk,
            kind=check.kind,
            checked_at=check.checked_at,
            outcome=check.outcome,
            findings=sorted(findings, key=lambda each: WORST_FIRST.index(each.outcome)),
            upload_bps=check.upload_bps,
            download_bps=check.download_bps,
        )
