"""The kinds of power switch. A module here lists its kinds in `SWITCHES`, and is found by its presence alone."""

import importlib
import pkgutil
from functools import cache

from backend.health.power.contract import Switch

DEFAULT = "tasmota"


@cache
def switches() -> dict[str, type[Switch]]:
    """By kind, the default first."""
    modules = [importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__)]
    found = [each for module in modules for each in getattr(module, "SWITCHES", ())]
    return {each.kind: each for each in sorted(found, key=lambda each: each.kind != DEFAULT)}
