"""All that the site holds of one person, as a zip file that is sent while it is made."""

from collections.abc import Iterator
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from allauth.account.models import EmailAddress
from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount
from django.db.models import QuerySet
from django.utils import timezone
from pydantic_core import to_json

from backend.accounts import audit
from backend.accounts.models import AuditEntry, User
from backend.bench.results import reports
from backend.bench.uploads import limits
from backend.jobs.models import Job, Plan
from backend.results.export import to_result
from backend.results.models import Result

_SUBMISSION_FIELDS = (
    *("id", "state", "corrects", "upload_kind", "description"),
    *("questions", "answers", "notes", "holds", "verdict"),
    *("created_at", "sent_at", "published_at", "report"),
)
# Leaves room for what a report has besides its results.
_RESULT_BYTES = limits.UPLOAD_BYTES - 2**16
_ROWS_AT_ONCE = 50


class _Pipe:
    """A file that cannot seek, so ZipFile never goes back to what has been sent."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def write(self, data: bytes) -> int:
        self._chunks.append(data)
        return len(data)

    def flush(self) -> None: ...

    def close(self) -> None: ...

    def take(self) -> bytes:
        chunks, self._chunks = self._chunks, []
        return b"".join(chunks)


def zipped_data(user: User) -> Iterator[bytes]:
    """Holds one of its files in memory at a time."""
    pipe = _Pipe()
    with ZipFile(pipe, "w", ZIP_DEFLATED) as archive:
        for name, content in _files(user):
            archive.writestr(name, content)
            yield pipe.take()
    yield pipe.take()


def _files(user: User) -> Iterator[tuple[str, bytes]]:
    yield "account.json", to_json(_account(user), indent=2)
    for fields in user.submissions.values(*_SUBMISSION_FIELDS, "upload").iterator(chunk_size=1):
        folder = f"submissions/{fields['id']}"
        yield f"{folder}/upload", bytes(fields.pop("upload"))
        if report := fields.pop("report"):
            yield f"{folder}/report.json", to_json(report)
        yield f"{folder}/submission.json", to_json(fields, indent=2)
    for number, results in enumerate(_batches(Result.objects.filter(submitter=user)), start=1):
        report = reports.Report(created_at=timezone.now(), results=results)
        yield f"results-{number}.json", report.model_dump_json().encode()


def _account(user: User) -> dict[str, Any]:
    lists: dict[str, QuerySet[Any, Any]] = {
        "mail_addresses": EmailAddress.objects.filter(user=user).values("email", "verified"),
        "logins": SocialAccount.objects.filter(user=user).values("provider", "uid", "extra_data"),
        "second_factor": Authenticator.objects.filter(user=user).values("type", "created_at", "last_used_at"),
        "mail": user.deliveries.values("subject", "made_at", "delivered_at"),
        "tokens": user.tokens.values("name", "scopes", "created_at", "expires_at", "last_used_at"),
        "plans": Plan.objects.filter(author=user).values("name", "source", "created_at"),
        "jobs": Job.objects.filter(owner=user).values("id", "state", "queued_at"),
        "bookings": user.bookings.values("id", "purpose", "starts_at", "ends_at", "closed_at"),
        "actions": AuditEntry.objects.filter(actor=user).values("at", "action", "subject"),
        "changes": audit.trail(user).values("at", "action", "detail"),
    }
    return {
        "user_name": user.username,
        "roles": user.roles,
        "joined_at": user.date_joined,
        "last_login_at": user.last_login,
    } | {name: list(rows) for name, rows in lists.items()}


def _batches(rows: QuerySet[Result]) -> Iterator[list[reports.Result]]:
    """Each is within the limits of an upload, so that this site or another reads it back."""
    batch: list[reports.Result] = []
    batch_bytes = 0
    for row in rows.select_related("model", "firmware").prefetch_related("trials").iterator(_ROWS_AT_ONCE):
        result = to_result(row)
        size = len(result.model_dump_json().encode())
        if batch and (len(batch) == limits.RESULTS or batch_bytes + size > _RESULT_BYTES):
            yield batch
            batch, batch_bytes = [], 0
        batch.append(result)
        batch_bytes += size
    if batch:
        yield batch
