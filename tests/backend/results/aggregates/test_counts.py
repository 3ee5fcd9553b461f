"""Tallies say what counting the results would."""

import random
from collections import Counter

import pytest

from backend.inventory.models import HardwareModel
from backend.inventory.services import catalogue
from backend.jobs.models import Job, JobResult
from backend.results.aggregates import refresh
from backend.results.models import FirmwareTally, KindTally, ModelTally, Result, SubmitterTally
from tests.support.queueing import unsaved_job
from tests.support.records import make_result, make_testbed, make_user, store

pytestmark = pytest.mark.django_db
KEYS = {
    ModelTally: ["model_id"],
    FirmwareTally: ["firmware_id"],
    SubmitterTally: ["submitter_id"],
    KindTally: KindTally.KEY,
}


def assert_tallies_agree():
    refresh.refresh_all()
    for table, key in KEYS.items():
        for column, rows in {"results": Result.objects.settled(), "usable": Result.objects.usable()}.items():
            values = [each for each in rows.values_list(*key) if each != (None,)]
            counted = Counter(tuple("" if part is None else part for part in each) for each in values)
            stored = {each[1:]: each[0] for each in table.objects.values_list(column, *key) if each[0]}
            assert stored == counted


def test_tallies_agree_after_any_mix_of_submissions_withdrawals_merges_and_deletions():
    chance = random.Random(8)
    people = [make_user() for _ in range(3)]

    def submit():
        results = [
            make_result(
                model={"name": f"Router {chance.randrange(1000, 1005)}"},
                firmware={
                    "distribution": "OpenWrt",
                    "version": chance.choice(["23.05.1", "23.05.2", "24.10"]),
                },
                tunnel=chance.choice(["gre", "wireguard"]),
                direction=chance.choice(["upload", None]),
                status=chance.choice(["ok", "partial", "failed"]),
            )
            for _ in range(4)
        ]
        store(*results, origin="community", submitter=chance.choice([None, *people]))

    def some():
        return Result.objects.filter(
            pk__in=chance.sample(list(Result.objects.values_list("pk", flat=True)), 2)
        )

    def merge():
        if len(models := list(HardwareModel.objects.values_list("pk", flat=True))) > 1:
            duplicate, kept = chance.sample(models, 2)
            catalogue.merge(duplicate, into_pk=kept, by=people[0])

    changes = [
        lambda: some().update(visibility=chance.choice(["withdrawn", "held", "public"])),
        lambda: some().update(submitter=None),
        lambda: some().delete(),
        merge,
    ]
    for _ in range(12):
        submit()
        chance.choice(changes)()
        assert_tallies_agree()
    assert sum(ModelTally.objects.values_list("results", flat=True)) > 20


def test_a_provisional_result_is_tallied_when_its_job_ends():
    [row] = store(make_result(status="partial"))
    job = unsaved_job(make_testbed(), make_user(), 5)
    job.save()
    JobResult.objects.create(job=job, case_number=1, result=row)
    refresh.refresh_all()
    assert not ModelTally.objects.filter(results__gt=0).exists()
    Job.objects.update(state="finished")
    refresh.refresh_all()
    assert ModelTally.objects.get().results == 1
