"""The tunnels. Each module here that defines `TUNNEL` is one, and is found by its presence alone."""

import importlib
import pkgutil
from functools import cache
from typing import Any

from backend.bench.needs import COMMON, OPTIONAL, Need
from backend.bench.tunnels.contract import Tunnel

BASELINE = "none"


@cache
def tunnels() -> dict[str, Tunnel[Any]]:
    """By name, the baseline first."""
    modules = [importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__)]
    found = [module.TUNNEL for module in modules if hasattr(module, "TUNNEL")]
    return {each.name: each for each in sorted(found, key=lambda each: (each.name != BASELINE, each.name))}


def all_needs() -> list[Need]:
    of_tunnels = [need for each in tunnels().values() for need in (*each.needs, *each.other_needs)]
    return list(dict.fromkeys([*COMMON, *OPTIONAL, *of_tunnels]))
