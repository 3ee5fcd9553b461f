"""A submission while it is private: received, answered, claimed, discarded or expired."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from backend.accounts import audit
from backend.accounts.models import User
from backend.bench import limits
from backend.bench.contributions.detection import interpret
from backend.bench.contributions.interpretation import Upload
from backend.bench.documents import suggest
from backend.bench.errors import UserError
from backend.submissions import allowances
from backend.submissions.models import Submission

State = Submission.State
ANSWER_LENGTH = 500
_ABOUT_THE_ROUTER = ("model", "soc", "firmware", "virtual", "port_speed")
_READ_FIELDS = (
    *("answers", "upload_kind", "description", "questions", "notes", "columns"),
    *("report", "evidence", "result_count", "stored_bytes"),
)


def receive(
    data: bytes, *, author: User | None, corrects: Submission | None = None
) -> tuple[Submission, bool]:
    """Make a draft, or find the author's submission of the same bytes. Also say whether it is new."""
    if len(data) > limits.UPLOAD_BYTES:
        raise allowances.TooLarge
    if not data.strip():
        raise UserError("The upload is empty.")
    draft = Submission(author=author, upload=data, upload_sha256=hashlib.sha256(data).hexdigest())
    if corrects:
        _base_on(draft, corrects)
    if author is None:
        draft.expires_at = timezone.now() + allowances.UNCLAIMED_LIFETIME
    if twin := _twins(draft, author).first():
        return twin, False
    _read(draft)
    with transaction.atomic():
        if author:
            _take_turn(author)
        if twin := _twins(draft, author).first():
            return twin, False
        allowances.check_room(draft)
        draft.save()
    return draft, True


def answer(draft: Submission, answers: Mapping[str, str]) -> None:
    """Add to the answers and read the upload again. An empty answer takes one back."""
    require_draft(draft)
    asked = [question["key"] for question in draft.questions]
    for key, text in answers.items():
        if key not in asked:
            raise UserError(f"This draft has no question {key[:40]!r}. {suggest(key[:40], asked)}")
        if len(text) > ANSWER_LENGTH or not " ".join(text.split()).isprintable():
            raise UserError(f"The answer to {key} must be text of at most {ANSWER_LENGTH} characters.")
    draft.answers |= {key: " ".join(text.split()) for key, text in answers.items()}
    _read(draft)
    allowances.check_room(draft)
    # Reading takes time, in which the draft may have been sent or claimed.
    unchanged = Submission.objects.filter(pk=draft.pk, state=State.DRAFT, author=draft.author)
    if not unchanged.update(**{name: getattr(draft, name) for name in _READ_FIELDS}):
        raise UserError("This is no longer a draft of yours, so the answers were not stored.")


@transaction.atomic
def claim(draft: Submission, user: User) -> Submission:
    """Return the draft, now the user's, or else what they have already sent of the same upload."""
    if draft.author == user:
        return draft
    _take_turn(user)
    if not Submission.objects.unclaimed().filter(pk=draft.pk).update(author=user, expires_at=None):
        raise UserError("This draft has expired, or someone else has claimed it.")
    draft.author, draft.expires_at = user, None
    if sent := _twins(draft, user).exclude(state=State.DRAFT).first():
        Submission.objects.filter(pk=draft.pk).delete()
        return sent
    _twins(draft, user).filter(corrects=None).delete()
    audit.record(user, "claimed", draft)
    return draft


@transaction.atomic
def discard(draft: Submission) -> None:
    unsent = Submission.objects.filter(pk=draft.pk, state=State.DRAFT, author=draft.author)
    if not unsent.select_for_update().exists():
        raise UserError("Only a draft can be discarded. What has been sent can be withdrawn.")
    unsent.delete()


def require_draft(submission: Submission) -> None:
    if submission.state != State.DRAFT:
        raise UserError("This submission is no longer a draft. To change it, make a correction.")


def _base_on(draft: Submission, original: Submission) -> None:
    if original.author is None or original.author != draft.author:
        raise UserError("Only its author can correct a submission.")
    if original.state in (State.DRAFT, State.CORRECTED):
        raise UserError("A draft needs no correction, and what a correction has replaced can have no other.")
    draft.answers = original.answers
    if draft.upload_sha256 == original.upload_sha256:
        draft.received_at = original.received_at
    else:
        # An answer may be about the third run or the second column, which are now others.
        draft.answers = {key: text for key, text in original.answers.items() if key in _ABOUT_THE_ROUTER}
    # A second attempt at a correction must still replace what is public.
    is_attempt = original.corrects is not None and original.corrects.state == State.PUBLISHED
    draft.corrects = original.corrects if is_attempt else original


def _twins(draft: Submission, author: User | None) -> QuerySet[Submission]:
    """Strangers have none: finding another's draft by its bytes would give its link away."""
    if author is None:
        return Submission.objects.none()
    same = Submission.objects.filter(author=author, upload_sha256=draft.upload_sha256).exclude(pk=draft.pk)
    if draft.corrects:
        return same.filter(state=State.DRAFT, corrects=draft.corrects)
    return same.filter(state__in=[State.DRAFT, State.HELD, State.PUBLISHED])


def _take_turn(author: User) -> None:
    """So that the same bytes, sent twice at once, are stored once."""
    User.objects.select_for_update(no_key=True).get(pk=author.pk)


def _read(draft: Submission) -> None:
    found = interpret(Upload(bytes(draft.upload), draft.received_at, draft.pk), draft.answers)
    draft.upload_kind, draft.description = found.upload_kind, _storable(found.description)[:200]
    # A list, because PostgreSQL does not keep the order of an object's keys.
    draft.questions = _storable(
        [
            vars(question) | {"choices": [{"value": k, "label": v} for k, v in question.choices.items()]}
            for question in found.questions
        ]
    )
    draft.notes = _storable(found.notes)
    draft.columns = _storable([asdict(column) for column in found.columns])
    draft.report = found.report.model_dump(mode="json") if found.report else None
    draft.evidence = {str(key): value for key, value in found.evidence.items()}
    draft.result_count = len(found.report.results) if found.report else 0
    reading = [draft.questions, draft.notes, draft.columns, draft.report]
    draft.stored_bytes = len(draft.upload) + len(json.dumps(reading))


def _storable(value: Any) -> Any:
    """Notes and questions quote the upload, which may hold characters that PostgreSQL refuses."""
    if isinstance(value, str):
        return value.encode(errors="replace").decode().replace("\0", "?")
    if isinstance(value, dict):
        return {key: _storable(each) for key, each in value.items()}
    return [_storable(each) for each in value] if isinstance(value, list) else value
