"""Derives which of the contributors' models a second person has confirmed."""

from collections.abc import Collection

import pgtrigger
from django.db.models import Case, F, OuterRef, Q, Subquery, TextField, When
from django.db.models.functions import Lower
from django.db.models.lookups import IsNull

from backend.common.locks import Lock, exclusively
from backend.inventory.models import HardwareModel
from backend.results.aggregates.refresh import register_builder
from backend.results.aggregates.tables import Group
from backend.results.aggregates.triggers import marking
from backend.results.models import Result

# A dump gives an account another voter, and the same credit. Deleted accounts all share one credit.
_NAME = Case(
    When(submitter=None, voter__startswith="user:", then="voter"),
    default=Lower("credit"),
    output_field=TextField(),
)


def keep_confirmations() -> None:
    """Before the rankings' builders, which read `confirmed`. A change of it marks all of the model's groups."""
    register_builder(_find_seconded)
    marks = pgtrigger.Trigger(
        name="mark_on_confirming",
        when=pgtrigger.After,
        operation=pgtrigger.Update,
        condition=pgtrigger.Condition("OLD.confirmed != NEW.confirmed"),
        func=marking(f"{Result._meta.db_table} WHERE model_id = NEW.id", "NOT NEW.confirmed")
        + " RETURN NULL;",
    )
    pgtrigger.register(marks)(HardwareModel)


def _find_seconded(groups: Collection[Group]) -> None:
    models = HardwareModel.objects.filter(pk__in={each.model_id for each in groups}, community_only=True)
    is_seconded = _varies(F("voter")) & _varies(_NAME)
    changed = models.alias(found=is_seconded).exclude(seconded=F("found"))
    if changed.exists():
        # A merge or an import locks several models too, in another order.
        with exclusively(Lock.CATALOGUE):
            changed.update(seconded=~F("seconded"))


def _varies(who: F | Case) -> Q:
    """Among a model's public results. It stops at the first that differs, as a model may have very many."""
    public = Result.objects.visible().order_by().annotate(who=who).values("who")
    anyone = public.filter(model=OuterRef(OuterRef("pk")))[:1]
    return Q(IsNull(Subquery(public.filter(model=OuterRef("pk")).exclude(who=anyone)[:1]), False))
