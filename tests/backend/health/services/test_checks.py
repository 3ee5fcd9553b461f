"""When checks start, what their findings lead to, and who sees what. Every figure here is made up."""

from datetime import timedelta

import pytest
from allauth.account.models import EmailAddress
from django.db.models import F
from django.urls import reverse
from django.utils import timezone

from backend.bench.devices.inspection import (
    Diagnostics,
    Negotiated,
    judge_baseline,
    judge_device,
    not_cleaned,
    not_measured,
    unreachable,
)
from backend.bench.errors import UserError
from backend.health.models import Check
from backend.health.services import checks
from backend.health.services.checks import accept, check_now, may_accept, open_problems, start_due_checks
from backend.health.services.recovery import recover_devices
from backend.inventory.models import Device, Errand, Firmware, Testbed, VirtualLabStatus, Worker
from backend.inventory.services.workers import note_alive
from backend.jobs.firmware import pins
from backend.jobs.leases import claim_next, end_work
from backend.jobs.scheduler.sweep import sweep
from backend.jobs.services import queue_job
from tests.support.images import keep_bytes
from tests.support.pages import MANAGEMENT_ADDRESS, make_job, probed_device
from tests.support.records import make_plan, make_testbed, make_user
from tests.support.recovering import book

pytestmark = pytest.mark.django_db


@pytest.fixture
def bed():
    note_alive("worker", "main", 4, has_heard=True, is_stopping=False)
    return make_testbed(
        router=probed_device("198.18.2.1", "198.18.1.1", name="router"),
        server=probed_device("198.18.2.2", name="server"),
        client=probed_device("198.18.1.2", name="client"),
        resources=["switch"],
    )


@pytest.fixture
def operator():
    user = make_user(is_operator=True)
    EmailAddress.objects.create(user=user, email="operator@example.org", verified=True, primary=True)
    return user


@pytest.fixture
def told(operator, mailoutbox, monkeypatch):
    monkeypatch.setattr("django.db.transaction.on_commit", lambda action, **options: action())
    return mailoutbox


def pass_time(**span):
    for table, field in ((Device, "created_at"), (Testbed, "created_at"), (Check, "checked_at")):
        table.objects.update(**{field: F(field) - timedelta(**span)})


def queued():
    return sorted((each.kind, each.subject.name) for each in Errand.objects.filter(state="queued"))


def due():
    start_due_checks()
    return queued()


def state(device):
    return Device.objects.get(pk=device.pk).state


def see(device, speed_mbps=1000, duplex="full", kind="inspect", **rest):
    negotiated = {device.probed.interfaces[0].name: Negotiated(speed_mbps * 10**6, duplex)}
    seen = Diagnostics(device.probed, negotiated, **rest)
    findings = judge_device(seen, checks.expectation(device, "lab"))
    checks.record_inspection(Errand(kind=kind, device=device), device, findings, seen)


def measure(testbed, rate_mbps):
    rates = {"upload": rate_mbps * 1e6, "download": 900e6}
    findings = judge_baseline(rates, checks.usual_of(testbed))
    checks.record_baseline(Errand(kind="baseline", testbed=testbed), testbed, findings, rates)
    return testbed.checks.first().outcome


EVERY_DEVICE = [("inspect", name) for name in ("client", "router", "server")]


def test_checks_fall_due_after_their_intervals_and_do_not_pile_up(bed, django_assert_num_queries):
    with django_assert_num_queries(2):
        start_due_checks()
    assert queued() == []
    pass_time(minutes=16)
    assert due() == due() == EVERY_DEVICE
    pass_time(days=1)
    assert due() == due() == [("baseline", bed.name), *EVERY_DEVICE]
    Errand.objects.update(state="failed", ended_at=timezone.now())
    assert due() == []


def test_an_interval_of_zero_turns_a_check_off(bed, settings):
    settings.INSPECT_INTERVAL_S = settings.BASELINE_INTERVAL_S = 0
    pass_time(days=9)
    assert due() == []


@pytest.mark.parametrize("status", ["new", "dirty", "quarantined", "maintenance", "retired", "booked"])
def test_a_device_that_is_out_of_use_is_left_alone(bed, status):
    if status == "booked":
        book(bed.router)
    else:
        Device.objects.filter(name="router").update(state=status)
    pass_time(days=9)
    assert due() == [("inspect", "client"), ("inspect", "server")]


def test_nothing_is_queued_for_a_site_without_a_worker(bed):
    Worker.objects.all().delete()
    pass_time(days=9)
    assert due() == []


def test_nothing_is_queued_while_the_virtual_lab_is_down(bed):
    VirtualLabStatus.objects.create(state="stopped", testbed=bed)
    pass_time(days=9)
    assert due() == []


def test_a_finished_job_stands_in_for_an_inspection_but_not_for_ever(bed):
    make_job(bed, state="finished", ended_at=timezone.now())
    pass_time(minutes=16)
    assert due() == []
    pass_time(minutes=45)
    assert due() == EVERY_DEVICE


