"""Who gets the lab, by real claims."""

import random
from itertools import combinations

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from backend.bench.errors import UserError
from backend.inventory.errands import start_errand
from backend.inventory.models import Device
from backend.jobs.leases import claim_next
from backend.jobs.models import Job, Quota
from backend.jobs.quotas import require_room, standing
from backend.jobs.scheduler.sweep import sweep
from backend.jobs.services import change_priority
from tests.support.images import keep_bytes
from tests.support.queueing import (
    add_job,
    add_model,
    add_past_turn,
    add_worker,
    book,
    finish,
    in_minutes,
    message_of,
    pass_time,
    run_in_turn,
    unsaved_job,
)
from tests.support.records import make_device, make_lone_router, make_testbed, make_user

pytestmark = pytest.mark.django_db


@pytest.fixture
def ada():
    return make_user()


@pytest.fixture
def bob():
    return make_user()


@pytest.fixture
def testbed():
    return make_testbed()


@pytest.mark.parametrize("heavy", ["nobody", "single", "hundred"])
@pytest.mark.parametrize("layout", ["one testbed", "one server", "one worker"])
def test_a_single_job_starts_after_at_most_one_of_another_members_hundred(ada, bob, heavy, layout):
    shared = {"server": make_device()} if layout == "one server" else {}
    testbeds = [make_testbed(**shared) for _ in range(1 if layout == "one testbed" else 4)]
    if heavy != "nobody":
        add_past_turn(testbeds[-1], bob if heavy == "single" else ada, hours=20)
    others = testbeds[:-1] or testbeds
    Job.objects.bulk_create(unsaved_job(others[n % len(others)], ada, priority="high") for n in range(100))
    single = add_job(testbeds[-1], bob)
    assert single in run_in_turn(2)


def test_members_get_equal_time_and_ownerless_jobs_are_one_member(testbed, ada):
    Job.objects.bulk_create(
        unsaved_job(testbed, *each) for each in [(None, 60), (ada, 20)] for _ in range(12)
    )
    assert [job.owner for job in run_in_turn(12)].count(None) in (3, 4)


def test_high_goes_first_and_a_members_own_high_jobs_do_not_starve_their_low_one(testbed, ada):
    low = add_job(testbed, ada, priority="low")
    Job.objects.bulk_create(unsaved_job(testbed, ada, 120, priority="high") for _ in range(4))
    assert low not in run_in_turn(2)
    pass_time(25 * 60)
    assert low in run_in_turn(2)


def test_a_job_over_quota_says_until_when_and_holds_nobody_back(testbed, ada, bob):
    Quota.objects.create(user=ada, weekly_hours=2)
    add_past_turn(testbed, ada, hours=9, ended_hours_ago=8 * 24)
    add_past_turn(testbed, ada, hours=1.5, ended_hours_ago=6 * 24)
    add_past_turn(testbed, ada, hours=1)
    assert standing(ada).used_s == 2.5 * 3600
    held, other = add_job(testbed, ada), add_job(testbed, bob)
    assert (run_in_turn(1), claim_next()) == ([other], None)
    tomorrow = in_minutes(24 * 60 - 10)
    assert f"until {tomorrow.day} {tomorrow:%b}" in message_of(held)
    pass_time(24 * 60)
    assert claim_next().work == held


def test_time_used_still_counts_when_the_testbed_has_another_router(testbed, ada):
    add_job(testbed, ada, 60)
    run_in_turn(1)
    testbed.router = make_device()
    testbed.save()
    assert standing(ada).used_s == pytest.approx(3600, abs=30)


def test_a_quota_of_nothing_is_not_taken_for_the_default(testbed, ada, bob, settings):
    settings.QUOTA_QUEUED_JOBS = 2
    Quota.objects.create(user=ada, weekly_hours=0, max_queued_jobs=0)
    job = add_job(testbed, ada)
    assert claim_next() is None
    assert "0 hours" in message_of(job)
    require_room(bob, 2)
    for member, count in [(ada, 1), (bob, 3)]:
        with pytest.raises(UserError, match="jobs queued"):
            require_room(member, count)


def test_a_booking_admits_no_job_and_only_errands_of_its_holder_or_an_operator(ada, bob):
    booked, neighbour = (make_testbed(resources=["switch"]) for _ in range(2))
    operator = make_user(is_operator=True)
    backlog = add_job(booked, ada, priority="low")
    pass_time(10)
    book(booked.router, ada, -5, 60).devices.add(booked.server)
    kept_out = [backlog, add_job(booked, ada), add_job(booked, operator), add_job(neighbour, bob)]
    kept_out += [
        start_errand("inspect", booked.router),
        start_errand("scan", booked.router, user=bob),
    ]
    assert claim_next() is None
    assert all("booked until" in message_of(each) for each in kept_out)
    for device, user in [(booked.router, ada), (booked.server, operator)]:
        probe = start_errand("probe", device, user=user)
        assert claim_next().work == probe


def test_a_short_job_fills_the_gap_before_a_booking(testbed, ada, bob):
    book(testbed.server, make_user(), 10, 60)
    long, short = add_job(testbed, ada, 60), add_job(testbed, bob, 5)
    assert claim_next().work == short
    assert "Too little time" in message_of(long)


