import random
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from backend.bookings.models import Booking
from backend.jobs.leases import claim_next
from backend.jobs.models import Job, Lease, Quota
from backend.jobs.scheduler import forecast as forecasting
from backend.jobs.scheduler.forecast import forecast
from tests.support.images import keep_bytes
from tests.support.queueing import (
    add_job,
    add_model,
    add_past_turn,
    add_worker,
    book,
    finish,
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


class PlayedLab:
    """Real claims on a clock of its own. Stored times are set anew before each, so a slow machine shifts none."""

    def __init__(self):
        self.now_s = 0.0
        self.running = {}  # from the end of each claim
        self._times = {}

    def stamp(self, model, field, at_s, **which):
        self._times[model, field, tuple(which.items())] = at_s

    def claim(self):
        self.now_s += 0.01
        self.set_clock()
        if claim := claim_next():
            self.stamp(Lease, "acquired_at", self.now_s, job=claim.work.pk)
            self.running[self.now_s + claim.work.estimate_s] = claim
        return claim

    def finish_until(self, then_s):
        self.now_s = then_s
        if claim := self.running.pop(then_s, None):
            finish(claim)
            self.stamp(Lease, "released_at", then_s, job=claim.work.pk)

    def set_clock(self):
        start = timezone.now() - timedelta(seconds=self.now_s)
        for (model, field, which), at_s in self._times.items():
            model.objects.filter(**dict(which)).update(**{field: start + timedelta(seconds=at_s)})


@pytest.mark.parametrize("seed", range(4))
def test_in_a_random_lab_real_claims_start_each_job_when_it_foretold(seed, settings):
    settings.SHORTEST_TURN_S = settings.LEASE_S = 100_000
    chance, lab, model = random.Random(seed), PlayedLab(), add_model()
    servers, members = [make_device() for _ in range(3)], [make_user(), make_user(), None]
    testbeds = [
        make_testbed(router=make_device(model=model), server=chance.choice(servers), resources=switches)
        for switches in (chance.sample("ab", chance.randint(0, 1)) for _ in range(4))
    ]
    slots = add_worker(slots=chance.randint(1, 3)).slots
    for number in range(10):
        wishes = {
            "priority": chance.choice(Job.Priority.values),
            "wanted_model": chance.choice([None, None, model]),
        }
        job = add_job(chance.choice(testbeds), chance.choice(members), chance.uniform(10, 90), **wishes)
        lab.stamp(Job, "queued_at", 61 * number - 700, pk=job.pk)
    booking, booked_until_s = book(chance.choice(servers), make_user(), 0, 1), chance.uniform(600, 6000)
    Booking.objects.update(starts_at=in_minutes(-60))
    lab.stamp(Booking, "ends_at", booked_until_s, pk=booking.pk)
    lab.set_clock()
    expected, starts_s = forecast(), {}

    while len(starts_s) < len(expected):
        if len(lab.running) < slots and (claim := lab.claim()):
            starts_s[claim.work.pk] = lab.now_s
        else:
            lab.finish_until(min([*lab.running, *[booked_until_s] * (lab.now_s < booked_until_s)]))
            if lab.now_s >= booked_until_s:
                Booking.objects.all().delete()

    foretold = sorted(expected, key=lambda pk: expected[pk].starts_at)
    assert foretold == list(starts_s)
    first_at, first_s = expected[foretold[0]].starts_at, starts_s[foretold[0]]
    waits_s = {pk: first_s + (each.starts_at - first_at).total_seconds() for pk, each in expected.items()}
    assert waits_s == pytest.approx(starts_s, abs=60)


def test_a_job_that_may_not_flash_has_no_known_start():
    job = add_job(make_testbed(router=make_device(was_flashable=True)), image=keep_bytes(b"image"))
    assert minutes_until(job) == [None]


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
