"""The names of models, which the derived tables do not hold, since a moderator may correct them."""

from collections import Counter
from collections.abc import Container

from django.db.models import BooleanField, ExpressionWrapper, Q, QuerySet

from backend.inventory.models import HardwareModel
from backend.public.compare.comparison import MOST_OPTIONS, Choice, Comparison
from backend.public.compare.query import Question
from backend.public.models import ModelSummary

_NAMING = ("vendor", "name", "revision", "virtual", "confirmed", "soc")
NO_MATCH = "No model that was measured in this way has the words of `q`."


def model_label(model: HardwareModel) -> str:
    return f"{model} (virtual)" if model.virtual else str(model)


def unconfirmed_models() -> set[int]:
    return set(HardwareModel.objects.filter(confirmed=False).order_by().values_list("pk", flat=True))


def model_labels(models: QuerySet[HardwareModel], only: Container[int] | None = None) -> dict[int, str]:
    """By name. PCs share a product name across processors, and are then given theirs."""
    named = sorted(
        (" ".join(filter(None, names)) + " (virtual)" * virtual + " (unconfirmed)" * (not confirmed), pk, soc)
        for pk, *names, virtual, confirmed, soc in models.order_by().values_list("pk", *_NAMING)
        if only is None or pk in only
    )
    counts = Counter([label for label, _, _ in named])
    return {
        pk: f"{label}, {soc or 'SoC unknown'}" if counts[label] > 1 else label for label, pk, soc in named
    }


def models_matching(words: str) -> QuerySet[HardwareModel]:
    return HardwareModel.objects.named(words).order_by()


def hold_model(comparison: Comparison, question: Question) -> int | None:
    """Offers the models that have the most to compare, among those that `q` finds."""
    best = _most_varied(question, question.q)
    if question.q and not best:
        comparison.problems.append(NO_MATCH)
        best = _most_varied(question, "")
    if not best:
        return None
    asked = [int(question.model)] if question.model.isdecimal() and len(question.model) < 19 else []
    offered = {*best[:MOST_OPTIONS], *asked}
    names = HardwareModel.objects.filter(pk__in=offered).order_by().values("name")
    labels = model_labels(
        HardwareModel.objects.filter(name__in=names, pk__in=ModelSummary.objects.values("model"))
    )
    options = {str(pk): label for pk, label in labels.items() if pk in offered}
    key = comparison.choose("model", "Model", options, question.model, str(best[0])).key
    comparison.held.append(Choice("model", "Model", options, key, has_more=len(best) > MOST_OPTIONS))
    return int(key)


def _most_varied(question: Question, words: str) -> list[int]:
    count = "tunnel_count" if question.vary == "tunnel" else "build_count"
    has_several = ExpressionWrapper(Q(**{f"{count}__gt": 1}), BooleanField())
    by_name = [f"model__{each}" for each in ("vendor", "name", "revision", "id")]
    models = ModelSummary.objects.order_by(
        "-model__confirmed", has_several.desc(), "virtual", f"-{count}", *by_name
    )
    if words:
        models = models.filter(model__in=models_matching(words))
    return list(models.values_list("model", flat=True)[: MOST_OPTIONS + 1])
