"""What a restored lab must not do to its devices."""

from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from backend.health.services import restarts
from backend.health.services.restore import hold_lab_still
from backend.inventory.errands import start_errand
from backend.inventory.models import Device, Errand, Image, VirtualLabStatus
from backend.inventory.services import images, keys
from backend.inventory.services.devices import end_maintenance
from backend.jobs.leases import claim_next
from backend.jobs.models import Job, Lease
from backend.jobs.scheduler.sweep import sweep
from tests.support.images import keep_bytes
from tests.support.queueing import add_job, add_worker
from tests.support.records import NOON, make_device, make_testbed, make_user
from tests.support.recovering import add_flash, add_plug
from workers.tasks.housekeeping import tend_lab

pytestmark = pytest.mark.django_db


def next_work():
    sweep()
    tend_lab()
    claim = claim_next()
    return claim and claim.work


def state_of(row):
    row.refresh_from_db()
    return row.state


def test_no_work_starts_until_an_operator_ends_maintenance_and_then_cleaning_comes_first():
    testbed, operator, image = make_testbed(), make_user(is_operator=True), keep_bytes(b"an image")
    running = add_job(testbed, returns_to_pinned=True)
    assert claim_next().work == running
    plain, flashing, half_done = (
        add_job(testbed),
        add_job(testbed, image=image),
        add_job(testbed, started_at=NOON),
    )
    Device.objects.filter(pk=testbed.router_id).update(pinned_image=image, is_flashable=True)
    start_errand(Errand.Kind.FLASH, testbed.router, user=operator, request={"image": image.pk})
    start_errand(Errand.Kind.POWER_CYCLE, make_device(state="dirty"), user=operator)

    notes = hold_lab_still(NOON)

    assert [note.rpartition(": ")[2] for note in notes] == ["3.", "4."]
    assert next_work() is None
    assert [state_of(each) for each in (running, flashing, half_done, plain)] == [
        *["cancelled"] * 3,
        "queued",
    ]
    assert set(Device.objects.values_list("state", "owes_return")) == {("maintenance", False)}
    end_maintenance(testbed.router, operator)
    assert next_work().kind == Errand.Kind.CLEAN


def test_the_time_since_the_backup_is_charged_to_nobody():
    add_job(make_testbed(), make_user())
    claim_next()
    week = timedelta(days=6)
    Lease.objects.update(acquired_at=F("acquired_at") - week, expires_at=F("expires_at") - week)

    hold_lab_still(NOON)

    assert max(each.released_at - each.acquired_at for each in Lease.objects.all()) < timedelta(minutes=5)


def test_an_unfinished_flash_blames_no_build_and_forbids_a_power_cut():
    testbed = make_testbed()
    add_plug(testbed.router)
    flash = add_flash(testbed.router, "writing")
    flash.job = add_job(testbed, image=flash.image, state="running")
    flash.save()

    hold_lab_still(NOON)

    assert (state_of(testbed.router), next_work()) == ("quarantined", None)
    assert Job.objects.values_list("state", "flash_failure").get() == ("cancelled", "")
    with pytest.raises(restarts.NeedsPerson):
        restarts.require_restartable(testbed.router, Errand.Kind.POWER_CYCLE, is_automatic=False)


def test_a_change_of_keys_does_not_finish_on_old_evidence():
    make_device(probed_at=timezone.now())
    current = keys.current_key()
    keys.begin_rotation(make_user(is_operator=True))
    Device.objects.update(key_set=keys.rekey_request().key_set)

    hold_lab_still(NOON)

    assert (next_work(), keys.current_key()) == (None, current)


def test_the_virtual_lab_and_devices_that_are_out_of_use_stay_as_they_are():
    virtual = make_testbed()
    VirtualLabStatus.objects.create(pk=1, state="stopped", testbed=virtual)
    for state in ("new", "quarantined", "maintenance", "retired"):
        make_device(state=state, state_reason="Its own reason")
    before = list(Device.objects.values())

    assert hold_lab_still(NOON) == []
    assert list(Device.objects.values()) == before


def test_the_workers_of_then_count_as_stopped():
    worker = add_worker()

    hold_lab_still(NOON)

    assert type(worker).objects.with_condition().get().condition == "stopped"


def test_images_are_kept_only_if_both_file_and_row_are_there():
    whole, lacking, unknown = (keep_bytes(content) for content in (b"whole", b"lacking", b"unknown"))
    images.path_of(lacking).unlink()
    unknown.delete()

    hold_lab_still(NOON)

    assert list(Image.objects.filter(is_kept=True)) == [whole]
    assert (images.is_intact(whole), images.path_of(unknown).exists()) == (True, False)
