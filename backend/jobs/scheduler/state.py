"""All that the rules for starting work may know. Times are in seconds since 1970."""

import json
from collections.abc import Hashable
from dataclasses import dataclass

from backend.bench.plans import places_of
from backend.bookings.holds import Hold
from backend.inventory.models import Errand
from backend.inventory.needs import Needs
from backend.inventory.services.workers import SiteStatus
from backend.jobs.quotas import Allowance
from backend.jobs.scheduler.fairness import Member, Ticket, Usage


@dataclass(slots=True)
class QueuedJob(Ticket):
    line: Hashable
    """One member's jobs of one priority for one testbed, or for one model."""
    options: list[Needs]
    """The testbeds that it may go to."""
    image_id: int | None
    left_s: float
    has_started: bool


@dataclass(slots=True)
class RunningWork:
    name: str
    needs: Needs
    """What it has leased."""
    since: float
    until: float
    """As expected."""
    job: QueuedJob | None
    """As it would wait if it gave way."""


@dataclass
class LabState:
    now: float
    own_site: str | None
    """That of the worker who asks, which shows that the site has one."""
    sites: dict[str, SiteStatus]
    testbeds: dict[int, Needs]
    running: list[RunningWork]
    errands: list[tuple[Errand, Needs]]
    """Those that are due, oldest first."""
    jobs: list[QueuedJob]
    """In the order of each line. Those behind the first may be left out."""
    topologies: dict[int, str]
    """By job. Only known while a testbed has an unconfirmed device."""
    holds: list[Hold]
    usage: Usage
    allowances: dict[Member, Allowance]
    """Those of members with hours to spare may be left out."""
    absent: dict[int, str]
    """Why, by device. The sets below are of devices too."""
    flashing: set[int]
    unfit: set[int]
    owing_return: set[int]

    def has_free_slot(self, site: str) -> bool:
        """A site with no known worker has no known limit."""
        slots = self.sites[site].slots if site in self.sites else 0
        return not slots or sum(each.needs.site == site for each in self.running) < slots


def places_in(topologies: str) -> set[str]:
    """Those that a job uses, by its `topologies`."""
    return {place for topology in json.loads(topologies) for place in places_of(topology)}


def name_of(errand_kind: str) -> str:
    return f"an errand ({Errand.Kind(errand_kind).label.lower()})"
