"""Stored counts say what counting the results would."""

import random
from collections import Counter

import pytest

from backend.inventory.models import HardwareModel
from backend.inventory.services import catalogue
from backend.jobs.models import Job, JobResult
from backend.results.aggregates import refresh
from backend.results.aggregates.counts import COLUMNS, counts_by
from backend.results.models import Result
from tests.support.queueing import unsaved_job
from tests.support.records import make_result, make_testbed, make_user, store

pytestmark = pytest.mark.django_db


def assert_counts_agree():
    refresh.refresh_all()
    for by, key in COLUMNS.items():
        for column, rows in {"results": Result.objects.settled(), "usable": Result.objects.usable()}.items():
            stored = {each[1:]: each[0] for each in counts_by(by).values_list(column, *key) if each[0]}
            assert stored == Counter(rows.values_list(*key))


def test_counts_agree_after_any_mix_of_submissions_withdrawals_merges_and_deletions():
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
        assert_counts_agree()
    assert sum(counts_by("model").values_list("results", flat=True)) > 20


def test_a_provisional_result_is_counted_when_its_job_ends():
    [row] = store(make_result(status="partial"))
    job = unsaved_job(make_testbed(), make_user(), 5)
    job.save()
    JobResult.objects.create(job=job, case_number=1, result=row)
    refresh.refresh_all()
    assert not counts_by("model").filter(results__gt=0).exists()
    Job.objects.update(state="finished")
    refresh.refresh_all()
    assert counts_by("model").get().results == 1
