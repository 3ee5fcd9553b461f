"""The regressions that the public may see."""

from django.db.models import Prefetch, Q, QuerySet

from backend.regressions.models import Finding, Regression
from backend.results.models import Result

IS_PUBLIC_FINDING = Q(
    result_before__visibility=Result.Visibility.PUBLIC, result_after__visibility=Result.Visibility.PUBLIC
)


def public_regressions() -> QuerySet[Regression]:
    """With all that their wording reads. A finding goes when one of its results is hidden."""
    findings = Finding.objects.filter(IS_PUBLIC_FINDING)
    return (
        Regression.objects.filter(pk__in=findings.values("regression"))
        .select_related("model", "last_before", "first_after", "fixed_in")
        .prefetch_related(
            "skipped", Prefetch("findings", findings.select_related("result_before", "result_after"))
        )
    )
