import re
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from backend.accounts.tokens import issue_token
from backend.bench.errors import UserError
from backend.common.installation import paths
from backend.inventory.models import Errand
from backend.inventory.services.workers import note_sweep
from backend.jobs.models import Job, Lease
from backend.results.aggregates import refresh
from tests.support.queueing import add_job, add_worker, in_minutes
from tests.support.records import make_device, make_lone_router, make_result, make_testbed, make_user, store

pytestmark = pytest.mark.django_db


def bearer(user, scope="metrics"):
    return {"Authorization": f"Bearer {issue_token(user, 'Prometheus', scopes=[scope])[1]}"}


@pytest.fixture
def scrape(client):
    headers = bearer(make_user(is_operator=True))

    def samples():
        families = text_string_to_metric_families(client.get("/metrics", headers=headers).text)
        return {
            (each.name.removeprefix("tunnelbench_"), *each.labels.values()): each.value
            for family in families
            for each in family.samples
        }

    return samples


def test_the_queue_and_outcomes(scrape):
    testbed, north = make_testbed(), make_lone_router(router=make_device(site="north"))
    for state in ("queued", "queued", "running", "finished", "finished", "finished", "failed"):
        add_job(testbed, state=state)
    Job.objects.filter(state="running").update(queued_at=in_minutes(-600))
    Job.objects.filter(pk=Job.objects.filter(state="queued")[0].pk).update(queued_at=in_minutes(-60))
    Errand.objects.create(kind="check", testbed=north)
    Errand.objects.create(kind="probe", device=north.router)
    found = scrape()
    assert [found["jobs", "main", "queued"], found["jobs", "main", "running"]] == [2, 1]
    assert [found["jobs", "north", "queued"], found["errands", "north", "queued"]] == [0, 2]
    assert 3600 <= found["queue_oldest_wait_seconds", "main"] < 4000
    assert found["queue_oldest_wait_seconds", "north"] == 0
    assert [found["jobs_ended_total", each] for each in ("finished", "failed", "cancelled")] == [3, 1, 0]


def test_devices_are_counted_by_what_they_do(scrape):
    testbed = make_testbed()
    make_device(state="quarantined")
    Lease.objects.create(
        job=add_job(testbed, state="running"), device=testbed.router, expires_at=in_minutes(1)
    )
    counts = {key[2]: value for key, value in scrape().items() if key[0] == "devices" and value}
    assert counts == {"ready": 2, "busy": 1, "quarantined": 1}


def test_workers_and_upkeep(scrape, no_worker):
    assert scrape()["sweep_age_seconds",] == float("inf")
    add_worker(slots=3)
    add_worker("north", seen_at=timezone.now() - timedelta(minutes=10))
    note_sweep()
    store(make_result())
    found = scrape()
    assert [found["workers", "listening", "main"], found["workers", "missing", "north"]] == [1, 1]
    assert [found["worker_slots", "main"], found["worker_slots", "north"]] == [3, 0]
    assert (
        found["worker_heartbeat_age_seconds", "main"] < 600 <= found["worker_heartbeat_age_seconds", "north"]
    )
    assert found["sweep_age_seconds",] < 600
    assert found["derived_backlog",] == refresh.backlog() > 0


def test_a_scrape_names_nothing_and_reads_no_result(scrape):
    def observed():
        with CaptureQueriesContext(connection) as queries:
            series = set(scrape())
        assert not [each for each in queries if re.search(r'"results_(result|trial)"', each["sql"])]
        return series, len(queries)

    add_worker()
    scrape()
    before = observed()
    for _ in range(3):
        add_job(make_testbed(), make_user())
    assert observed() == before


def test_only_an_operators_token_with_the_scope_opens_it(client):
    operator = make_user(is_operator=True)
    token = bearer(operator)
    assert client.get("/metrics", headers=token).status_code == 200
    assert client.get("/api/v1/devices", headers=token).status_code == 403
    assert client.get("/metrics", headers=bearer(operator, "lab")).status_code == 403
    for headers in ({}, {"Authorization": "Bearer tunnelbench_wrong"}, {"Authorization": "Basic eA=="}):
        response = client.get("/metrics", headers=headers)
        assert (response.status_code, response["WWW-Authenticate"]) == (401, "Bearer")
    operator.is_operator = False
    operator.save()
    assert client.get("/metrics", headers=token).status_code == 403
    with pytest.raises(UserError, match="scopes that your role allows"):
        bearer(operator)


def test_the_manual_names_every_metric_and_no_other(scrape):
    add_worker()
    named = set(
        re.findall(r"\btunnelbench_([a-z_]+)", (paths.ROOT / "docs/how-to/monitoring.md").read_text())
    )
    assert named == {key[0] for key in scrape()}
