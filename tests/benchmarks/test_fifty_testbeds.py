"""Fifty namespace testbeds measure at once, through a real worker. BENCHMARK_TESTBEDS sets another number."""

import os
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from django.conf import settings
from django.db import connection
from django.db.models import Min
from django.db.models.functions import Now

from backend.jobs.analysis.export import job_report
from backend.jobs.models import Job, Lease
from backend.jobs.services import queue_job
from tests.support.celery import Celery
from tests.support.engine import short_plan
from tests.support.sites import Pair, SiteWorker, with_pool

TESTBEDS = int(os.environ.get("BENCHMARK_TESTBEDS", "50"))
RATE_BPS = 1_000_000
# TCP's payload in a full frame, with timestamps.
PAYLOAD_BPS = RATE_BPS * 1448 / 1514
# Long enough for the last job to start its trial before the first one's ends.
DURATION_S = 10 + 3 * TESTBEDS
SAMPLE_INTERVAL_S = 2
MEMORY_AIM_BYTES = 2 * 10**9
TOLERANCE_PERCENT = 5


def pss_bytes(main_processes):
    total = 0
    for pid in with_pool(*main_processes):
        with suppress(FileNotFoundError, ProcessLookupError):  # it has ended since
            lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
            total += sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("Pss:"))
    return total


def database_connections():
    with connection.cursor() as cursor:
        cursor.execute("SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'")
        return cursor.fetchone()[0]


def lease_left_s():
    left = Lease.objects.filter(released_at=None).aggregate(left=Min("expires_at") - Now())["left"]
    return settings.LEASE_S if left is None else left.total_seconds()


def watch(pairs, main_processes):
    """Until every job has ended. A link is loaded if its own counter rose at half its rate or more."""
    deadline = time.monotonic() + 600 + 3 * DURATION_S
    samples = []
    while Job.objects.filter(state__in=["queued", "running"]).exists():
        assert time.monotonic() < deadline, "the jobs did not end"
        since, before = time.monotonic(), [pair.sent_bytes() for pair in pairs]
        time.sleep(SAMPLE_INTERVAL_S)
        sent = [pair.sent_bytes() - count for pair, count in zip(pairs, before, strict=True)]
        took_s = time.monotonic() - since
        loaded = sum(8 * each / took_s > RATE_BPS / 2 for each in sent)
        samples.append((loaded, pss_bytes(main_processes), database_connections(), lease_left_s()))
    return zip(*samples, strict=True)


def test_testbeds_at_once(transactional_db, tmp_path, show):
    with ExitStack() as cleanup:
        pairs = [Pair(f"bed-{number}", tmp_path, cleanup, RATE_BPS) for number in range(TESTBEDS)]
        testbeds = [pair.register() for pair in pairs]
        worker = cleanup.enter_context(SiteWorker(worker_slots=TESTBEDS))
        plan = short_plan(topology="endpoint", duration_s=DURATION_S, warmup_s=2)
        jobs = [queue_job(testbed, plan, None) for testbed in testbeds]
        celery = cleanup.enter_context(Celery())
        celery.start("upkeep", "beat")
        loaded, memory, connections, leases = watch(pairs, [worker.process, *celery.processes.values()])

    for job in jobs:
        job.refresh_from_db()
    finished = [job for job in jobs if job.state == "finished" and job.lost_attempts == 0]
    rates = [result.throughput_bps for job in finished for result in job_report(job).results]
    assert rates, {job.message for job in jobs}
    worst_percent = max(abs(rate / PAYLOAD_BPS - 1) * 100 for rate in rates)
    show(f"Links under load at one moment: {max(loaded)} (aim: {TESTBEDS})")
    show(f"Samples, {SAMPLE_INTERVAL_S} s each, in which all were: {loaded.count(TESTBEDS)} of {len(loaded)}")
    show(f"Jobs finished, with no lease lost: {len(finished)} (aim: {TESTBEDS})")
    show(
        f"Throughput: {min(rates) / 1e3:.0f} to {max(rates) / 1e3:.0f} kbit/s, at worst {worst_percent:.1f}% "
        f"from the link's {PAYLOAD_BPS / 1e3:.0f} (aim: within {TOLERANCE_PERCENT}%)"
    )
    show(
        f"Peak PSS of jobs, upkeep and beat: {max(memory) / 1e6:.0f} MB (aim: under {MEMORY_AIM_BYTES / 1e6:.0f})"
    )
    show(f"Most database connections: {max(connections)} (PostgreSQL's default limit: 100)")
    show(f"Least time left on a lease: {min(leases):.1f} s of {settings.LEASE_S} (aim: above 0)")
    assert len(finished) == TESTBEDS, {job.message for job in jobs}
    assert max(loaded) == TESTBEDS
    assert worst_percent < TOLERANCE_PERCENT
    assert max(memory) < MEMORY_AIM_BYTES
