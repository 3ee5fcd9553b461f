"""How a result is known: what backs it, which is stored, and who reproduced it, which follows from the others."""

from collections.abc import Sequence
from typing import Literal
from uuid import UUID

from backend.results.aggregates.models import Agreement
from backend.results.models import Result

Reproducer = Literal["lab", "others"]

REPRODUCED_WORDS: dict[Reproducer, str] = {
    "lab": "Reproduced by the lab",
    "others": "Reproduced by someone else",
}


def evidence_words(evidence: str, origin: str) -> str:
    if origin == Result.Origin.PUBLISHED and evidence == Result.Evidence.TYPED:
        return "Typed from a publication"
    return Result.Evidence(evidence).label


def reproducers(results: Sequence[Result]) -> dict[UUID, Reproducer]:
    """Those of `results` that were reproduced."""
    if not (ids := [each.pk for each in results if each.visibility == Result.Visibility.PUBLIC]):
        return {}
    found = Agreement.objects.filter(result_id__in=ids).values_list("result_id", "reproduced_by")
    return {pk: "lab" if by == "lab" else "others" for pk, by in found}
