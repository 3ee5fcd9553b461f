"""When a running job lets go, and what is kept from it while it is half done."""

import pytest

from backend.bench.devices.facts import Facts
from backend.inventory.errands import start_errand
from backend.inventory.models import Device, Errand
from backend.jobs.firmware import flashes, pins
from backend.jobs.leases import claim_next
from backend.jobs.models import Flash, Job, Quota
from backend.jobs.scheduler.preemption import GiveWay, offer_turn, stop_before_trial
from backend.jobs.scheduler.sweep import sweep
from tests.support.images import keep_bytes
from tests.support.queueing import add_job, add_worker, book, finish, message_of, pass_time, run_in_turn
from tests.support.records import make_device, make_testbed, make_user

pytestmark = pytest.mark.django_db


@pytest.fixture
def testbed():
    return make_testbed(router=make_device(is_flashable=True))


@pytest.fixture
def image():
    return keep_bytes(b"image")


def running(testbed, **fields):
    add_job(testbed, make_user(), 600, **fields)
    claim = claim_next()
    pass_time(90)
    return claim


def give_way(claim, why):
    with pytest.raises(GiveWay, match=why):
        offer_turn(claim.work)
    finish(claim, Job.State.QUEUED)


def test_a_job_gives_way_to_another_member_and_resumes_before_its_owners_next(testbed):
    claim = running(testbed)
    own = add_job(testbed, claim.work.owner)
    add_job(make_testbed(), make_user())
    claim_next()
    start_errand("inspect", testbed.router)
    offer_turn(claim.work)
    Errand.objects.all().delete()
    rival = add_job(make_testbed(server=testbed.server), make_user())
    give_way(claim, f"job {rival.pk}")
    assert run_in_turn(3) == [rival, claim.work, own]


def test_a_job_gives_up_the_only_worker(testbed):
    claim = running(testbed)
    add_worker(slots=1)
    rival = add_job(make_testbed(), make_user())
    give_way(claim, "its worker")
    assert claim_next().work == rival


def test_routine_checks_that_wait_for_the_only_worker_do_not_hide_another_members_job(testbed):
    claim = running(testbed)
    add_worker(slots=1)
    start_errand("inspect", make_device())
    offer_turn(claim.work)
    rival = add_job(make_testbed(), make_user())
    with pytest.raises(GiveWay, match=f"its worker to job {rival.pk}"):
        offer_turn(claim.work)


@pytest.mark.parametrize("kind", ["clean", "power-on", "settle"])
def test_a_repair_elsewhere_gets_the_only_worker(testbed, kind):
    claim = running(testbed)
    add_worker(slots=1)
    errand = start_errand(kind, make_device(state="dirty"))
    give_way(claim, "its worker to an errand")
    assert claim_next().work == errand


def test_a_job_gives_way_to_a_routine_check_that_keeps_another_members_testbed_idle(testbed):
    claim = running(testbed)
    neighbour = make_testbed(server=testbed.server, resources=["switch"])
    start_errand("inspect", neighbour.server)
    offer_turn(claim.work)
    add_job(make_testbed(resources=["switch"]), make_user())
    give_way(claim, "way to an errand")


def test_no_job_slips_in_while_a_booking_puts_off_the_return_to_the_pinned_firmware(testbed, image):
    Device.objects.filter(pk=testbed.router_id).update(pinned_image=image, owes_return=True)
    book(testbed.router, make_user(), 10, 60)
    short = add_job(testbed, make_user(), 1)
    sweep()
    assert Errand.objects.get().request == pins.RETURN
    assert claim_next() is None
    assert "pinned firmware" in message_of(short)


def test_nothing_is_flashed_under_a_half_done_job_and_the_flash_is_not_starved(testbed, image):
    claim = running(testbed)
    flashing = add_job(testbed, make_user(), image=image)
    offer_turn(claim.work)
    finish(claim, Job.State.QUEUED)
    errand = start_errand("flash", testbed.router)
    later = add_job(testbed, make_user())
    sweep()
    assert all("half done" in message_of(each) for each in (flashing, errand))
    errand.delete()
    assert run_in_turn(3) == [claim.work, flashing, later]


def test_nobody_measures_the_image_of_a_half_done_job(testbed, image):
    claim = running(testbed, image=image)
    add_job(testbed, make_user())
    offer_turn(claim.work)
    neighbour = add_job(make_testbed(server=testbed.server), make_user())
    give_way(claim, f"job {neighbour.pk}")
    assert run_in_turn(2) == [neighbour, claim.work]


def test_a_return_to_the_pinned_firmware_waits_for_a_half_done_job(testbed, image):
    claim = running(testbed)
    finish(claim, Job.State.QUEUED)
    Device.objects.filter(pk=testbed.router_id).update(pinned_image=image, owes_return=True)
    add_job(testbed, make_user())
    sweep()
    assert run_in_turn(1) == [claim.work]
    sweep()
    assert claim_next().work.kind == "flash"


def test_a_job_stops_at_its_quota_unless_it_would_keep_a_router_from_others(testbed, image):
    claim = running(testbed)
    Quota.objects.create(user=claim.work.owner, weekly_hours=1)
    give_way(claim, "quota")
    assert claim_next() is None
    add_job(testbed, make_user(), image=image)
    assert claim_next().work == claim.work
    offer_turn(claim.work)


@pytest.mark.parametrize("state", ["maintenance", "quarantined"])
def test_a_job_stops_when_a_device_is_taken_out(testbed, state):
    job = running(testbed).work
    stop_before_trial(job, 10)
    Device.objects.filter(pk=testbed.server_id).update(state=state)
    with pytest.raises(GiveWay, match=state):
        stop_before_trial(job, 10)


def test_a_job_that_stops_for_a_booking_is_not_claimed_again(testbed):
    claim = running(testbed)
    book(testbed.client, claim.work.owner, 2, 60)
    stop_before_trial(claim.work, 10)
    with pytest.raises(GiveWay, match="booking"):
        stop_before_trial(claim.work, 120)
    finish(claim, Job.State.QUEUED)
    assert claim_next() is None


def test_a_booking_made_during_the_upload_stops_the_flash(testbed, image):
    claim = running(testbed, image=image)
    book(testbed.router, make_user(), 10, 60)
    facts = Facts(model={"name": "One"}, firmware={"distribution": "OpenWrt"}, boot_id="boot")
    with pytest.raises(GiveWay):
        flashes.begin(claim, testbed.router, image, facts, addresses=[], archive=b"", packages=[])
    assert not Flash.objects.exists()