def test_no_inspection_runs_beside_a_neighbours_job(bed):
    pass_time(minutes=16)
    queue_job(make_testbed(resources=["switch"]), make_plan(), None)
    assert claim_next()
    assert due() == []
    check_now(bed.router, make_user(is_operator=True))
    assert claim_next() is None


def test_a_slow_cable_quarantines_one_end_and_is_told_once(bed, told):
    for speed_mbps in (1000, 100, 100):
        see(bed.router, speed_mbps)
        see(bed.server, speed_mbps)
    assert (state(bed.router), state(bed.server)) == ("quarantined", "ready")
    assert [mail.subject.endswith("router is quarantined") for mail in told] == [True]


@pytest.mark.parametrize(("peer", "verdict"), [("answers", "quarantined"), ("is off", "dirty")])
def test_a_slow_link_is_blamed_on_the_cable_only_once_its_other_end_has_answered(bed, peer, verdict):
    see(bed.router)
    Device.objects.update(probed_at=timezone.now() - timedelta(hours=1))
    for kind in ("inspect", "clean"):
        see(bed.router, 10, kind=kind)
        assert (state(bed.router), queued()) == ("dirty", [("clean", "router"), ("inspect", "server")])
    if peer == "answers":
        see(bed.server, 10)
    else:
        checks.record_inspection(
            Errand(kind="inspect", device=bed.server), bed.server, [unreachable("")], None
        )
    see(bed.router, 10, kind="clean")
    assert state(bed.router) == verdict
    assert bed.router.checks.first().outcome == ("failed" if peer == "answers" else "warning")


def test_a_port_that_is_wired_to_another_device_starts_afresh(bed):
    see(bed.router)
    Testbed.objects.update(server=probed_device("198.18.2.2"))
    see(bed.router, 100)
    assert list(open_problems()) == []
    see(bed.router, 10)
    assert state(bed.router) == "quarantined"


def test_a_device_that_swings_between_ready_and_dirty_is_told_of_once(bed, told):
    counts = []
    for _ in range(4):
        see(bed.router, busy_percent=90)
        Device.objects.update(state="ready")
        counts.append(len(told))
    assert (counts, "90% busy" in told[0].body) == ([0, 0, 1, 1], True)


def test_what_is_found_during_a_booking_is_only_shown(bed):
    see(bed.router)
    book(bed.router)
    see(bed.router, 100, iperf_clients=["1 iperf3 -c x"])
    assert (state(bed.router), bed.router.checks.first().outcome) == ("ready", "failed")


def test_a_testbed_is_no_healthier_than_its_devices(bed, operator, client):
    measure(bed, 900)
    see(bed.server, leftovers=["folder"])
    client.force_login(operator)
    page = client.get(reverse("testbed", args=[bed.pk])).text
    assert "Failed" in page.partition("<h2>Health")[2].partition("</h2>")[0]


def test_accepting_a_slower_cable_holds_for_both_ends(bed, operator):
    see(bed.server)
    see(bed.router)
    see(bed.router, 100)
    accept(bed.router, operator)
    Device.objects.update(state="ready")
    see(bed.router, 100)
    see(bed.server, 100)
    assert list(open_problems()) == []
    with pytest.raises(UserError, match="nothing to accept"):
        accept(bed.router, operator)


def test_a_speed_that_the_testbed_states_holds_from_the_first_check(bed, operator):
    Testbed.objects.update(link_speed_bps=10**9)
    see(bed.router, 100)
    assert state(bed.router) == "quarantined"
    assert not may_accept(bed.router)


def test_what_a_dirty_peer_excused_is_checked_again_when_it_is_back(bed):
    see(bed.router)
    Device.objects.filter(name="server").update(state="dirty")
    see(bed.router, 100)
    assert (state(bed.router), queued()) == ("ready", [])
    see(bed.server, kind="clean")
    assert queued() == [("inspect", "router")]


def test_a_warning_is_told_when_it_is_seen_again_and_then_no_more(bed, told):
    counts = []
    for clients in (["1 iperf3 -c x"], [], *[["1 iperf3 -c x"]] * 3):
        see(bed.server, iperf_clients=clients)
        counts.append(len(told))
    assert (counts, state(bed.server)) == ([0, 0, 0, 1, 1], "ready")


def test_a_collapsed_baseline_stops_the_testbed_until_it_is_mended_or_accepted(bed, operator, told):
    assert [measure(bed, each) for each in (900, 700, 700, 300)] == ["ok", "warning", "warning", "failed"]
    assert (state(bed.router), state(bed.server), len(told)) == ("quarantined", "ready", 2)

    Device.objects.filter(name="router").update(state="dirty")
    see(bed.router, kind="clean")
    assert ("baseline", bed.name) in queued()
    checks.record_baseline(Errand(kind="baseline", testbed=bed), bed, [not_measured("No route.")], {})
    assert [each.key for each in open_problems()] == ["upload", "run"]

    accept(bed, operator)
    assert (measure(bed, 300), list(open_problems())) == ("ok", [])


def test_baselines_are_compared_only_on_the_same_firmware_and_wiring(bed):
    measure(bed, 900)
    Device.objects.filter(name="router").update(firmware=Firmware.objects.create(distribution="Other"))
    assert measure(bed, 300) == "ok"
    bed.server_address = "198.18.2.3"
    assert measure(bed, 100) == "ok"
    assert measure(bed, 30) == "failed"


