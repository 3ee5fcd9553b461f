from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from backend.bookings.models import Booking
from backend.health.models import Problem
from backend.inventory.models import Errand, Worker
from backend.inventory.services import workers
from backend.jobs.leases import claim_next
from backend.jobs.services import queue_job
from backend.overview.services import QUEUED_SHOWN, snapshot
from tests.support.records import make_device, make_plan, make_testbed, make_user


@pytest.fixture
def member(db, client):
    user = make_user()
    client.force_login(user)
    workers.note_alive("first", "main", 4, has_heard=True, is_stopping=False)
    workers.note_sweep()
    return user


def book(device, owner, in_hours):
    starts_at = timezone.now() + timedelta(hours=in_hours)
    booking = Booking.objects.create(
        owner=owner, purpose="by hand", starts_at=starts_at, ends_at=starts_at + timedelta(hours=2)
    )
    booking.devices.add(device)
    return booking


def fill(member):
    testbed = make_testbed()
    jobs = [queue_job(testbed, make_plan(), member) for _ in range(2)]
    claim_next()
    Errand.objects.create(kind="probe", device=make_device(), state="running")
    broken = make_device(state="quarantined", state_reason="It does not answer.")
    Problem.objects.create(testbed=testbed, outcome="warning", text="The baseline fell.")
    return testbed, jobs, broken, book(make_device(), member, -1)


def test_it_shows_what_is_running_queued_booked_and_broken(member, client):
    testbed, (first, second), broken, booking = fill(member)
    book(make_device(), member, 8 * 24)
    make_device(state="retired", name="gone")
    lab = client.get("/api/v1/lab").json()
    assert [each["subject"]["kind"] for each in lab["running"]] == ["job", "device"]
    assert lab["running"][0]["subject"]["id"] == first.pk
    assert [(each["job"]["id"], each["position"]) for each in lab["queued"]] == [(second.pk, 1)]
    assert [(each["booking"]["id"], each["has_begun"]) for each in lab["booked"]] == [(booking.pk, True)]
    assert [(each["subject"]["name"], each["state"], each["reasons"]) for each in lab["broken"]] == [
        (broken.name, "quarantined", ["It does not answer."]),
        (testbed.name, "warning", ["The baseline fell."]),
    ]
    assert [sorted(each["state"] for each in group["devices"]) for group in lab["testbeds"]] == [
        ["busy"] * 3,
        ["booked", "quarantined", "ready", "ready"],
    ]
    page = client.get("/lab/").text
    assert all(text in page for text in (f"Job {first.pk}:", f"Job {second.pk}:", "by hand", "baseline fell"))
    assert "notice error" not in page


@pytest.mark.parametrize(
    ("silent", "shown"),
    [("heard_at", "gets no messages from Redis"), ("seen_at", "has not been seen lately")],
)
def test_a_deaf_or_missing_worker_shows(member, client, silent, shown):
    Worker.objects.update(**{silent: timezone.now() - timedelta(hours=1)})
    page = client.get("/lab/").text
    assert "No job can start at the site main" in page
    assert shown in page


def test_a_long_queue_is_counted_and_only_its_head_is_listed(member):
    testbed = make_testbed()
    jobs = [queue_job(testbed, make_plan(), member).pk for _ in range(QUEUED_SHOWN + 2)]
    lab = snapshot()
    assert (lab.queued_count, [each.job.id for each in lab.queued]) == (len(jobs), jobs[:QUEUED_SHOWN])


def test_a_larger_lab_takes_no_more_queries(member, client):
    counts = []
    for _ in range(3):
        fill(member)
        with CaptureQueriesContext(connection) as queries:
            client.get("/lab/")
        counts.append(len(queries))
    assert counts[2] == counts[1]


def test_polling_sends_nothing_until_something_changes(member, client):
    seen = {"seen": client.get("/lab/").context["board"].digest}
    assert client.get("/lab/live/", seen).status_code == 204
    make_device()
    assert client.get("/lab/live/", seen).status_code == 200
