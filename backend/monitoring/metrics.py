"""Read from the database at each scrape, so that every web process gives the same answer. None reads a result."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import product

from django.db import connection
from django.db.models import Count, Min
from django.db.models.functions import Coalesce
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from backend.inventory.models import Device, Errand
from backend.inventory.services import workers
from backend.jobs.models import Job
from backend.results.aggregates import refresh

OPEN = tuple(state.value for state in Job.OPEN_STATES)
OUTCOMES = [state for state in Job.State.values if state not in OPEN]
DEVICE_STATES = [*Device.State.values, "busy", "booked", "flashing"]
WORKER_CONDITIONS = ("listening", "deaf", "stopping", "missing", "stopped")

Samples = Mapping[tuple[str, ...], float]


class LabCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        now, sites = _database_time(), workers.sites()
        names = [site.name for site in sites]
        yield from _queue(names, now)
        yield _outcomes()
        yield _devices(names)
        yield from _workers(sites, now)
        yield from _upkeep(now)


def _queue(sites: list[str], now: datetime) -> Iterator[Metric]:
    jobs, waits = _zeros(sites, OPEN), _zeros(sites)
    open_jobs = Job.objects.filter(state__in=OPEN).order_by().values_list("testbed__router__site", "state")
    for site, state, count, first_queued_at in open_jobs.annotate(Count("id"), Min("queued_at")):
        jobs[site, state] = count
        if state == Job.State.QUEUED:
            waits[site,] = _age_s(first_queued_at, now)
    yield _gauge("jobs", "Jobs that wait or run.", ["site", "state"], jobs)
    yield _gauge("queue_oldest_wait_seconds", "Since the oldest waiting job was queued.", ["site"], waits)

    of_errand = Coalesce("device__site", "testbed__router__site")
    errands = _zeros(sites, OPEN) | Counter(
        Errand.objects.filter(state__in=OPEN).values_list(of_errand, "state")
    )
    yield _gauge("errands", "Errands that wait or run.", ["site", "state"], errands)


def _outcomes() -> Metric:
    """A true counter, since no job is ever deleted or reopened."""
    counts = dict(Job.objects.order_by().values_list("state").annotate(Count("id")))
    family = CounterMetricFamily("tunnelbench_jobs_ended", "Jobs that have ended.", labels=["outcome"])
    for outcome in OUTCOMES:
        family.add_metric([outcome], counts.get(outcome, 0))
    return family


def _devices(sites: list[str]) -> Metric:
    counts = Counter(Device.objects.with_status().order_by().values_list("site", "status"))  # type: ignore[misc]
    return _gauge(
        "devices", "Devices in each state.", ["site", "state"], _zeros(sites, DEVICE_STATES) | counts
    )


def _workers(sites: list[workers.SiteStatus], now: datetime) -> Iterator[Metric]:
    """By site, as a worker gets a new name at each start."""
    counts = _zeros([site.name for site in sites], WORKER_CONDITIONS)
    counts |= Counter((site.name, worker.condition) for site in sites for worker in site.workers)
    yield _gauge("workers", "Jobs workers in each condition.", ["site", "condition"], counts)
    slots: Samples = {(site.name,): site.slots for site in sites}
    yield _gauge("worker_slots", "How many jobs and errands the listening workers can run.", ["site"], slots)
    ages: Samples = {
        (site.name,): min(_age_s(each.seen_at, now) for each in site.workers)
        for site in sites
        if site.workers
    }
    yield _gauge("worker_heartbeat_age_seconds", "Since the site's last heartbeat.", ["site"], ages)


def _upkeep(now: datetime) -> Iterator[Metric]:
    swept_at = workers.upkeep().swept_at
    age_s = _age_s(swept_at, now) if swept_at else float("inf")
    yield _gauge(
        "sweep_age_seconds", "Since the sweep last ran, which takes beat and upkeep.", [], {(): age_s}
    )
    backlog: Samples = {(): refresh.backlog()}
    yield _gauge("derived_backlog", "Changes to results that the public pages do not show yet.", [], backlog)


def _gauge(name: str, meaning: str, labels: list[str], samples: Samples) -> Metric:
    family = GaugeMetricFamily(f"tunnelbench_{name}", meaning, labels=labels)
    for values, value in sorted(samples.items()):
        family.add_metric(values, value)
    return family


def _zeros(*label_values: list[str] | tuple[str, ...]) -> dict[tuple[str, ...], float]:
    """A series that is absent matches no alert rule."""
    return dict.fromkeys(product(*label_values), 0)


def _age_s(moment: datetime, now: datetime) -> float:
    return round(max((now - moment).total_seconds(), 0), 3)


def _database_time() -> datetime:
    """The clock that wrote the heartbeats."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT statement_timestamp()")
        now: datetime = cursor.fetchone()[0]
    return now
