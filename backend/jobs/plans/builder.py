"""The form that builds a plan. Its fields come from the plan's schemas, so a new tunnel needs no change here."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any, Self

import yaml
from django.http import QueryDict
from pydantic import BaseModel, TypeAdapter, ValidationError

from backend.bench.documents import MAX_DOCUMENT_BYTES
from backend.bench.plans import Plan
from backend.bench.plans.designs import Design
from backend.bench.plans.plan import TunnelChoice
from backend.bench.plans.settings import SettingsChoice
from backend.bench.plans.sweeps import MAX_CASES
from backend.bench.plans.traffic import FIELDS_BY_KIND, TrafficChoice
from backend.bench.schema import Scalar
from backend.bench.tunnels import tunnels

SETTINGS = "settings"
# A plan's lists, each of whose items has fields of its own.
SECTIONS = ("tunnels", "traffic", SETTINGS)

Schema = dict[str, Any]
_SEPARATORS = re.compile(r"[\s,;\[\]]+")
_NUMBER = re.compile(r"[-+]?([0-9](_?[0-9]){0,30}|[0-9]{0,30}\.[0-9]{1,30})")


def word_for(value: Scalar) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, int | float):
        return f"{value:.15g}"
    return "null" if value is None else value


@dataclass(frozen=True)
class PlanField:
    name: str
    description: str
    type: str
    """JSON Schema's, of one value."""
    choices: tuple[Scalar, ...]
    """Empty where any value of the type will do."""
    takes_several: bool
    takes_null: bool
    minimum: float | None
    maximum: float | None
    default: Any

    @property
    def default_words(self) -> str:
        """Empty if there is none, or if its name says that it is the default."""
        values = self.default if isinstance(self.default, list) else [self.default]
        return ", ".join(word_for(each) for each in values if each not in (None, "default"))

    @property
    def limits(self) -> str:
        low, high = (None if end is None else f"{end:.15g}" for end in (self.minimum, self.maximum))
        if low and high:
            return f"{low} to {high}"
        return f"at least {low}" if low else f"at most {high}" if high else ""


@cache
def plan_fields() -> list[PlanField]:
    return _fields(Plan, without=("format", "design", *SECTIONS))


@cache
def design_fields() -> list[PlanField]:
    return _fields(Design)


@cache
def settings_fields() -> list[PlanField]:
    return _fields(SettingsChoice)


@cache
def option_fields(tunnel: str) -> list[PlanField]:
    return _fields(tunnels()[tunnel].options, are_swept=True)


@cache
def traffic_fields() -> dict[str, list[PlanField]]:
    every = _fields(TrafficChoice)
    return {kind: [each for each in every if each.name in names] for kind, names in FIELDS_BY_KIND.items()}


def _fields(
    model: type[BaseModel], *, without: tuple[str, ...] = (), are_swept: bool = False
) -> list[PlanField]:
    schema = model.model_json_schema()
    return [
        _field(name, own, schema.get("$defs", {}), is_swept=are_swept)
        for name, own in schema.get("properties", {}).items()
        if name not in without
    ]


def _field(name: str, schema: Schema, definitions: Schema, *, is_swept: bool) -> PlanField:
    shapes = list(_alternatives(schema, definitions))
    if items := next((each["items"] for each in shapes if each.get("type") == "array"), None):
        shapes = list(_alternatives(items, definitions))
    takes_several = is_swept or items is not None
    values = [each for each in shapes if each.get("type") != "null"]
    open_ended = next((each for each in values if not _choices(each)), None)
    shape = open_ended or values[0]
    return PlanField(
        name=name,
        description=schema.get("description", "").rstrip("."),
        type=shape.get("type", "string"),
        choices=() if open_ended else tuple(choice for each in values for choice in _choices(each)),
        takes_several=takes_several,
        # Alone, null says no more than leaving the field out.
        takes_null=takes_several and len(values) < len(shapes),
        minimum=shape.get("minimum"),
        maximum=shape.get("maximum"),
        default=schema.get("default"),
    )


