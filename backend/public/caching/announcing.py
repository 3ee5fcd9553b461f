"""Tells every web process what has changed, by NOTIFY, which PostgreSQL delivers when the change commits."""

from collections.abc import Collection, Iterable
from typing import Any

import pgtrigger
from django.db import connection

from backend.inventory.models import HardwareModel
from backend.public.caching.subjects import subjects_of_group
from backend.results.aggregates.refresh import Group, register_builder
from backend.results.models import Result

CHANNEL = "changed_subjects"
# Something was hidden, removed or renamed, and no page may show it for another moment.
EVERYTHING = "everything"
EVERY_SUBJECT = "every subject"
# Beyond this, few pages would be spared.
MOST_GROUPS = 200


def start_announcing() -> None:
    """What is hidden, removed or renamed may show in any corner of any page. It is rare, so it redoes them all."""
    register_builder(_announce)
    pgtrigger.register(*_triggers(pgtrigger.AnyChange("visibility")))(Result)
    pgtrigger.register(*_triggers(pgtrigger.Condition("OLD.* IS DISTINCT FROM NEW.*")))(HardwareModel)


def subjects_of(groups: Iterable[tuple[int, str]]) -> set[str]:
    """Of pairs of a model's id and a category."""
    distinct = set(groups)
    if len(distinct) > MOST_GROUPS:
        return {EVERY_SUBJECT}
    return {subject for group in distinct for subject in subjects_of_group(*group)}


def _announce(groups: Collection[Group]) -> None:
    subjects = subjects_of((each.model_id, each.category) for each in groups)
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_notify(%s, unnest(%s::text[]))", [CHANNEL, list(subjects)])


def _triggers(changed: pgtrigger.Condition) -> list[pgtrigger.Trigger]:
    notify: dict[str, Any] = {
        "when": pgtrigger.After,
        "func": f"NOTIFY {CHANNEL}, '{EVERYTHING}'; RETURN NULL;",
    }
    return [
        pgtrigger.Trigger(name="announce_update", operation=pgtrigger.Update, condition=changed, **notify),
        pgtrigger.Trigger(name="announce_delete", operation=pgtrigger.Delete, **notify),
    ]
