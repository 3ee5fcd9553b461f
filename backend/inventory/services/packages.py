"""What a probed device is equipped for, and the packages that would bring the rest."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from backend.bench import needs
from backend.bench.devices.facts import Facts
from backend.bench.devices.testbeds import Place
from backend.bench.measure.requirements import needs_of
from backend.bench.plans import Plan, places_of
from backend.bench.tunnels import tunnels
from backend.common.installation.presets import presets

COMMON = "common"
FIRST_PLANS = ("first", "quick")


@dataclass
class Readiness:
    """For one thing that an operator may choose to install."""

    key: str
    title: str
    wanted: Iterable[needs.Need]
    facts: Facts
    tunnel: str | None = None
    note: str = ""

    def __post_init__(self) -> None:
        facts, manager = self.facts, self.facts.package_manager
        missing = [need for need in self.wanted if not needs.is_met(need, facts)]
        unpackaged = [need for need in missing if not needs.package_for(need, facts)]
        self.missing, self.unpackaged = list(map(_named, missing)), list(map(_named, unpackaged))
        # None are offered if a program that it needs has no package, as they would only take up room.
        is_hopeless = self.tunnel and any(isinstance(need, needs.Program) for need in unpackaged)
        self.packages = [] if is_hopeless else needs.packages_for(missing, facts)
        self.command = needs.install_command(self.packages, manager) if self.packages and manager else None


def readiness(facts: Facts) -> list[Readiness]:
    """The basic tools, the first plans, each tunnel with its default options, and then the extras."""
    # Whatever else serves as a router finds that end's needs among the extras.
    place: Place = "router" if facts.openwrt else "server"
    note = "A router that only forwards needs no iperf3"
    found = [Readiness(COMMON, "Basic tools", needs.COMMON, facts, note=note)]
    for plan in _first_plans():
        wanted = _needs_in(plan, place, facts)
        found.append(
            Readiness(f"plan:{plan.name}", f"The plan {plan.name}", wanted, facts, note=f"As its {place}")
        )
    extras: dict[needs.Need, list[str]] = {need: [] for need in needs.OPTIONAL}
    for name, tunnel in tunnels().items():
        usual = tunnel.needs_on(place, tunnel.options())
        if usual:
            found.append(Readiness(f"tunnel:{name}", tunnel.title, usual, facts, tunnel=name))
        for need in dict.fromkeys([*tunnel.needs, *tunnel.other_needs]):
            if need not in (*usual, *needs.COMMON):
                extras.setdefault(need, []).append(tunnel.title)
    for need, titles in extras.items():
        note = (
            "Optional"
            if need in needs.OPTIONAL
            else f"For some options, or the other end, of {', '.join(titles)}"
        )
        found.append(Readiness(f"extra:{_named(need)}", _named(need), [need], facts, note=note))
    return found


@cache
def _first_plans() -> list[Plan]:
    return [plan for name, plan in presets().items() if name in FIRST_PLANS]


def _needs_in(plan: Plan, place: Place, facts: Facts) -> Iterable[needs.Need]:
    """The other devices are not known here, and are taken to be like this one."""
    by_case = [needs_of(case, dict.fromkeys(places_of(case.topology), facts)) for case in plan.cases]
    return dict.fromkeys(need for each in by_case for need in each[place])


def _named(need: needs.Need) -> str:
    return need.name if isinstance(need, needs.Program) else f"module {need.name}"
