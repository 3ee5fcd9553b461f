"""In a long queue a claim reads only the jobs near free testbeds."""

import random

import pytest

from backend.jobs.claims import claim_next
from backend.jobs.lines import is_queue_long
from backend.jobs.models import Job
from backend.jobs.waiting import Survey
from tests.support.queueing import finish, pass_time, unsaved_job
from tests.support.records import make_device, make_testbed, make_user


@pytest.mark.parametrize("seed", range(2))
def test_it_takes_the_job_that_reading_them_all_would_give(db, seed):
    chance = random.Random(seed)
    servers, members = [make_device() for _ in range(5)], [make_user() for _ in range(4)]
    testbeds = [
        make_testbed(server=servers[number // 2], resources=[f"switch {number // 3}"] if number < 6 else [])
        for number in range(10)
    ]
    Job.objects.bulk_create(
        unsaved_job(
            chance.choice(testbeds), chance.choice(members), 5, priority=chance.choice(Job.Priority.values)
        )
        for _ in range(200)
    )
    running, left_out = [], 0
    for _ in range(25):
        whole = Survey("main")
        left_out += len(list(whole.jobs())) - len(list(Survey("main", only_to_start=True).jobs()))
        wanted, claim = whole.next_at("main"), claim_next()
        assert (claim and claim.work.pk) == (wanted and wanted.work.pk)
        if claim:
            running.append(claim)
        else:
            pass_time(5)
            finish(running.pop(chance.randrange(len(running))))
    assert is_queue_long()
    assert left_out
