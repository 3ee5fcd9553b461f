"""Filters for stored results. They come from the report's schema, so a new field brings its own."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, get_args, get_origin

from django.db.models import Func, Q, TextField, Value
from django.db.models.functions import Concat
from django.db.models.lookups import Exact
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from backend.bench.devices.facts import Size
from backend.bench.documents import describe_problem
from backend.bench.errors import UserError
from backend.bench.plans import Settings
from backend.bench.results.categories import PLAIN_LINE, Category
from backend.bench.results.reports import Evidence, Summary
from backend.bench.schema import Label, Text
from backend.bench.tunnels import tunnels
from backend.common.api import Moment
from backend.results.listing import Listing

# The catalogue keeps a list of board names, and a package list is not one value.
_NOT_STORED_AS_SCALARS = {"model.board_name", "firmware.packages"}
_JSON_SCALAR = re.compile(r"true|false|null|-?(0|[1-9][0-9]*)(\.[0-9]+)?")


class CategoryFields(BaseModel):
    """What must be equal for results to be ranked together."""

    key: str = Field(description="All of the other fields in one")
    topology: str
    tunnel: str
    datapath: str
    outer_transport: str
    compression: str
    security: str
    traffic: str
    direction: str
    payload: str
    streams: str
    medium: str
    line: str = Field(description="The key leaves it out if it is `plain`")


class StoredSummary(Summary):
    """A result without its trials, and where it came from."""

    origin: Literal["lab", "community", "published"]
    evidence: Evidence = Field(description="What backs its figure")
    credit: Text
    licence: Text
    model_id: Size = Field(description="Its model's id under /models")
    category: CategoryFields
    firmware_series: Text
    tuned: bool = Field(description="Something that bears on speed was changed from the defaults")


@dataclass(frozen=True)
class Filter:
    name: str
    values: TypeAdapter[Any]

    @property
    def is_column(self) -> bool:
        return "." not in self.name

    def value_of(self, text: str) -> Any:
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
        return value

    def equal_to(self, value: Any) -> Q:
        return Q(**{self.name.replace(".", "__"): value})

    def _parse(self, text: str) -> Any:
        try:
            return self.values.validate_python(text)
        except ValidationError:
            # A choice among numbers, such as the IP version, does not take them as text.
            with suppress(ValueError):
                return self.values.validate_python(int(text))
            raise


class OptionFilter(Filter):
    """Tunnels share option names but not their types, so `1500` stands for the number and for the text."""

    def equal_to(self, value: Any) -> Q:
        name, meanings = self.name.removeprefix("options."), [value]
        if _JSON_SCALAR.fullmatch(value):
            meanings.append(json.loads(value))
        return Q(*(Q(options__contains={name: each}) for each in meanings), _connector=Q.OR)


class CaveatFilter(Filter):
    def equal_to(self, value: Any) -> Q:
        return Q(caveats__contains=[{"code": value}])


class CategoryFilter(Filter):
    def equal_to(self, value: Any) -> Q:
        name = self.name.removeprefix("category.")
        return Q(category=value) if name == "key" else in_category(name, value)


def category_field(name: str) -> Func:
    place = Value(Category._fields.index(name) + 1)
    whole = Concat("category", Value(f"/{PLAIN_LINE}"), output_field=TextField())
    return Func(whole, Value("/"), place, function="split_part", output_field=TextField())


def in_category(name: str, value: str) -> Q:
    return Q(Exact(category_field(name), value))


def matching(query: Mapping[str, str]) -> Listing:
    """Results that equal every value in `query` whose name is a filter's."""
    values = [
        (FILTERS[name], FILTERS[name].value_of(text)) for name, text in query.items() if name in FILTERS
    ]
    return Listing(
        {each.name: value for each, value in values if each.is_column},
        Q(*(each.equal_to(value) for each, value in values if not each.is_column)),
    )


def _filters(schema: type[BaseModel], prefix: str = "") -> Iterator[Filter]:
    for name, field in schema.model_fields.items():
        if prefix + name not in _NOT_STORED_AS_SCALARS:
            yield from _filters_of(prefix + name, field.annotation, field.metadata)


def _filters_of(name: str, kind: Any, constraints: list[Any]) -> Iterator[Filter]:
    if get_origin(kind) is dict:
        keys, values = get_args(kind)
        for key in get_args(keys) if get_origin(keys) is Literal else ():
            yield from _filters_of(f"{name}.{key}", values, [])
    elif isinstance(kind, type) and issubclass(kind, BaseModel):
        yield from _filters(kind, f"{name}.")
    elif get_origin(kind) is not list:
        constrained: Any = Annotated[(kind, *constraints)] if constraints else kind
        filter_class = CategoryFilter if name.startswith("category.") else Filter
        yield filter_class(name, TypeAdapter(constrained, config=ConfigDict(allow_inf_nan=False)))


def _all_filters() -> Iterator[Filter]:
    yield from (each for each in _filters(StoredSummary) if each.name != "measured_at")
    yield Filter("measured_at", TypeAdapter(Moment))
    yield from _filters(Settings, "settings.")
    label: TypeAdapter[str] = TypeAdapter(Label)
    for name in sorted({name for each in tunnels().values() for name in each.options.model_fields}):
        yield OptionFilter(f"options.{name}", label)
    yield CaveatFilter("caveats.code", label)


FILTERS = {each.name: each for each in _all_filters()}
