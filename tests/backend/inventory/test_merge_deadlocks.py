"""A merge changes models, jobs and devices. Whoever waits for it must hold none that it has yet to change."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, connections, transaction

from backend.common.locks import Lock, exclusively
from backend.inventory.models import Device, HardwareModel
from backend.inventory.services.catalogue import merge
from backend.jobs.leases import Claim, save_facts
from backend.jobs.models import Job
from backend.results.aggregates.tables import Group
from backend.submissions.moderation.confirmation import _find_seconded
from tests.support.pages import make_job, probed_device
from tests.support.records import make_testbed, make_user

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def blocked():
    """Starts an action on another connection, and returns its future once it waits for this one."""

    def run(action):
        try:
            with transaction.atomic():
                action()
        finally:
            connections.close_all()

    def start(action):
        future, deadline = pool.submit(run, action), time.monotonic() + 20
        with connection.cursor() as cursor:
            while time.monotonic() < deadline and not future.done():
                cursor.execute(
                    "SELECT 1 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"
                )
                if cursor.fetchone():
                    return future
                time.sleep(0.02)
        pytest.fail(f"It never waited: {future.exception(0)!r}")

    with ThreadPoolExecutor(1) as pool:
        yield start


def test_a_merge_and_the_confirming_of_both_models(blocked):
    kept, duplicate = (
        HardwareModel.objects.create(name=name, community_only=True, seconded=True) for name in "AB"
    )
    groups = [Group(each.pk, "any", "") for each in (kept, duplicate)]
    with exclusively(Lock.CATALOGUE):
        HardwareModel.objects.select_for_update().get(pk=duplicate.pk)  # as its deletion does
        deriving = blocked(lambda: _find_seconded(groups))
        merge(duplicate.pk, into_pk=kept.pk, by=make_user())
    deriving.result()


@pytest.fixture
def job():
    router = probed_device()
    pk = make_job(testbed=make_testbed(router=router)).pk
    Job.objects.update(state="running", wanted_model=router.model)
    return Job.objects.get(pk=pk)


def merge_away(model):
    kept = HardwareModel.objects.create(name="Kept", virtual=model.virtual)
    merge(model.pk, into_pk=kept.pk, by=make_user())


def test_a_merge_and_the_facts_of_a_job_that_wants_the_model(blocked, job):
    router = job.testbed.router
    with exclusively(Lock.CATALOGUE):
        saving = blocked(lambda: save_facts(Claim(job, 1), router, router.probed))
        merge_away(job.wanted_model)
    saving.result()


def test_a_merge_and_the_ending_of_a_job_that_wants_the_model(blocked, job):
    model = job.wanted_model
    with Claim(job, 1).fenced():
        merging = blocked(lambda: merge_away(model))
        Device.objects.select_for_update(no_key=True).get(pk=job.testbed.router_id)  # to mark it dirty
    merging.result()
