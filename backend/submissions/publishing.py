"""What happens to a submission once it is sent. Each step locks, checks the state and is audited."""

from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from django.db.models import Q
from django.utils import timezone

from backend.accounts import audit
from backend.accounts.mail import notify
from backend.accounts.models import User
from backend.bench.errors import UserError
from backend.common.locks import Lock, exclusively
from backend.results.ingest import ingest
from backend.results.models import Result
from backend.submissions.models import LICENCE, Submission
from backend.submissions.placement import report_to_ingest

State = Submission.State


@contextmanager
def locked(submission: Submission) -> Iterator[None]:
    """A transaction in which the submission is up to date, and no other is sent or decided."""
    with exclusively(Lock.SUBMISSIONS):
        try:
            submission.refresh_from_db(from_queryset=Submission.objects.select_for_update(no_key=True))
        except Submission.DoesNotExist:
            raise UserError("This submission has been deleted.") from None
        yield


def publish(submission: Submission, *, by: User | None) -> None:
    """With nobody named, it passed the checks. What it corrects is replaced in the same transaction."""
    with locked(submission):
        _require(submission, "published", State.HELD, *([] if by else [State.DRAFT]))
        author = submission.author
        if author is None or submission.report is None:
            raise UserError("This submission has no author or no results, so it cannot be published.")
        refuse_stored_ids(submission)
        report = report_to_ingest(submission)
        if submission.corrects and submission.corrects.state in (State.HELD, State.PUBLISHED):
            replace(submission.corrects, correction=submission)
        rows = ingest(
            report,
            origin=Result.Origin.COMMUNITY,
            credit=author.get_username(),
            licence=LICENCE,
            submitter=author,
            evidence={UUID(key): value for key, value in submission.evidence.items()},
            unreviewed=by is None,
        )
        submission.results.set(rows)
        submission.published_at = timezone.now()
        submission.sent_at = submission.sent_at or submission.published_at
        move(submission, State.PUBLISHED, by=by, also=["published_at", "sent_at"])
        _tell(submission, by, "Your submission is published", "A moderator has published it. Thank you.")


def reject(submission: Submission, *, by: User, reason: str) -> None:
    if not reason.strip():
        raise UserError("Give a reason. The author will read it.")
    with locked(submission):
        _require(submission, "rejected", State.HELD)
        submission.verdict, submission.refused = reason.strip(), True
        move(submission, State.REJECTED, by=by, detail=submission.verdict, also=["verdict", "refused"])
        _tell(submission, by, "Your submission was rejected", "A moderator has rejected it.")


def withdraw(submission: Submission, *, by: User | None, reason: str = "") -> None:
    """By its author, or by a moderator. Its results are deleted, and the submission keeps their report."""
    with locked(submission):
        _require(submission, "withdrawn", State.HELD, State.PUBLISHED)
        if by != submission.author:
            submission.verdict, submission.refused = reason.strip(), True
        _delete_results(submission)
        move(submission, State.WITHDRAWN, by=by, detail=reason.strip(), also=["verdict", "refused"])
        # Approving one of these later would bring the results back.
        for correction in submission.corrections.filter(state=State.HELD).briefly():
            move(correction, State.WITHDRAWN, by=by, detail="What it corrects was withdrawn.")
        _tell(submission, by, "Your submission was removed", "A moderator has taken it off the site.")


def replace(submission: Submission, *, correction: Submission) -> None:
    _delete_results(submission)
    move(submission, State.CORRECTED, by=correction.author, detail=f"By {correction.pk}", also=["refused"])


def move(
    submission: Submission, state: State, *, by: User | None, detail: str = "", also: list[str] | None = None
) -> None:
    """Store the new state, with the fields that changed along with it."""
    submission.state = state
    submission.save(update_fields=["state", *(also or [])])
    audit.record(by, state.value, submission, detail)


def refuse_stored_ids(submission: Submission) -> None:
    """A result belongs to one submission, so that withdrawing it is certain to remove it."""
    taken = Result.objects.filter(pk__in=[each["id"] for each in (submission.report or {})["results"]])
    if submission.corrects_id:
        taken = taken.exclude(submissions=submission.corrects_id)
    if other := taken.filter(~Q(submitter=submission.author)).first():
        raise UserError(
            f"The result {other.pk} is stored already, from someone else. Leave it out of the report."
        )
    if own := Submission.objects.filter(results__in=taken).briefly().first():
        raise UserError(
            f"You have published some of these results already. To change them, correct {own.link}"
        )


def _delete_results(submission: Submission) -> None:
    if submission.results.exclude(visibility=Result.Visibility.PUBLIC).exists():
        submission.refused = True
    submission.results.all().delete()


def _require(submission: Submission, outcome: str, *states: State) -> None:
    if submission.state not in states:
        state = submission.get_state_display().lower()
        raise UserError(f"This submission cannot be {outcome}: its state is now “{state}”.")


def _tell(submission: Submission, by: User | None, subject: str, decision: str) -> None:
    if submission.author and by and by != submission.author:
        reason = f"The reason: {submission.verdict}" if submission.verdict else ""
        if submission.state != State.PUBLISHED and submission.other_public_version():
            decision += " The version that it was to correct stays public."
        paragraphs = [f"About your submission “{submission.description}”:", decision, reason, submission.link]
        notify(submission.author, subject, "\n\n".join(filter(None, paragraphs)))
