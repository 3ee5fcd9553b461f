"""An author sends a draft: the checks hold it for review, or it is published."""

from django.utils import timezone

from backend.accounts import audit
from backend.accounts.models import User
from backend.bench.errors import UserError
from backend.results.derived import catch_up
from backend.submissions import drafts, publishing
from backend.submissions.models import LICENCE, Submission
from backend.submissions.moderation.alerts import tell_moderators
from backend.submissions.moderation.checks import reasons_to_hold
from backend.submissions.moderation.repeats import marks_of

State = Submission.State


def send(submission: Submission, *, by: User, previewed: str | None = None) -> Submission:
    """Claim the draft if nobody has, and send it. Return it, or the author's earlier one of the same upload.

    `previewed` is the digest of the preview that the author saw. Sending again changes nothing.
    """
    # The checks ask which models are confirmed.
    catch_up()
    with publishing.locked(submission):
        if submission.author == by and submission.state in (State.HELD, State.PUBLISHED):
            return submission
        _check(submission, previewed)
        submission = drafts.claim(submission, by)
        if submission.state != State.DRAFT:
            return submission
        publishing.refuse_stored_ids(submission)
        holds = reasons_to_hold(submission)
        submission.holds, submission.sent_at = [hold.model_dump() for hold in holds], timezone.now()
        submission.marks = marks_of(submission)
        submission.save(update_fields=["holds", "marks", "sent_at"])
        audit.record(by, "sent", submission, f"Under {LICENCE}")
        _replace_waiting_versions(submission)
        if holds:
            publishing.move(submission, State.HELD, by=None, detail="\n".join(hold.text for hold in holds))
            tell_moderators(submission)
        else:
            publishing.publish(submission, by=None)
        return submission


def _check(submission: Submission, previewed: str | None) -> None:
    drafts.require_draft(submission)
    if previewed not in (None, submission.preview_digest):
        raise UserError("Nothing was sent, because the answers have changed. Check the new preview first.")
    if submission.report is None:
        raise UserError("Nothing was sent, because a question still needs an answer.")
    if not submission.report["results"]:
        raise UserError("Nothing was sent, because this draft holds no results.")
    original = submission.corrects
    if (
        original
        and original.state != State.PUBLISHED
        and (original.state == State.CORRECTED or submission.other_public_version())
    ):
        raise UserError("Another correction has replaced what this one corrects. Correct that one instead.")


def _replace_waiting_versions(submission: Submission) -> None:
    """Moderators see only the newest version."""
    if submission.corrects_id:
        for earlier in submission.other_versions().filter(state=State.HELD):
            publishing.replace(earlier, correction=submission)
