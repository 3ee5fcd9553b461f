"""The packages that a testbed's devices lack for a plan, by their last probes."""

from dataclasses import dataclass

from backend.bench.facts import Facts
from backend.bench.needs import packages_for
from backend.bench.plans import Plan
from backend.bench.requirements import installable
from backend.bench.testbeds import Place
from backend.inventory.models import Device, Testbed


@dataclass(frozen=True)
class Shortage:
    place: Place
    device: Device
    facts: Facts
    packages: list[str]


def shortages(testbed: Testbed, plan: Plan) -> list[Shortage]:
    facts = {place: probed for place, device in testbed.places.items() if (probed := device.probed)}
    return [
        Shortage(place, testbed.places[place], facts[place], packages_for(needs, facts[place]))
        for place, needs in installable(plan, facts).items()
    ]
