"""How long a claim, a sweep and a forecast take with a long queue."""

import random
import statistics
import time
from datetime import timedelta

from django.db import connection
from django.db.models import F

from backend.jobs.leases import claim_next
from backend.jobs.models import Job, Lease
from backend.jobs.scheduler import forecast
from backend.jobs.scheduler.sweep import sweep
from tests.support.queueing import add_model, add_worker, book, finish, in_minutes, unsaved_job
from tests.support.records import make_device, make_testbed, make_user

TESTBEDS, MEMBERS, MODELS = 50, 20, 5
PAST_JOBS = 4_000
CLAIMS = 40
AIM_MS, AIM_RATIO = 50, 2


def build_lab():
    """Testbeds share servers in pairs, and a switch in fives."""
    models = [add_model(f"Model {number}") for number in range(MODELS)]
    servers = [make_device() for _ in range(TESTBEDS // 2)]
    testbeds = [
        make_testbed(
            router=make_device(model=models[number % MODELS]),
            server=servers[number // 2],
            resources=[f"switch {number // 5}"] if number < TESTBEDS // 2 else [],
        )
        for number in range(TESTBEDS)
    ]
    members = [make_user() for _ in range(MEMBERS)]
    for number in range(5):
        book(testbeds[number * 10].router, members[number], 600 * number - 5, 600 * number + 120)
    return testbeds, members


def random_jobs(chance, testbeds, members, count, **fields):
    jobs = []
    for _ in range(count):
        testbed = chance.choice(testbeds)
        [priority] = chance.choices(["low", "normal", "high"], [1, 8, 1])
        model = testbed.router.model if chance.random() < 0.1 else None
        member, minutes = chance.choice(members), chance.randint(2, 20)
        jobs.append(unsaved_job(testbed, member, minutes, priority=priority, wanted_model=model, **fields))
    return Job.objects.bulk_create(jobs, batch_size=1000)


def add_a_weeks_history(chance, testbeds, members):
    leases = []
    for job in random_jobs(chance, testbeds, members, PAST_JOBS, state="finished", started_at=in_minutes(-1)):
        end = in_minutes(-chance.uniform(0, 7 * 24 * 60))
        devices = job.testbed.places.values()
        turn = [Lease(job=job, device=each, expires_at=end, released_at=end) for each in devices]
        turn[0].charge_to(job)
        leases += turn
    Lease.objects.bulk_create(leases, batch_size=2000)
    Lease.objects.update(acquired_at=F("released_at") - timedelta(minutes=11))


def timed(action):
    """What it returned, its time, and this process's share of the processor in that, in ms."""
    wall, cpu = time.perf_counter(), time.process_time()
    outcome = action()
    return outcome, (time.perf_counter() - wall) * 1000, (time.process_time() - cpu) * 1000


def time_claims():
    """Up to eight jobs run at once."""
    running, times = [], []
    for _ in range(CLAIMS):
        claim, *spent = timed(claim_next)
        assert claim is not None
        running.append(claim)
        times.append(spent)
        if len(running) == 8:
            finish(running.pop(0))
    for claim in running:
        finish(claim)
    walls, cpus = zip(*times, strict=True)
    return statistics.median(walls), statistics.median(cpus), min(walls), max(walls)


def test_a_claim_stays_fast_as_the_queue_grows(transactional_db, show):
    chance = random.Random(7)
    testbeds, members = build_lab()
    add_a_weeks_history(chance, testbeds, members)
    medians = {}
    for size in (1_000, 10_000):
        random_jobs(chance, testbeds, members, size - Job.objects.filter(state="queued").count())
        Job.objects.filter(state="queued").update(queued_at=F("queued_at") - timedelta(hours=6))
        sweep()
        with connection.cursor() as cursor:
            cursor.execute("VACUUM ANALYZE")  # as autovacuum would have
        medians[size], cpu_ms, least_ms, most_ms = time_claims()
        show(
            f"{size:,} jobs: a claim takes {medians[size]:.1f} ms (aim: under {AIM_MS}). That is the median of "
            f"{CLAIMS}, from {least_ms:.1f} to {most_ms:.1f}; Python's processor time is {cpu_ms:.1f}."
        )
        random_jobs(chance, testbeds, members, CLAIMS)
        sweep()
        show(f"  A sweep takes {timed(sweep)[1]:.0f} ms.")
        worker = add_worker(slots=TESTBEDS)
        forecast._kept.cache_clear()
        expected, fresh_ms, cpu_ms = timed(forecast.forecast)
        kept_ms = timed(forecast.forecast)[1]
        assert len(expected) == size
        show(f"  A forecast takes {fresh_ms:.0f} ms (processor {cpu_ms:.0f}), and the next {kept_ms:.0f}.")
        worker.delete()
    show(
        f"Ten times the jobs take {medians[10_000] / medians[1_000]:.2f} times as long (aim: at most {AIM_RATIO})."
    )
