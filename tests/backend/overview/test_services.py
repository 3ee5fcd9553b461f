from datetime import timedelta

import pytest
from django.utils import timezone

from backend.inventory.models import Device, Errand, VirtualLabStatus, Worker
from backend.inventory.services import workers
from backend.jobs.leases import claim_next
from backend.jobs.models import Quota
from backend.jobs.services import queue_job
from backend.overview.services import QUEUED_SHOWN, snapshot
from tests.support.pages import make_lab
from tests.support.queueing import add_job, add_past_turn, book
from tests.support.records import make_device, make_plan, make_testbed, make_user
from tests.support.recovering import add_flash
from tests.support.regressions import make_subscription


@pytest.fixture(autouse=True)
def member(db, client, settings):
    settings.LEASE_S = 600
    user = make_user()
    client.force_login(user)
    workers.note_alive("first", "main", 4, has_heard=True, is_stopping=False)
    workers.note_sweep()
    return user


def server(**fields):
    return lambda testbed: Device.objects.filter(pk=testbed.server_id).update(**fields)


def virtual_lab(state):
    return lambda testbed: VirtualLabStatus.objects.create(pk=1, state=state, testbed=testbed)


# Words of the reason, how many need care, and the cause.
CAUSES = [
    ("confirm", 1, server(state="new", host_key="")),
    ("to be cleaned", 1, server(state="dirty")),
    ("is quarantined", 1, server(state="quarantined")),
    ("in maintenance", 1, server(state="maintenance")),
    ("must be at one site", 2, server(site="north")),
    ("has been stopped", 1, lambda testbed: Worker.objects.update(stopped_at=timezone.now())),
    ("The site main has none", 1, lambda testbed: Worker.objects.all().delete()),
    ("has failed", 1, virtual_lab("failed")),
    ("is not running", 0, virtual_lab("stopped")),
    ("is booting", 0, virtual_lab("booting")),
    ("is booked until", 0, lambda testbed: book(testbed.server, make_user(), -5, 60)),
    ("back from a flash", 0, lambda testbed: add_flash(testbed.router, "writing")),
]


@pytest.mark.parametrize(("words", "care_count", "cause"), CAUSES, ids=[each[0] for each in CAUSES])
def test_a_testbed_that_can_run_no_job_says_why_though_none_waits(client, words, care_count, cause):
    testbed = make_testbed()
    lab = snapshot()
    assert (lab.held_up, lab.care_count, lab.testbeds[0].hindrance) == ([], 0, None)
    cause(testbed)
    lab = snapshot()
    [held] = lab.held_up
    assert words in held.reason
    assert ([each.name for each in held.subjects], lab.testbeds[0].hindrance) == ([testbed.name], held.reason)
    assert lab.care_count == care_count
    assert words in client.get("/lab/").text


def test_the_devices_of_a_failed_virtual_lab_are_not_ready():
    virtual_lab("failed")(make_testbed())
    assert {each.state for each in snapshot().testbeds[0].devices} == {"unavailable"}


def test_a_virtual_lab_that_failed_before_it_had_a_testbed_needs_care(client):
    VirtualLabStatus.objects.create(pk=1, state="failed", message="QEMU is missing.")
    page = client.get("/lab/").text
    assert ("<strong>1</strong> needs care" in page, "The virtual lab has failed." in page) == (True, True)
    assert "QEMU is missing." in snapshot(for_operator=True).virtual_lab_problem


def test_an_unconfirmed_device_needs_care_outside_a_testbed_too():
    make_device(state="new", host_key="")
    [trouble] = snapshot().broken
    assert "must confirm its host key" in trouble.reasons[0]


def test_a_device_needs_care_from_a_failed_probe_until_it_answers():
    device = make_device()
    Errand.objects.create(kind="probe", device=device, state="failed", ended_at=timezone.now())
    assert [(each.state, each.reasons) for each in snapshot().broken] == [
        ("failed", ["Its last probe failed."])
    ]
    Errand.objects.create(kind="inspect", device=device, state="finished", ended_at=timezone.now())
    assert snapshot().broken == []


def test_a_job_beyond_the_head_of_the_queue_is_named_with_the_schedulers_reason(member):
    testbed, spent = make_testbed(), make_user()
    Quota.objects.create(user=spent, weekly_hours=1)
    add_past_turn(testbed, spent, hours=2)
    held = add_job(testbed, spent)
    for _ in range(QUEUED_SHOWN + 1):
        add_job(testbed, member)
    claim_next()
    held.refresh_from_db()
    lab = snapshot()
    assert held.pk not in [each.job.id for each in lab.queued]
    assert [(each.reason, each.subjects[0].id) for each in lab.held_up] == [(held.message, held.pk)]
    assert "quota" in held.message


def test_a_subscription_says_when_its_window_opens_and_what_holds_its_night():
    now = timezone.now()
    start, end = ((now + timedelta(hours=each)).time().replace(second=0, microsecond=0) for each in (3, 4))
    subscription = make_subscription(window_start=start, window_end=end)
    assert [each.reason for each in snapshot().held_up] == [
        f"Waiting for its window, which opens at {start:%H:%M} UTC."
    ]
    night = subscription.nights.create(opened_at=now, closes_at=now + timedelta(hours=1))
    assert snapshot().held_up == []
    night.message = "The router refused it."
    night.save()
    assert [each.reason for each in snapshot().held_up] == [night.message]


def test_a_waiting_job_names_the_packages_that_it_lacks(client, member):
    lab = make_lab()
    job = queue_job(lab.testbed, make_plan(tunnels=["openvpn"]), member)
    [waiting] = [each for each in snapshot().queued if each.job.id == job.pk]
    assert f"{lab.router} lacks " in waiting.missing_packages[0]
    assert "openvpn" in waiting.missing_packages[0]
    assert "Cases that need these packages" in client.get("/lab/").text


def test_the_badge_on_an_open_page_follows_a_flash(client):
    device = make_device()
    address = f"/devices/{device.pk}/badge/?seen=ready"
    assert address in client.get(f"/devices/{device.pk}/").text
    assert client.get(address).status_code == 204
    add_flash(device, "writing")
    badge = client.get(address).text
    assert ("Flashing" in badge, "Ready" in badge, "seen=flashing" in badge) == (True, False, True)
