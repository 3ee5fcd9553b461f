"""Results on their way in, as rows for COPY. Making one reads no table, so it is done before any lock is taken."""

from collections.abc import Sequence
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any, NamedTuple

from django.db.models import JSONField
from django.utils import timezone
from pydantic_core import to_json

from backend.bench.errors import UserError
from backend.bench.results import categories, reports
from backend.results.aggregates.tables import copy_rows
from backend.results.models import Result, Trial

Row = tuple[Any, ...]

_REPORTED = [
    each for each in reports.Summary.model_fields if each not in ("id", "measured_at", "model", "firmware")
]
_NESTED = [each for each in _REPORTED if isinstance(Result._meta.get_field(each), JSONField)]
_PLAIN = [each for each in _REPORTED if each not in _NESTED]
_DERIVED = ("category", "category_version", "firmware_series", "tuned")
_nested, _plain = attrgetter(*_NESTED), attrgetter(*_PLAIN)
_NOT_FIGURES = {"number", "raw_output"}


class Source(NamedTuple):
    origin: str
    credit: str
    licence: str
    submitter_id: int | None
    voter: str
    evidence: str
    unreviewed: bool = False


class Naming(NamedTuple):
    """A model as it is looked up."""

    facts_json: bytes
    virtual: bool
    is_vouched_for: bool
    aliases: tuple[str, ...]


class Arrival(NamedTuple):
    id: str
    source: Source
    model: Naming
    firmware_json: bytes
    values: Row
    trials: list[Row]
    stored_at: datetime | None = None
    """Where another site stored it first, and the order matters."""


def arrival_of(result: reports.Result, source: Source, model_aliases: Sequence[str] = ()) -> Arrival:
    _check_line("credit", source.credit)
    _check_line("licence", source.licence)
    try:
        # PostgreSQL takes fewer offsets than Python.
        measured_at = result.measured_at and result.measured_at.astimezone(UTC).isoformat()
    except OverflowError:
        raise UserError(f"The result {result.id} has a measured_at that is out of range.") from None
    nested = [to_json(each).decode() for each in _nested(result)]
    is_vouched_for = source.origin != Result.Origin.COMMUNITY
    return Arrival(
        str(result.id),
        source,
        Naming(to_json(result.model), result.virtual, is_vouched_for, tuple(model_aliases)),
        to_json(result.firmware),
        (measured_at, *_plain(result), *nested, *derived_fields(result).values()),
        [
            (each.number, each.model_dump_json(exclude=_NOT_FIGURES), each.raw_output)
            for each in result.trials
        ],
    )


def derived_fields(result: reports.Summary) -> dict[str, Any]:
    values = (
        categories.category_of(result).key,
        categories.CATEGORY_VERSION,
        categories.firmware_series(result.firmware),
        categories.is_tuned(result),
    )
    return dict(zip(_DERIVED, values, strict=True))


def insert(arrivals: Sequence[Arrival], catalogue_ids: Sequence[tuple[int, int]]) -> None:
    """Each with the ids of its model and its firmware."""
    now, public = timezone.now().isoformat(), Result.Visibility.PUBLIC.value
    columns = ["id", "model_id", "firmware_id", "stored_at", "visibility", *Source._fields]
    copy_rows(
        Result,
        [*columns, "measured_at", *_PLAIN, *_NESTED, *_DERIVED],
        (
            (each.id, *ids, each.stored_at or now, public, *each.source, *each.values)
            for each, ids in zip(arrivals, catalogue_ids, strict=True)
        ),
    )
    if trials := [(each.id, *trial) for each in arrivals for trial in each.trials]:
        copy_rows(Trial, ["result_id", "number", "figures", "raw_output"], trials)


def _check_line(name: str, text: str) -> None:
    limit = getattr(Result, name).field.max_length
    if not (text.strip() and len(text) <= limit and text.isprintable()):
        raise UserError(f"The results' {name} must be one line of 1 to {limit} characters.")