def _alternatives(schema: Schema, definitions: Schema) -> Iterator[Schema]:
    if "$ref" in schema:
        yield from _alternatives(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    elif "anyOf" in schema:
        for each in schema["anyOf"]:
            yield from _alternatives(each, definitions)
    else:
        yield schema


def _choices(schema: Schema) -> list[Scalar]:
    if "const" in schema:
        return [schema["const"]]
    return list(schema.get("enum", [True, False] if schema.get("type") == "boolean" else []))


@dataclass
class FieldValue:
    """What was entered in one field, kept as text so that a mistake is not lost."""

    about: PlanField
    words: list[str] = field(default_factory=list)
    """The ticked choices in their order, or else the one text that was typed."""

    @classmethod
    def of_value(cls, about: PlanField, value: Any) -> Self:
        if value is None or (value == about.default and not about.takes_several):
            return cls(about)
        words = [word_for(each) for each in (value if isinstance(value, list) else [value])]
        return cls(about, list(dict.fromkeys(words)) if about.choices else [", ".join(words)])

    @classmethod
    def posted(cls, about: PlanField, data: QueryDict, prefix: str) -> Self:
        name = prefix + about.name
        words = [each.replace("\r\n", "\n") for each in data.getlist(name) if each.strip()]
        if not (about.choices and about.takes_several):
            return cls(about, words[-1:])
        # A browser sends ticks in the page's order, and a design takes the first value for the low level.
        order = data.get(f"{name}.order", "").split()
        return cls(about, list(dict.fromkeys([*(each for each in order if each in words), *words])))

    @property
    def text(self) -> str:
        return " ".join(self.words)

    @property
    def choices(self) -> list[str]:
        """With any that the schema does not know, which the plan's refusal will then name."""
        return list(dict.fromkeys([*self._meanings, *self.words]))

    @property
    def values(self) -> list[Scalar]:
        words = self.words
        if self.about.takes_several and not self.about.choices:
            words = list(filter(None, _SEPARATORS.split(self.text)))
        return [self._meaning(word) for word in words]

    @property
    def _meanings(self) -> dict[str, Scalar]:
        null = [None] if self.about.takes_null else []
        return {word_for(each): each for each in [*self.about.choices, *null]}

    def _meaning(self, word: str) -> Scalar:
        if word in self._meanings:
            return self._meanings[word]
        if self.about.type != "string" and _NUMBER.fullmatch(word.strip()):
            return float(word) if "." in word else int(word)
        return word


def stated(entries: list[FieldValue]) -> dict[str, Any]:
    """As a plan states them: what is empty is left out, and one value needs no list."""
    found = {entry.about.name: entry.values for entry in entries}
    return {
        name: values[0] if len(values) == 1 and values[0] is not None else values
        for name, values in found.items()
        if values
    }


@dataclass
class Item:
    """One of a plan's tunnels, kinds of traffic, or sets of settings."""

    kind: str
    entries: list[FieldValue]
    is_new: bool = False

    @property
    def summary(self) -> str:
        return "; ".join(
            f"{entry.about.name} {', '.join(entry.words)}" for entry in self.entries if entry.words
        )


@dataclass
class Draft:
    """A plan as the form holds it, valid or not."""

    entries: list[FieldValue]
    design: list[FieldValue]
    sections: dict[str, list[Item]]

    @classmethod
    def of_plan(cls, plan: Plan) -> Self:
        def item(section: str, kind: str, values: dict[str, Any]) -> Item:
            return Item(kind, _holding(_kinds(section)[kind], values))

        sections = {
            "tunnels": [item("tunnels", each.tunnel, _typed_options(each)) for each in plan.tunnels],
            "traffic": [item("traffic", each.kind, dict(each)) for each in plan.traffic],
            SETTINGS: [item(SETTINGS, SETTINGS, dict(each)) for each in plan.settings or []],
        }
        design = _holding(design_fields(), dict(plan.design or {}))
        return cls(_holding(plan_fields(), dict(plan)), design, sections)

    @classmethod
    def posted(cls, data: QueryDict) -> Self:
        def entries(about: list[PlanField], prefix: str) -> list[FieldValue]:
            return [FieldValue.posted(each, data, prefix) for each in about]

        def items(section: str) -> list[Item]:
            known = _kinds(section)
            return [
                Item(kind, entries(known[kind], f"{section}-{number}-"))
                for number, kind in enumerate(data.getlist(section)[:MAX_CASES], start=1)
                if kind in known
            ]

        sections = {section: items(section) for section in SECTIONS}
        return cls(entries(plan_fields(), ""), entries(design_fields(), "design-"), sections)

    def add(self, section: str, kind: str) -> None:
        if (about := _kinds(section).get(kind)) is not None and len(self.sections[section]) < MAX_CASES:
            self.sections[section].append(Item(kind, _holding(about, {}), is_new=True))

    def add_other_tunnels(self) -> None:
        present = {item.kind for item in self.sections["tunnels"]}
        self.sections["tunnels"] += [
            Item(name, _holding(about, {}))
            for name, about in _kinds("tunnels").items()
            if name not in present
        ]

    def to_yaml(self) -> str:
        lists = {
            "tunnels": [_tunnel(item) for item in self.sections["tunnels"]],
            SETTINGS: [stated(item.entries) for item in self.sections[SETTINGS]],
            "traffic": [_traffic(item) for item in self.sections["traffic"]],
        }
        if not lists[SETTINGS]:
            del lists[SETTINGS]
        design = stated(self.design)
        if "factors" in design and not isinstance(design["factors"], list):
            design["factors"] = [design["factors"]]
        document = stated(self.entries) | lists | ({"design": design} if design else {})
        ordered = {name: document[name] for name in Plan.model_fields if name in document}
        return yaml.dump(
            ordered, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=MAX_DOCUMENT_BYTES
        )


class _Dumper(yaml.SafeDumper):
    """Writes as the presets are written: lists indented, and a list of plain values on one line."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def represent_values(self, values: list[Any]) -> yaml.SequenceNode:
        is_plain = not any(isinstance(each, dict) for each in values)
        return self.represent_sequence("tag:yaml.org,2002:seq", values, flow_style=is_plain)


_Dumper.add_representer(list, _Dumper.represent_values)


def _kinds(section: str) -> dict[str, list[PlanField]]:
    if section == "tunnels":
        return {name: option_fields(name) for name in tunnels()}
    return traffic_fields() if section == "traffic" else {SETTINGS: settings_fields()}


def _holding(about: list[PlanField], values: dict[str, Any]) -> list[FieldValue]:
    return [FieldValue.of_value(each, values.get(each.name)) for each in about]


def _typed_options(choice: TunnelChoice) -> dict[str, list[Scalar]]:
    """A plan keeps options as they were spelt, where `yes`, `on` and `true` are one value."""

    def typed(name: str, value: Scalar) -> Scalar:
        field = tunnels()[choice.tunnel].options.model_fields[name]
        kind: Any = Annotated[(field.annotation, *field.metadata)] if field.metadata else field.annotation
        with suppress(ValidationError):
            value = TypeAdapter(kind).validate_python(value)
        return value

    return {name: [typed(name, value) for value in values] for name, values in choice.options.items()}


def _tunnel(item: Item) -> object:
    options = stated(item.entries)
    return {"tunnel": item.kind, "options": options} if options else item.kind


def _traffic(item: Item) -> object:
    values = stated(item.entries)
    return {"kind": item.kind} | values if values else item.kind
