"""Mails a job's owner when it has ended."""

import logging

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from backend.accounts import audit
from backend.accounts.mail import notify, verified_addresses
from backend.accounts.models import User
from backend.bench.errors import UserError
from backend.bench.results.overheads import CaseResult
from backend.bench.units import format_duration
from backend.jobs.analysis.export import job_rows
from backend.jobs.analysis.figures import outcomes
from backend.jobs.models import Job
from backend.jobs.placement import where
from backend.results.naming import figure

logger = logging.getLogger(__name__)

NO_ADDRESS = "No mail can reach you, since your account has no verified address."
MAILS_AT_ONCE = 10
MAX_FIGURES = 12


def is_reachable(user: User | None) -> bool:
    return bool(verified_addresses(user))


def require_reachable(user: User | None) -> None:
    if not is_reachable(user):
        raise UserError(f"{NO_ADDRESS} Add one under Account, or do without the mail.")


def last_choice(user: User) -> bool:
    last = Job.objects.filter(owner=user).values_list("notify", flat=True).first()
    return bool(last) and is_reachable(user)


def mail_ended_jobs() -> None:
    """An ended job is due until the transaction that puts its mail into the outbox, whatever ended it."""
    due = Job.objects.filter(notify=True, notified_at=None, ended_at__isnull=False)
    for job in due.for_display().order_by("ended_at")[:MAILS_AT_ONCE]:
        with transaction.atomic():
            is_ours = due.filter(pk=job.pk).update(notified_at=timezone.now())
            if is_ours and job.owner and job.owner.may_use_lab:
                try:
                    _tell_owner(job)
                except (UserError, ValueError):
                    logger.exception("No mail about %s could be worded; the others go on.", job)


def _tell_owner(job: Job) -> None:
    rows, outcome = job_rows(job), "was cancelled" if job.state == Job.State.CANCELLED else job.state
    took = f" after {format_duration(job.took_s)}" if job.took_s else ""
    paragraphs = [
        f"{job}, {job.plan['name']} on {where(job)}, {outcome}{took}. {_cause(job)}".strip(),
        f"{outcomes(rows)}.",
        _figures(rows),
        settings.SITE_URL + job.get_absolute_url(),
        "You get this mail because you asked to be told when the job ends.",
    ]
    notify(job.owner, f"{job} {outcome}: {job.plan['name']}", "\n\n".join(filter(None, paragraphs)))


def _cause(job: Job) -> str:
    if job.state == Job.State.CANCELLED:
        entry = audit.trail(job).filter(action="cancelled").first()
        return f"{entry.actor.username} cancelled it." if entry and entry.actor else ""
    if job.state == Job.State.FAILED:
        # Once a job has reached a device, its message can quote SSH, and so name the device's address.
        return "Its page gives the cause." if job.started_at else job.message
    return ""


def _figures(rows: list[CaseResult]) -> str:
    measured = [(row, row.result) for row in rows if row.result and figure(row.result)]
    names_topology = len({row.case.topology for row in rows}) > 1
    lines = [
        f"{row.case.label}, {f'{row.case.topology}, ' * names_topology}{row.case.traffic}: {figure(result)}"
        + " (partial)" * (result.status == "partial")
        for row, result in measured[:MAX_FIGURES]
    ]
    if len(measured) > MAX_FIGURES:
        lines.append(f"And {len(measured) - MAX_FIGURES} more.")
    if any(result.caveats for _, result in measured):
        lines.append("Some have caveats, which their pages give.")
    if any(result.virtual for _, result in measured):
        lines.append("The router was virtual, so these figures say nothing about hardware.")
    return "\n".join(lines)
