"""The tunnels. Each module that defines `TUNNEL`, here or in a family's folder, is found by its presence alone."""

from functools import cache
from typing import Any

from backend.bench.discovery import discover
from backend.bench.needs import COMMON, OPTIONAL, Need
from backend.bench.tunnels.contract import Tunnel

BASELINE = "none"


@cache
def tunnels() -> dict[str, Tunnel[Any]]:
    """By name, the baseline first."""
    found = discover(__name__, "TUNNEL")
    return {each.name: each for each in sorted(found, key=lambda each: (each.name != BASELINE, each.name))}


def all_needs() -> list[Need]:
    of_tunnels = [need for each in tunnels().values() for need in (*each.needs, *each.other_needs)]
    return list(dict.fromkeys([*COMMON, *OPTIONAL, *of_tunnels]))
