"""In a long queue a claim reads only the jobs that the last sweep found near the front."""

import random

import pytest

from backend.jobs.leases.claims import claim_next
from backend.jobs.models import Job
from backend.jobs.scheduler.schedule import Schedule
from backend.jobs.scheduler.shortlist import has_shortlist, shortlisted
from backend.jobs.scheduler.snapshot import read_lab
from backend.jobs.scheduler.sweep import sweep
from backend.jobs.services import change_priority
from tests.support.queueing import add_model, finish, pass_time, unsaved_job
from tests.support.records import make_device, make_testbed, make_user


def queue_many(testbed, members, each=30):
    return Job.objects.bulk_create(unsaved_job(testbed, member, 5) for member in members * each)


@pytest.mark.parametrize("seed", range(2))
def test_it_takes_the_job_that_reading_them_all_would_give(db, seed):
    chance = random.Random(seed)
    servers, members = [make_device() for _ in range(5)], [make_user() for _ in range(7)]
    models = [add_model("One"), add_model("Other")]
    testbeds = [
        make_testbed(
            router=make_device(model=models[number % 2]),
            server=servers[number // 2],
            resources=[f"switch {number // 3}"] if number < 6 else [],
        )
        for number in range(10)
    ]
    Job.objects.bulk_create(
        unsaved_job(
            testbed,
            chance.choice(members),
            5,
            priority=chance.choice(Job.Priority.values),
            wanted_model=testbed.router.model if chance.random() < 0.1 else None,
        )
        for testbed in chance.choices(testbeds, k=200)
    )
    running, left_out = [], 0
    sweep()
    for _ in range(25):
        assert has_shortlist()
        whole = Schedule(read_lab("main"))
        left_out += len(whole.jobs) - len(Schedule(read_lab("main", shortlisted)).jobs)
        wanted, claim = whole.next_at("main"), claim_next()
        assert (claim and claim.work.pk) == (wanted and wanted.work.pk)
        if claim:
            running.append(claim)
        else:
            pass_time(5)
            for each in running:
                each.renew()
            sweep()
            finish(running.pop(chance.randrange(len(running))))
    assert left_out


def test_a_job_that_no_sweep_has_seen_gets_its_turn(db):
    testbed = make_testbed()
    queue_many(testbed, [make_user()], 110)
    first = claim_next()
    sweep()
    [single] = queue_many(testbed, [make_user()], 1)
    finish(first)
    assert claim_next().work == single


@pytest.mark.parametrize("wants_a_model", [False, True])
@pytest.mark.parametrize("has_owner", [False, True])
def test_a_job_that_no_sweep_has_seen_stays_behind_its_own_line(db, wants_a_model, has_owner):
    testbed = make_testbed(router=make_device(model=add_model("One")))
    queue_many(testbed, [make_user() for _ in range(4)])
    owner, model = make_user() if has_owner else None, testbed.router.model if wants_a_model else None

    def shortlists_a_new_job():
        [job] = Job.objects.bulk_create([unsaved_job(testbed, owner, 5, wanted_model=model)])
        return job.pk in {each.pk for each in read_lab(select=shortlisted).jobs}

    sweep()
    assert shortlists_a_new_job()
    sweep()
    assert not shortlists_a_new_job()


def test_a_raised_priority_counts_at_once(db):
    last = queue_many(make_testbed(), [make_user() for _ in range(5)])[-1]
    sweep()
    change_priority(last, "high", make_user(is_operator=True))
    assert claim_next().work == last


def test_the_queue_moves_on_when_the_sweep_has_stopped(db):
    members = [make_user() for _ in range(5)]
    queue_many(make_testbed(), members)
    sweep()
    owners = []
    for _ in members:
        claim = claim_next()
        owners.append(claim.work.owner)
        finish(claim)
    assert owners == members


def test_a_queue_that_is_short_again_is_read_whole(db):
    jobs = queue_many(make_testbed(), [make_user()], 110)
    sweep()
    Job.objects.filter(pk__gt=jobs[9].pk).delete()
    sweep()
    assert not has_shortlist()
