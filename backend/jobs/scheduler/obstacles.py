"""What keeps work from starting, apart from other work's leases and turns."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import datetime
from functools import cached_property
from itertools import chain
from math import inf

from backend.common.queries import fixed_query
from backend.inventory.models import Device, Errand
from backend.inventory.needs import DeviceRow, Equipment, Needs
from backend.inventory.services.virtual_lab import absent_devices
from backend.inventory.services.workers import sites
from backend.jobs.firmware import pins
from backend.jobs.models import Flash, Job
from backend.jobs.quotas import Hours
from backend.jobs.scheduler.booked import Calendar, errand_s, useful_s, why_booked
from backend.jobs.scheduler.queue import QueuedJob, places_in

NO_SUCH_TESTBED = "Waiting for a usable testbed that has this model, and suits its plan and any image."
REPAIRS = {
    Device.State.NEW.value: "Waiting for an operator to confirm {}. See its page.",
    Device.State.DIRTY.value: "Waiting for {} to be cleaned and checked. See its page.",
    Device.State.QUARANTINED.value: "Waiting for {}, which is quarantined. See its page.",
    Device.State.MAINTENANCE.value: "Waiting for {}, which is in maintenance. See its page.",
}
_CHANGE_CONDITIONS = (Errand.Kind.FLASH, Errand.Kind.INSTALL)
_being_flashed = fixed_query(lambda: Flash.objects.filter(state=Flash.State.WRITING).values_list("device"))


class Obstacles:
    def __init__(
        self, equipment: Equipment, jobs: list[QueuedJob], now: datetime, own_site: str | None
    ) -> None:
        """A worker of `own_site` is asking, which shows that the site has one."""
        self._now = now.timestamp()
        self._unavailable = absent_devices()
        self._flashing = {pk for (pk,) in _being_flashed()}
        self.sites = {site.name: site for site in sites()}
        # Before any worker has ever started, no site is worse off than another.
        is_known = any(site.workers for site in self.sites.values())
        self.unserved = {
            name: f"Waiting for a worker at the site {name}. {site.problem}"
            for name, site in self.sites.items()
            if is_known and not site.is_served and name != own_site
        }
        self.calendar = Calendar(equipment)
        self.hours = Hours()
        self._used_up = self.hours.used_up({job.member for job in jobs})
        self.outages = {
            needs: next(self._outages(needs, None), None) for needs in equipment.testbeds.values()
        }
        self._half_done: dict[int, list[QueuedJob]] = defaultdict(list)
        for job in jobs:
            if job.has_started:
                for device in job.options[0].devices:
                    self._half_done[device.pk].append(job)
        self.excused = self._in_the_way(jobs)
        """Half-done jobs that no quota holds, since they would keep a router from other members for days."""
        horizon = self._now + useful_s(inf, has_image=True)
        self._booked_now = {needs: self._booking(needs, self._now) for needs in self.outages}
        self._unhindered = {
            needs
            for needs, why in self.outages.items()
            if not why and not needs.router.was_flashable and not self.calendar.against_job(needs, horizon)
        }

    def for_job(self, job: QueuedJob) -> tuple[list[Needs], str | None]:
        """The testbeds that are open to it, or why none is."""
        if job.member in self._used_up and self.is_over_quota(job):
            return [], self._used_up[job.member]
        if job.options and self._unhindered.issuperset(job.options):
            return job.options, None
        options, why = [], NO_SUCH_TESTBED
        for needs in job.options:
            if needs not in self._unhindered and (
                reason := self.outage_for(job, needs)
                or self._booked_now[needs]
                or _leave_to_flash(job, needs.router)
                or self._too_short(job, needs)
            ):
                why = reason
            else:
                options.append(needs)
        return options, None if options else why

    def outage_for(self, job: QueuedJob, needs: Needs) -> str | None:
        """A job runs without an unconfirmed device that its plan does not use."""
        if (outage := self.outages[needs]) and (unconfirmed := needs.unconfirmed()):
            topologies = self._topologies.get(job.pk)
            if topologies and places_in(topologies).isdisjoint(unconfirmed):
                return next(self._outages(needs, None, unconfirmed.values()), None)
        return outage

    @cached_property
    def _topologies(self) -> dict[int, str]:
        open_jobs = Job.objects.filter(state__in=[Job.State.QUEUED, Job.State.RUNNING]).order_by()
        return dict(open_jobs.values_list("pk", "topologies"))

    def is_over_quota(self, job: QueuedJob) -> bool:
        return job.member in self._used_up and job.pk not in self.excused

    def for_errand(self, errand: Errand, needs: Needs) -> str | None:
        if reason := next(self._outages(needs, errand), None):
            return reason
        if hold := self.calendar.against_errand(needs, errand, self._now + errand_s(errand)):
            return why_booked(hold, needs, self._now)
        if errand.kind in _CHANGE_CONDITIONS and (jobs := self._half_done.get(needs.router.pk)):
            return f"Waiting for job {jobs[0].pk}, which is half done, and cannot span two set-ups."
        return None

    def keeper_of_firmware(self, job: QueuedJob, router: DeviceRow) -> QueuedJob | None:
        """A half-done job whose firmware this one would change, or would measure by mistake."""
        if not job.has_started:
            for other in self._half_done.get(router.pk, ()):
                if job.image_id or other.image_id or router.owes_return:
                    return other
        return None

    def has_half_done_job(self, device_id: int) -> bool:
        return device_id in self._half_done

    def _in_the_way(self, jobs: list[QueuedJob]) -> set[int]:
        if not any(job.member in self._used_up for job in chain(*self._half_done.values())):
            return set()
        return {
            keeper.pk
            for job in jobs
            for needs in job.options
            if job.member not in self._used_up and (keeper := self.keeper_of_firmware(job, needs.router))
        }

    def _too_short(self, job: QueuedJob, needs: Needs) -> str | None:
        return self._booking(needs, self._now + useful_s(job.left_s, job.image_id is not None))

    def _booking(self, needs: Needs, until: float) -> str | None:
        hold = self.calendar.against_job(needs, until)
        return why_booked(hold, needs, self._now) if hold else None

    def _outages(
        self, needs: Needs, errand: Errand | None, unused: Collection[DeviceRow] = ()
    ) -> Iterator[str]:
        """Those whose end nobody can foresee."""
        for device in needs.devices:
            if device.pk in self._flashing and not (errand and errand.kind == Errand.Kind.SETTLE):
                yield f"Waiting for {device.name} to come back from a flash."
        yield from (self._unavailable[each.pk] for each in needs.devices if each.pk in self._unavailable)
        for device in needs.devices:
            if (
                device.state in REPAIRS
                and device not in unused
                and not (errand and _may_meet(errand, device))
            ):
                yield REPAIRS[device.state].format(device.name)
        if needs.site in self.unserved:
            yield self.unserved[needs.site]


def _leave_to_flash(job: QueuedJob, router: DeviceRow) -> str | None:
    if job.image_id and router.was_flashable:
        return f"Waiting for an operator to allow flashing {router.name} again, since its address was edited."
    return None


def _may_meet(errand: Errand, device: DeviceRow) -> bool:
    if errand.request == pins.RETURN and device.state == Device.State.DIRTY:
        return pins.unfit_routers().filter(pk=device.pk).exists()
    # A quarantined namespace must not keep its host from being mended.
    is_guest = errand.device_id not in (None, device.pk)
    return (is_guest and device.state == Device.State.QUARANTINED) or errand.may_start_on(device.state)
