"""Filters for stored results. They come from the report's schema, so a new field brings its own."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, get_origin

from django.db.models import Q
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from backend.bench.documents import describe_problem
from backend.bench.errors import UserError
from backend.bench.facts import Size
from backend.bench.reports import Summary
from backend.bench.schema import Text

# The catalogue keeps a list of board names, and a package list is not one value.
_NOT_STORED_AS_SCALARS = {"model.board_name", "firmware.packages"}


class StoredSummary(Summary):
    """A result without its trials, and where it came from."""

    origin: Literal["lab", "community", "published"]
    credit: Text
    licence: Text
    model_id: Size = Field(description="Its model's id under /models")


@dataclass(frozen=True)
class Filter:
    name: str
    values: TypeAdapter[Any]

    def matching(self, text: str) -> Q:
        if "\0" in text:
            raise UserError(f"{self.name}: must not hold a NUL byte.")
        try:
            value = self._parse(text)
            if isinstance(value, datetime):
                value = value.astimezone(UTC)  # PostgreSQL takes fewer offsets than Python
        except ValidationError as error:
            raise UserError(f"{self.name}: {describe_problem(error.errors()[0])}.") from None
        except OverflowError:
            raise UserError(f"{self.name}: is out of range.") from None
        return Q(**{self.name.replace(".", "__"): value})

    def _parse(self, text: str) -> Any:
        try:
            return self.values.validate_python(text)
        except ValidationError:
            # A choice among numbers, such as the IP version, does not take them as text.
            with suppress(ValueError):
                return self.values.validate_python(int(text))
            raise


def matching(query: Mapping[str, str]) -> Q:
    """Results that equal every value in `query` whose name is a filter's."""
    return Q(*(FILTERS[name].matching(text) for name, text in query.items() if name in FILTERS))


def _filters(schema: type[BaseModel], prefix: str = "") -> Iterator[Filter]:
    for name, field in schema.model_fields.items():
        kind: Any = field.annotation
        if get_origin(kind) in (list, dict) or prefix + name in _NOT_STORED_AS_SCALARS:
            continue
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            yield from _filters(kind, f"{prefix}{name}.")
        else:
            constrained: Any = Annotated[(kind, *field.metadata)] if field.metadata else kind
            yield Filter(prefix + name, TypeAdapter(constrained, config=ConfigDict(allow_inf_nan=False)))


FILTERS = {each.name: each for each in _filters(StoredSummary)}
