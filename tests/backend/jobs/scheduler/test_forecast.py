import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from backend.jobs.leases.claims import claim_next
from backend.jobs.models import Job, Quota
from backend.jobs.scheduler import forecast as forecasting
from backend.jobs.scheduler.forecast import forecast
from tests.support.queueing import (
    add_job,
    add_model,
    add_past_turn,
    add_worker,
    book,
    in_minutes,
    pass_time,
    run_in_turn,
    unsaved_job,
)
from tests.support.records import make_device, make_testbed, make_user

pytestmark = pytest.mark.django_db


def minutes_until(*jobs):
    now, expected = timezone.now(), forecast()
    starts = [expected[job.pk].starts_at for job in jobs]
    return [start and round((start - now).total_seconds() / 60) for start in starts]


def test_it_foretells_the_order_of_real_claims():
    server = make_device()
    testbeds, members = [make_testbed(server=server) for _ in range(2)], [make_user(), make_user(), None]
    priorities = ["normal", "normal", "high", "low"]
    for n in range(12):
        # Uneven lengths, since real claims would break a tie by the milliseconds that they take.
        add_job(testbeds[n % 2], members[n % 3], 3 + n**1.3 / 2.1, priority=priorities[n % 4])
    expected = forecast()
    assert [expected[job.pk].position for job in run_in_turn(12)] == list(range(1, 13))


def test_another_member_waits_only_for_the_rest_of_a_long_jobs_turn():
    testbed, owner = make_testbed(), make_user()
    long = add_job(testbed, owner, 600)
    claim_next()
    pass_time(5)
    Job.objects.update(expected_end_at=in_minutes(100))
    own, other = add_job(testbed, owner), add_job(testbed, make_user())
    assert minutes_until(other, own) == [10, 110]
    assert forecast().keys() == {own.pk, other.pk}
    assert f"in use by job {long.pk}" in forecast()[other.pk].reason


def test_jobs_are_planned_around_a_booking():
    testbed = make_testbed()
    book(testbed.router, make_user(), 10, 60)
    long, short, too_late = (add_job(testbed, make_user(), minutes) for minutes in (12, 6, 6))
    assert minutes_until(long, short, too_late) == [60, 0, 72]


def test_a_short_job_behind_its_owners_long_one_does_not_blame_the_gap():
    testbed, member = make_testbed(), make_user()
    book(testbed.router, member, 10, 60)
    long, short = add_job(testbed, member, 12), add_job(testbed, member, 1)
    assert minutes_until(long, short) == [60, 72]
    assert "Too little time" in forecast()[long.pk].reason
    assert "earlier jobs" in forecast()[short.pk].reason


def test_a_quota_puts_a_job_off_and_makes_later_ones_unknowable():
    testbed, member = make_testbed(), make_user()
    Quota.objects.create(user=member, weekly_hours=1)
    add_past_turn(testbed, member, hours=2, ended_hours_ago=7 * 24 - 3)
    first, second, other = add_job(testbed, member, 60), add_job(testbed, member), add_job(testbed)
    assert minutes_until(first, second, other) == [180, None, 0]
    assert "quota" in forecast()[second.pk].reason


def test_a_repair_has_no_known_end():
    testbed = make_testbed(router=make_device(state="quarantined"))
    jobs = [add_job(testbed), add_job(testbed)]
    expected = forecast()
    assert [(expected[job.pk].position, expected[job.pk].starts_at) for job in jobs] == [(1, None), (2, None)]
    assert "quarantined" in expected[jobs[1].pk].reason


def test_jobs_for_a_model_spread_over_its_testbeds_as_far_as_workers_allow():
    model = add_model()
    testbeds = [make_testbed(router=make_device(model=model)) for _ in range(3)]
    jobs = [add_job(testbeds[0], wanted_model=model) for _ in range(4)]
    assert minutes_until(*jobs) == [0, 0, 0, 10]
    add_worker(slots=2)
    assert minutes_until(*jobs) == [0, 0, 10, 10]


def test_the_far_end_of_a_long_queue_is_estimated_in_as_few_queries_and_no_writes(monkeypatch):
    monkeypatch.setattr(forecasting, "EXACT_BUDGET", 10)
    testbed, counts = make_testbed(), []
    for _ in range(2):
        jobs = Job.objects.bulk_create(unsaved_job(testbed, each) for each in [make_user(), make_user()] * 15)
        with CaptureQueriesContext(connection) as queries:
            expected = forecast()
        assert all(each["sql"].startswith("SELECT") for each in queries)
        counts.append(len(queries))
    assert counts[0] == counts[1]
    assert sorted(each.position for each in expected.values()) == list(range(1, 61))
    assert max(minutes_until(*jobs)) == 590
