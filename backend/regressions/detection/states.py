"""A regression's changes of state, and what operators may do with one."""

from typing import Any

from django.db.models import Max
from django.utils import timezone

from backend.accounts import audit
from backend.accounts.models import User
from backend.bench.errors import UserError
from backend.common.locks import Lock, exclusively
from backend.regressions.models import Regression

State = Regression.State
OPEN_STATES = (State.SUSPECTED, State.CONFIRMED)


def may_accept(regression: Regression) -> bool:
    return regression.state in OPEN_STATES


def may_retry(regression: Regression) -> bool:
    if regression.state == State.CONFIRMED:
        return regression.skipped.exists()
    return regression.state in (State.SUSPECTED, State.NOT_REPRODUCED)


@exclusively(Lock.JUDGING)
def accept(regression: Regression, by: User, reason: str) -> None:
    """The new figures are the baseline from now on. The reason is public."""
    regression.refresh_from_db()
    if not may_accept(regression):
        raise UserError(f"Only a suspected or confirmed regression can be accepted. {_state_of(regression)}")
    if not (reason := reason.strip()):
        raise UserError("Say why this is the new baseline.")
    update(regression, state=State.ACCEPTED, message=reason, ended_at=timezone.now())
    audit.record(by, "accepted", regression, reason)


@exclusively(Lock.JUDGING)
def retry(regression: Regression, by: User) -> None:
    """Confirm it afresh or, if it is confirmed, try the builds that bisecting skipped."""
    regression.refresh_from_db()
    if not may_retry(regression):
        raise UserError(f"There is nothing left to measure for this regression. {_state_of(regression)}")
    if regression.state == State.CONFIRMED:
        regression.skipped.clear()
        update(regression, is_bisected=False)
    else:
        regression.findings.update(is_confirmed=None, lab_moved=False)
    start_afresh(regression)
    audit.record(by, "retried", regression)


def start_afresh(regression: Regression) -> None:
    """Its runs so far count neither as turns nor as failures."""
    if regression.state == State.NOT_REPRODUCED:
        update(regression, state=State.SUSPECTED, ended_at=None)
    last_job = regression.runs.aggregate(last=Max("job", default=0))["last"]
    update(regression, tries_after=last_job, rests_in=None, message="It waits to be measured again.")


def update(regression: Regression, **values: Any) -> None:
    """Only these fields are written, since a merge may have given it another model meanwhile."""
    if "message" in values:
        values.setdefault("awaits", "")
    for name, value in values.items():
        setattr(regression, name, value)
    regression.save(update_fields=list(values))


def _state_of(regression: Regression) -> str:
    return f"This one is {regression.get_state_display().lower()}."
