from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from backend.bench.errors import UserError
from backend.inventory.models import Device, HardwareModel, Testbed
from backend.inventory.services.devices import retire_device
from backend.jobs.models import Job
from backend.jobs.scheduler.stranded import fail_stranded_jobs
from backend.jobs.services import cancel_job, queue_job
from tests.support.images import keep_bytes
from tests.support.records import make_device, make_lone_router, make_plan, make_testbed, make_user

pytestmark = pytest.mark.django_db


@pytest.fixture
def model():
    return HardwareModel.objects.create(name="Archer")


@pytest.fixture
def twins(model):
    return [make_testbed(name=name, router=make_device(model=model)) for name in ("attic", "cellar")]


def ago(days):
    return timezone.now() - timedelta(days=days)


def put(device, state, days_ago=0):
    device.state, device.quarantined_at = state, ago(days_ago)
    device.save()


def tended(job, waited_days=0):
    Job.objects.update(queued_at=ago(waited_days))
    fail_stranded_jobs()
    job.refresh_from_db()
    return job


def test_a_quarantined_testbed_refuses_a_job_and_names_those_that_could_take_it(model, twins):
    attic, cellar = twins
    make_lone_router(name="lacks-a-server", router=make_device(model=model))
    put(attic.server, "quarantined")
    with pytest.raises(
        UserError, match=r"is quarantined, so attic takes no new jobs.*any Archer.*: cellar\.$"
    ):
        queue_job(attic, make_plan(), None)
    assert queue_job(model, make_plan(), None).testbed == cellar
    put(cellar.router, "quarantined")
    with pytest.raises(UserError, match="No other testbed"):
        queue_job(attic, make_plan(), None)
    with pytest.raises(UserError, match=r"(?s)No testbed with a Archer.*so attic.*needs a.*so cellar"):
        queue_job(model, make_plan(), None)


def test_a_job_for_a_model_begins_on_the_least_busy_testbed_that_is_not_in_maintenance(model, twins):
    assert [queue_job(model, make_plan(), None).testbed for _ in twins] == twins
    put(twins[0].router, "maintenance")
    assert queue_job(model, make_plan(), None).testbed == twins[1]
    assert queue_job(twins[0], make_plan(), None).state == "queued"


@pytest.mark.parametrize(
    ("state", "since_days", "waited_days", "cause"),
    [
        ("quarantined", 4, 4, "more than 3 days for"),
        ("quarantined", 2, 9, None),
        ("quarantined", 9, 2, None),
        ("maintenance", 9, 9, None),
        ("retired", 0, 0, "was retired"),
    ],
)
def test_a_job_waits_only_so_long_for_a_dead_device(twins, state, since_days, waited_days, cause):
    job, bystander = (queue_job(each, make_plan(), None) for each in twins)
    put(twins[0].client, state, since_days)
    assert tended(job, waited_days).state == ("failed" if cause else "queued")
    assert not cause or (cause in job.message and twins[0].client.name in job.message)
    assert tended(bystander, waited_days).state == "queued"


@pytest.mark.parametrize("state", ["quarantined", "retired"])
def test_a_job_for_a_model_is_spared_until_no_testbed_is_left(model, twins, state):
    job = queue_job(model, make_plan(), None)
    put(twins[0].router, state, 9)
    put(twins[1].router, "quarantined", 1)
    assert (tended(job, 9).state, job.testbed) == ("queued", twins[1])
    put(twins[1].router, state, 4)
    assert tended(job, 9).state == "failed"
    assert "No other testbed with a Archer" in job.message


def test_a_dead_device_is_retired_although_jobs_wait_for_it(model, twins):
    free, fixed = (queue_job(target, make_plan(), None) for target in (model, twins[0]))
    Job.objects.filter(pk=fixed.pk).update(returns_to_pinned=True)
    router = twins[0].router
    router.pinned_image = keep_bytes(b"image")
    put(router, "quarantined")
    retire_device(router)
    assert (tended(free).state, free.testbed) == ("queued", twins[1])
    assert (tended(fixed).state, "was retired" in fixed.message) == ("failed", True)
    assert not Device.objects.filter(owes_return=True).exists()


def test_a_job_that_has_started_stays_with_its_testbed(model, twins):
    job = queue_job(model, make_plan(), None)
    Job.objects.update(started_at=ago(5))
    put(twins[0].router, "retired")
    assert (tended(job).state, job.testbed) == ("failed", twins[0])


def test_a_job_follows_its_model_when_routers_are_swapped(model, twins):
    job, other = queue_job(model, make_plan(), None), HardwareModel.objects.create(name="Other")
    Device.objects.filter(pk=twins[0].router_id).update(model=other)
    assert tended(job).testbed == twins[1]
    Device.objects.update(model=other)
    assert "has a Archer any more" in tended(job).message


def test_a_provisional_testbed_can_be_deleted_unless_it_is_the_last(model, twins):
    waiting, cancelled = (queue_job(model, make_plan(), None) for _ in range(2))
    cancel_job(cancelled)
    Job.objects.update(testbed=twins[0])
    operator = Client()
    operator.force_login(make_user(is_operator=True))
    pages = [operator.post(f"/testbeds/{each.pk}/delete/", follow=True).text for each in twins]
    assert list(Testbed.objects.all()) == [twins[1]]
    assert f"{waiting} waits for any Archer" in pages[1]
