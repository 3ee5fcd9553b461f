"""The kinds of power switch. A module here lists its kinds in `SWITCHES`, and is found by its presence alone."""

from functools import cache

from backend.bench.discovery import discover
from backend.health.power.contract import Switch

DEFAULT = "tasmota"


@cache
def switches() -> dict[str, type[Switch]]:
    """By kind, the default first."""
    found = [each for listed in discover(__name__, "SWITCHES") for each in listed]
    return {each.kind: each for each in sorted(found, key=lambda each: each.kind != DEFAULT)}
