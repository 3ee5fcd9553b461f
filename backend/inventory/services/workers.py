"""Which sites have a worker, whether the upkeep runs, and whether this machine may be a worker."""

import socket
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef, Q
from django.db.models.functions import Now
from django.urls import reverse

from backend.accounts.mail import alert_operators
from backend.common import migration_state
from backend.common.installation.secrets import ENCRYPTION_KEYS, secret_path
from backend.inventory.models import MAIN_SITE, Device, LabKey, Pulse, SiteOutage, Worker
from backend.inventory.models.workers import silent_since
from backend.inventory.services.keys import is_readable

SWEEP = "sweep"
# The first that a site's workers have explains it best.
_PROBLEMS = {
    "deaf": "Its worker is running, but gets no messages from Redis.",
    "stopping": "Its worker is stopping.",
    "missing": "Its worker has not been seen lately. It has crashed, or cannot reach the database.",
    "stopped": "Its worker has been stopped.",
}
# Long enough for an upgrade or a reboot.
TELL_AFTER = timedelta(minutes=10)
FORGET_AFTER = timedelta(days=1)
UNPREPARED = "Run `tunnelbench prepare` on the machine that serves the pages"


@dataclass(frozen=True)
class SiteStatus:
    name: str
    workers: list[Worker]
    """Each has a `condition`: listening, deaf, missing, stopping or stopped."""

    @property
    def slots(self) -> int:
        return sum(each.slots for each in self.workers if each.condition == "listening")

    @property
    def is_served(self) -> bool:
        return self.slots > 0

    @property
    def problem(self) -> str:
        """Why it is not served. Empty if it is."""
        if self.is_served:
            return ""
        conditions = {each.condition for each in self.workers}
        return next((text for each, text in _PROBLEMS.items() if each in conditions), "It has no worker.")


@dataclass(frozen=True)
class UpkeepStatus:
    swept_at: datetime | None
    problem: str
    """Empty while the sweep runs."""


def sites() -> list[SiteStatus]:
    """Those with a device in service or a worker, the main site first. Two queries."""
    workers = list(Worker.objects.with_condition())
    names = sites_with_devices() | {each.site for each in workers}
    return [
        SiteStatus(name, [each for each in workers if each.site == name])
        for name in sorted(names, key=lambda name: (name != MAIN_SITE, name))
    ]


def sites_with_devices() -> set[str]:
    return set(Device.objects.exclude(state=Device.State.RETIRED).values_list("site", flat=True))


def upkeep() -> UpkeepStatus:
    """A sweep takes `beat`, Redis and `upkeep`, so it stands for all three. One query."""
    pulse = Pulse.objects.filter(name=SWEEP).annotate(due=silent_since()).first()
    if pulse and pulse.at >= pulse.due:
        return UpkeepStatus(pulse.at, "")
    return UpkeepStatus(
        pulse.at if pulse else None,
        "The sweep is not running, so crashed jobs are not resumed and no checks start. "
        "See that `beat`, `upkeep` and Redis are up.",
    )


def note_alive(name: str, site: str, slots: int, *, has_heard: bool, is_stopping: bool) -> None:
    """Also registers it, and does so again if it was silent for so long that it was forgotten."""
    signs = {"seen_at": Now(), "is_stopping": is_stopping} | ({"heard_at": Now()} if has_heard else {})
    if not Worker.objects.filter(name=name).update(**signs):
        host = socket.gethostname()
        Worker.objects.create(name=name, host=host, site=site, slots=slots, started_at=Now(), **signs)


def note_stopped(name: str) -> None:
    Worker.objects.filter(name=name).update(seen_at=Now(), stopped_at=Now())


def note_sweep() -> None:
    Pulse.objects.update_or_create(name=SWEEP, defaults={"at": Now()})


def tell_of_outages() -> None:
    in_use = sites_with_devices()
    unserved = [site for site in sites() if site.name in in_use and not site.is_served]
    SiteOutage.objects.exclude(site__in=[site.name for site in unserved]).delete()
    for site in unserved:
        SiteOutage.objects.get_or_create(site=site.name)
        due = SiteOutage.objects.filter(site=site.name, is_told=False, since__lt=Now() - TELL_AFTER)
        with transaction.atomic():
            if due.update(is_told=True):
                _tell_of_outage(site)


def forget_old_workers() -> None:
    """One that has stopped or crashed goes when a successor runs on its host, or else after a day."""
    successors = Worker.objects.filter(
        site=OuterRef("site"), host=OuterRef("host"), started_at__gte=OuterRef("seen_at")
    ).exclude(pk=OuterRef("pk"))
    gone = Worker.objects.with_condition().filter(condition__in=["missing", "stopped"])  # type: ignore[misc]
    gone.filter(Exists(successors) | Q(seen_at__lt=Now() - FORGET_AFTER)).delete()


def _tell_of_outage(site: SiteStatus) -> None:
    text = (
        f"No worker has served the site {site.name} for {TELL_AFTER.seconds // 60} minutes. {site.problem}\n\n"
        "Its jobs wait, and go on by themselves once a worker is back."
    )
    alert_operators(f"The site {site.name} has no worker", text, reverse("lab"))


def installation_problem() -> str | None:
    """Why this machine's code or encryption keys do not fit the database, if they do not."""
    if migration_state.is_half_restored():
        return "A restore of the database has not finished. If it was cut short, run it again."
    unknown, lacking = migration_state.difference()
    if unknown:
        return (
            f"The database is newer than this code: it has the migration {'.'.join(min(unknown))}. "
            "Upgrade tunnelbench on this machine."
        )
    if lacking:
        return (
            f"The database is older than this code: it lacks the migration {'.'.join(min(lacking))}. "
            f"{UNPREPARED}, with the same version as here."
        )
    key = LabKey.objects.filter(state=LabKey.State.CURRENT).first()
    if key is None:
        # A worker would make one, and encrypt it with keys that nobody has checked.
        return f"The lab has no SSH key yet. {UNPREPARED}."
    if not is_readable(key):
        return (
            f"The keys in {secret_path(ENCRYPTION_KEYS)} do not decrypt the lab's SSH key. "
            "Copy that file from the machine that serves the pages, or restore it from a backup."
        )
    return None