def test_history_and_old_errands_are_bounded(bed, monkeypatch):
    monkeypatch.setattr(checks, "CHECKS_KEPT", 2)
    for kind in ("inspect", "flash"):
        bed.router.errands.create(kind=kind, state="finished", ended_at=timezone.now() - timedelta(days=8))
    for kind in ("inspect", "inspect", "clean"):
        see(bed.router, kind=kind)
    assert [each.kind for each in bed.router.checks.all()] == ["clean", "inspect"]
    assert [each.kind for each in bed.router.errands.all()] == ["flash"]


def test_members_see_findings_and_only_operators_their_addresses(bed, operator, client):
    see(bed.router)
    findings = [unreachable(f"<b>{MANAGEMENT_ADDRESS}</b> refused")]
    checks.record_inspection(Errand(kind="inspect", device=bed.router), bed.router, findings, None)
    assert (state(bed.router), queued()) == ("dirty", [("clean", "router")])
    device, listing = reverse("device", args=[bed.router.pk]), f"/api/v1/devices/{bed.router.pk}/checks"
    client.force_login(make_user())
    for url in (device, listing, reverse("testbed", args=[bed.pk]), "/api/v1/problems"):
        text = client.get(url).text
        assert "It cannot be reached" in text
        assert "198.18." not in text
    client.force_login(operator)
    assert f"&lt;b&gt;{MANAGEMENT_ADDRESS}" in client.get(device).text
    assert client.get(listing).json()["items"][0]["findings"][0]["detail"] == findings[0].detail


def test_an_operator_checks_now_and_accepts_by_page_or_api(bed, operator, client):
    client.force_login(operator)
    page = client.post(reverse("device_inspect", args=[bed.router.pk]), follow=True).text
    assert page.count("Check its health:") == 1
    assert client.post(f"/api/v1/testbeds/{bed.pk}/baselines").json() == {"state": "queued"}
    assert queued() == [("baseline", bed.name), ("inspect", "router")]
    measure(bed, 900)
    assert "nothing to accept" in client.post(f"/api/v1/testbeds/{bed.pk}/accept-baseline").json()["detail"]
    measure(bed, 700)
    assert "Accept as normal" in client.get(reverse("testbed", args=[bed.pk])).text
    page = client.post(reverse("testbed_accept_baseline", args=[bed.pk]), follow=True).text
    assert "Accept as normal" not in page


def test_problems_take_one_query_and_leave_with_a_retired_device(bed, django_assert_num_queries):
    measure(bed, 900)
    measure(bed, 700)
    see(bed.server, leftovers=["folder"])
    with django_assert_num_queries(1):
        assert [each.subject for each in open_problems()] == [bed, bed.server]
    Device.objects.filter(name="server").update(state="retired")
    assert list(open_problems()) == []


def owe_return(router):
    Device.objects.filter(pk=router.pk).update(
        is_flashable=True, pinned_image=keep_bytes(b"pinned"), owes_return=True
    )


def fail_next_clean(device, **seen):
    clean = claim_next().work
    assert clean.kind == "clean"
    see(device, kind="clean", **seen)
    end_work(clean, "failed", "It is unfit.")


@pytest.mark.parametrize("fault", [{"busy_percent": 99}, {"speed_mbps": 100}])
def test_a_router_whose_image_fails_its_checks_returns_to_its_pinned_one(bed, fault, settings):
    settings.RECOVERY_WAIT_S = 0
    see(bed.router)
    owe_return(bed.router)
    see(bed.router, **fault)
    fail_next_clean(bed.router, **fault)

    sweep()
    recover_devices()
    flash = claim_next().work

    assert (flash.kind, flash.request, bed.router.recoveries.count()) == ("flash", pins.RETURN, 0)
    end_work(flash, "finished", "")
    assert state(bed.router) == "dirty"
    fail_next_clean(bed.router, speed_mbps=100)
    assert state(bed.router) == "quarantined", "so the image was not the cause"


@pytest.mark.parametrize("finding", [None, unreachable("No route."), not_cleaned("It hangs.")])
def test_a_router_that_is_silent_or_not_clean_is_not_flashed(bed, finding):
    see(bed.router, busy_percent=99 * bool(finding))
    Device.objects.filter(pk=bed.router_id).update(state="dirty")
    checks.update_problems(bed.router, [finding] if finding else [], is_complete=False)
    owe_return(bed.router)
    sweep()
    assert not Errand.objects.filter(kind="flash").exists()

    Errand.objects.all().delete()
    pins.start_return(Device.objects.get(pk=bed.router_id))
    assert claim_next() is None


@pytest.mark.parametrize("is_own", [False, True])
def test_an_operators_baseline_waits_for_the_end_of_a_booking(bed, operator, is_own):
    booking = book(bed.server)
    if is_own:
        booking.owner = operator
        booking.save()
    errand = check_now(bed, operator)

    assert claim_next() is None
    assert "which is booked" in Errand.objects.get(pk=errand.pk).message
    booking.delete()
    assert claim_next().work == errand
