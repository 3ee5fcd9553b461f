"""Writes the manual's reference tables from the definitions: `python -m tests.manual_tables`.

A page asks for the table of the function `plan_settings` with the lines `<!-- generated: plan_settings -->`
and `<!-- end -->`.
"""

import os
import re
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Literal, get_args, get_origin

import click
import django

from backend.bench.readers import readers
from backend.bench.readers.contract import Reader
from backend.bench.results.conditions import CONDITIONS, DEVICE_CONDITIONS, Conditions, DeviceConditions
from backend.bench.results.metrics import METRICS, Figures
from backend.bench.tunnels import tunnels
from backend.common.installation.variables import PREFIX, Variables
from backend.health.power import switches
from backend.jobs.plans import builder
from workers.cli.main import main

DOCS = Path(__file__).parents[1] / "docs"
PLACE = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.S)


def table(headings, rows):
    lines = [
        [str("" if cell is None else cell).replace("|", "\\|") for cell in row] for row in (headings, *rows)
    ]
    head, *body = (f"| {' | '.join(line)} |\n" for line in lines)
    return "".join([head, "|---" * len(headings) + "|\n", *body])


def code(*values):
    spelt = (str(each).lower() if isinstance(each, bool) else each for each in values)
    return ", ".join(f"`{each}`" for each in spelt if each not in (None, ""))


def choices(annotation):
    return get_args(annotation) if get_origin(annotation) is Literal else ()


def settings():
    rows = [
        (code(PREFIX + name), code(each.default), each.description)
        for name, each in Variables.model_fields.items()
    ]
    return table(["Variable", "Default", "Meaning"], rows)


def metrics():
    rows = [
        (code(*each.fields), each.label, each.better, Figures.model_fields[name].description)
        for name, each in METRICS.items()
    ]
    return table(["Fields", "Metric", "Better", "Note"], rows)


def conditions():
    def rows(model, defined, prefix=""):
        for name, each in defined.items():
            field = model.model_fields[name]
            values = [value for part in get_args(field.annotation) for value in choices(part)]
            apart = "no" if each.difference == "noted" else "yes"
            yield code(prefix + name), each.label, code(*values), apart, field.description

    of_devices = rows(DeviceConditions, DEVICE_CONDITIONS, "devices.PLACE.")
    return table(
        ["Field", "Condition", "Values", "Keeps results apart", "Note"],
        [*rows(Conditions, CONDITIONS), *of_devices],
    )


def tunnel_list():
    def row(tunnel):
        options = tunnel.options()
        traits, needs = tunnel.traits(options), tunnel.needs_on("router", options)
        packages = [each.openwrt or f"[{each.name}]" for each in needs]
        return code(tunnel.name), traits.overhead_bytes or 0, traits.security, code(*dict.fromkeys(packages))

    return table(
        ["Tunnel", "Overhead in bytes", "Security", "OpenWrt packages"], map(row, tunnels().values())
    )


def reader_list():
    forms = {"find_runs": "text", "read_json": "JSON", "read_events": "a stream of JSON"}

    def row(reader):
        own = [
            form for name, form in forms.items() if getattr(type(reader), name) is not getattr(Reader, name)
        ]
        return reader.title, ", ".join(own)

    return table(["Tool", "Forms of output"], map(row, readers()))


def power_switches():
    def row(switch):
        names = [field.title or name.capitalize() for name, field in switch.model_fields.items()]
        return switch.title, ", ".join(names)

    return table(["Kind of plug", "What you enter"], map(row, switches().values()))


def device_states():
    from backend.inventory.states import Event, State  # needs Django to be set up

    def row(state):
        later = {
            target
            for sources, target in (each.value for each in Event)
            if state in sources and target != state
        }
        return code(state), state.label, code(*(each for each in State if each in later))

    return table(["State", "Shown as", "Can become"], map(row, State))


def plan_row(field):
    default = field.default if isinstance(field.default, list) else [field.default]
    return code(field.name), code(*field.choices) or field.limits, code(*default), field.description


def tunnel_options():
    having = defaultdict(list)
    for name in tunnels():
        for field in builder.option_fields(name):
            having[plan_row(field)].append(name)
    rows = [(code(*names), *row) for row, names in having.items()]
    return table(["Tunnels", "Option", "Values", "Default", "Meaning"], rows)


def plan_fields():
    rows = [plan_row(each) for each in builder.plan_fields() if each.description]
    return table(["Field", "Values", "Default", "Meaning"], rows)


def plan_settings():
    rows = [(name, values, meaning) for name, values, _, meaning in map(plan_row, builder.settings_fields())]
    return table(["Setting", "Values", "Meaning"], rows)


def commands():
    def section(name):
        command = main.get_command(None, name)
        context = click.Context(command)
        arguments = [each for each in command.collect_usage_pieces(context) if each != "[OPTIONS]"]
        records = [each.get_help_record(context) for each in command.params if isinstance(each, click.Option)]
        options = [f"- `{flags}`: {' '.join(text.split())}\n" for flags, text in records]
        usage = code(" ".join(["tunnelbench", name, *arguments]))
        parts = [f"## {name}\n", f"{usage}: {' '.join(command.help.split())}\n", "".join(options)]
        return "\n".join(filter(None, parts))

    return "\n".join(map(section, main.list_commands(None)))


def current(text):
    """A page's text, with its tables as the definitions give them now."""
    return PLACE.sub(lambda place: f"{place[1]}\n{globals()[place[2]]()}\n{place[3]}", text)


if __name__ == "__main__":
    # Loading the settings makes keys in the home folder.
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(TUNNELBENCH_HOME=home, DJANGO_SETTINGS_MODULE="backend.config.settings")
        django.setup()
    for page in DOCS.rglob("*.md"):
        page.write_text(current(page.read_text()))
