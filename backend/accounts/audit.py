"""Writes and reads the audit trail."""

from django.db.models import Model, QuerySet

from backend.accounts.models import AuditEntry, User


def record(actor: User | None, action: str, subject: Model | None, detail: str = "") -> None:
    """With no actor, the site or a command did it. Call it in the transaction that makes the change."""
    AuditEntry.objects.create(
        actor=actor, by_system=actor is None, action=action, subject=_name(subject), detail=detail
    )


def trail(subject: Model) -> QuerySet[AuditEntry]:
    return AuditEntry.objects.filter(subject=_name(subject)).select_related("actor")


def ids_with(action: str, table: type[Model]) -> set[str]:
    """Of the rows to which this was done."""
    entries = AuditEntry.objects.filter(action=action, subject__startswith=f"{table._meta.model_name}:")
    return {subject.partition(":")[2] for subject in entries.values_list("subject", flat=True)}


def _name(subject: Model | None) -> str:
    return f"{subject._meta.model_name}:{subject.pk}" if subject else ""
