"""A plan as the form holds it, valid or not."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Self

import yaml
from django.http import QueryDict
from pydantic import TypeAdapter, ValidationError

from backend.bench.documents import MAX_DOCUMENT_BYTES
from backend.bench.plans import Plan
from backend.bench.plans.plan import TunnelChoice
from backend.bench.plans.sweeps import MAX_CASES
from backend.bench.schema import Scalar
from backend.bench.tunnels import tunnels
from backend.jobs.plans import fields
from backend.jobs.plans.fields import SECTIONS, FieldValue, PlanField, stated

SETTINGS = "settings"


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
        design = _holding(fields.design_fields(), dict(plan.design or {}))
        return cls(_holding(fields.plan_fields(), dict(plan)), design, sections)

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
        return cls(entries(fields.plan_fields(), ""), entries(fields.design_fields(), "design-"), sections)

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

    def remove(self, section: str, number: int) -> None:
        del self.sections[section][number - 1 : number]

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
            ordered,
            Dumper=_Dumper,
            sort_keys=False,
            allow_unicode=True,
            width=MAX_DOCUMENT_BYTES,
            default_flow_style=False,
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
        return {name: fields.option_fields(name) for name in tunnels()}
    return fields.traffic_fields() if section == "traffic" else {SETTINGS: fields.settings_fields()}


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