def test_no_flash_starts_that_could_run_into_a_booking(testbed, ada):
    booking = book(testbed.router, ada, 18, 60)
    add_job(testbed, None, 1, image=keep_bytes(b"image"))
    flash = start_errand("flash", testbed.router, user=make_user(is_operator=True))
    assert claim_next() is None
    booking.starts_at = in_minutes(30)
    booking.save()
    assert claim_next().work == flash


def test_namespaces_of_one_host_take_turns_and_its_reboot_leases_them():
    host = make_device()
    guests = [make_device(port=host.port, namespace=name) for name in "ab"]
    elsewhere = make_device(port=host.port, namespace="a", jump_address="127.0.0.2")
    jobs = [add_job(make_lone_router(router=each)) for each in (*guests, host, elsewhere)]
    first = claim_next()
    assert (first.work, claim_next().work, claim_next()) == (jobs[0], jobs[3], None)
    assert f"whose host is in use by job {jobs[0].pk}" in message_of(jobs[1])
    reboot = start_errand("reboot", host)
    assert claim_next() is None
    finish(first)
    assert claim_next().work == reboot
    assert {lease.device for lease in reboot.leases.all()} == {host, *guests}


@pytest.mark.parametrize("seed", range(3))
def test_in_a_random_lab_nothing_is_shared_at_once_and_every_job_runs(seed, ada, bob):
    chance, model = random.Random(seed), add_model()
    ports = [make_device().port for _ in range(5)]
    servers = [make_device(port=chance.choice(ports), namespace=f"n{number}") for number in range(5)]
    switches = [chance.sample("abcde", chance.randint(0, 1)) for _ in range(6)]
    testbeds = [
        make_testbed(router=make_device(model=model), server=chance.choice(servers), resources=each)
        for each in switches
    ]
    uses = {each: {each.server.port, *names} for each, names in zip(testbeds, switches, strict=True)}
    for _ in range(12):
        priority, wanted = chance.choice(Job.Priority.values), chance.choice([None, None, model])
        add_job(
            chance.choice(testbeds), chance.choice([ada, bob, None]), priority=priority, wanted_model=wanted
        )
    running = []
    while running := running + list(iter(claim_next, None)):
        assert all(uses[a.work.testbed].isdisjoint(uses[b.work.testbed]) for a, b in combinations(running, 2))
        finish(running.pop(chance.randrange(len(running))))
    assert set(Job.objects.values_list("state", flat=True)) == {"finished"}


def test_a_job_for_a_model_takes_the_first_fit_testbed_at_any_site_and_stays_there(ada):
    model = add_model()
    busy = make_testbed(router=make_device(model=model))
    make_lone_router(router=make_device(model=model))
    make_testbed(router=make_device(model=add_model("Another")))
    make_testbed(router=make_device(model=model), server=make_device(state="new"))
    north = make_testbed(router=make_device(model=model, site="north"))
    add_job(busy)
    blocker = claim_next()
    job = add_job(busy, ada, wanted_model=model)
    assert claim_next() is None
    claim = claim_next("north")
    assert (claim.work, claim.work.testbed) == (job, north)
    finish(claim, Job.State.QUEUED)
    finish(blocker)
    assert (claim_next(), claim_next("north").work) == (None, job)


def test_a_job_for_a_model_goes_only_where_its_image_may():
    model = add_model()
    first, second = (make_testbed(router=make_device(model=model)) for _ in range(2))
    job = add_job(first, wanted_model=model, image=keep_bytes(b"image"))
    assert claim_next() is None
    assert "usable testbed" in message_of(job)
    Device.objects.filter(pk=second.router_id).update(is_flashable=True)
    assert claim_next().work.testbed == second


def test_a_site_without_a_worker_says_so_and_holds_nobody_back():
    add_worker()
    add_worker("north", seen_at=in_minutes(-60))
    stranded = add_job(make_testbed(router=make_device(site="north"), resources=["uplink"]))
    here = add_job(make_testbed(resources=["uplink"]))
    sweep()
    assert "site north. Its worker has not been seen" in message_of(stranded)
    assert claim_next().work == here


def test_a_sweep_rewrites_no_reason_that_stands(testbed, ada):
    Job.objects.bulk_create(unsaved_job(testbed, owner) for owner in [ada, None] * 20)
    claim_next()
    sweep()
    with CaptureQueriesContext(connection) as queries:
        sweep()
    assert not [each for each in queries if each["sql"].startswith('UPDATE "jobs_job"')]
    assert not Job.objects.filter(state="queued", message="").exists()


def queue_many(testbed, members, each=30):
    return Job.objects.bulk_create(unsaved_job(testbed, member, 5) for member in members * each)


def test_a_single_job_goes_before_the_rest_of_a_long_line():
    testbed = make_testbed()
    queue_many(testbed, [make_user()], 110)
    first = claim_next()
    [single] = queue_many(testbed, [make_user()], 1)
    finish(first)
    assert claim_next().work == single


def test_a_raised_priority_counts_at_once_in_a_long_queue():
    last = queue_many(make_testbed(), [make_user() for _ in range(5)])[-1]
    sweep()
    change_priority(last, "high", make_user(is_operator=True))
    assert claim_next().work == last


def test_members_take_turns_in_a_long_queue_with_no_sweep():
    members = [make_user() for _ in range(5)]
    queue_many(make_testbed(), members)
    for member in members:
        claim = claim_next()
        assert claim.work.owner == member
        finish(claim)
