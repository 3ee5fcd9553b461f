"""A plan: tunnels x their options x settings x traffic x repeats. It never holds a command or an address.

Wherever a plan takes one value it takes a list, and then runs each.
"""

from backend.bench.plans.cases import Case, Topology, places_of, tunnel_label
from backend.bench.plans.plan import Plan
from backend.bench.plans.settings import Settings
from backend.bench.plans.traffic import Direction, Traffic, TrafficKind

__all__ = [
    "Case",
    "Direction",
    "Plan",
    "Settings",
    "Topology",
    "Traffic",
    "TrafficKind",
    "places_of",
    "tunnel_label",
]
