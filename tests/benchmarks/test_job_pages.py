"""How long the pages that show waiting jobs take with 10,000 of them."""

import statistics
import time

import pytest

from backend.jobs.models import Job
from tests.support.records import make_plan, make_testbed, make_user

JOBS, TESTBEDS, MEMBERS, REPEATS = 10_000, 50, 50, 5


@pytest.mark.django_db
def test_pages_with_a_long_queue(client):
    testbeds, members = [make_testbed() for _ in range(TESTBEDS)], [make_user() for _ in range(MEMBERS)]
    plan = make_plan()
    alike = {"plan": plan.model_dump(mode="json"), "case_count": 2, "estimate_s": plan.estimate_s}
    jobs = Job.objects.bulk_create(
        Job(testbed=testbeds[number % TESTBEDS], owner=members[number // TESTBEDS % MEMBERS], **alike)
        for number in range(JOBS)
    )
    client.force_login(members[0])
    for url in ("/", "/jobs/", "/jobs/?mine=on&page=4", f"/jobs/{jobs[-1].pk}/live/", "/api/v1/jobs"):
        times = []
        for _ in range(REPEATS):
            started = time.perf_counter()
            assert client.get(url).status_code == 200
            times.append(time.perf_counter() - started)
        print(f"{url}: {statistics.median(times) * 1000:.0f} ms")
