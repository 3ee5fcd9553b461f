"""The packages that a testbed's devices lack for a plan, by their last probes."""

from dataclasses import dataclass

from backend.bench.devices.facts import Facts
from backend.bench.devices.testbeds import Place
from backend.bench.measure.requirements import installable
from backend.bench.needs import packages_for
from backend.bench.plans import Plan
from backend.inventory.models import Device, Errand, Testbed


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


def are_being_installed(lacking: list[Shortage]) -> bool:
    installs = Errand.objects.filter(
        kind=Errand.Kind.INSTALL,
        state__in=[Errand.State.QUEUED, Errand.State.RUNNING],
        device__in=[each.device for each in lacking],
    )
    coming = {(each.device_id, name) for each in installs for name in each.request["packages"]}
    return all((each.device.pk, name) in coming for each in lacking for name in each.packages)
