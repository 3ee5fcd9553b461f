"""What operators do to a device's state, on its page and in the API, and what members see of it."""

import pytest
from django.test import Client
from django.urls import reverse
from django.utils import timezone

from backend.accounts import audit
from backend.health.models import Plug, RecoveryStep
from backend.health.services import plugs
from backend.inventory.models import Device, Errand
from backend.inventory.services.devices import quarantine
from backend.inventory.states import confirm
from backend.jobs.models import Lease
from tests.support.pages import MANAGEMENT_ADDRESS, make_job, probed_device, public_key
from tests.support.records import make_testbed, make_user
from tests.support.recovering import add_flash, add_plug, book

PLUG = {"kind": "tasmota", "url": "http://127.0.0.1:9", "number": 1, "method": "GET"}


def client_of(**roles):
    client = Client()
    client.force_login(make_user(**roles))
    return client


@pytest.fixture
def operator(db):
    return client_of(is_operator=True)


@pytest.fixture
def device(db):
    return probed_device()


def press(client, name, device, /, **data):
    text = client.post(reverse(f"device_{name}", args=[device.pk]), data, follow=True).text
    device.refresh_from_db()
    return text


def call(client, device, action, **body):
    return client.post(f"/api/v1/devices/{device.pk}/{action}", body, content_type="application/json")


def actions(subject):
    return list(audit.trail(subject).order_by("id").values_list("action", flat=True))


def lease(device):
    errand = Errand.objects.create(kind="probe", device=device, state="running")
    Lease.objects.create(device=device, errand=errand, expires_at=timezone.now())


@pytest.mark.parametrize(
    "status", ["ready", "busy", "flashing", "booked", "dirty", "quarantined", "maintenance", "retired"]
)
def test_pages_and_the_api_show_each_status(device, status):
    doing = {"busy": lease, "flashing": lambda each: add_flash(each, "writing"), "booked": book}
    doing.get(status, lambda each: Device.objects.update(state=status))(device)
    member, testbed = client_of(), make_testbed(router=device)
    assert member.get(f"/api/v1/devices/{device.pk}").json()["status"] == status
    of_testbeds = ["/testbeds/", f"/testbeds/{testbed.pk}/"] * (status != "ready")
    for url in ["/devices/", f"/devices/{device.pk}/", *of_testbeds]:
        assert f'<span class="badge {status}">' in member.get(url).text, url


def test_maintenance_ends_through_cleaning(operator, device):
    assert "Give a reason" in press(operator, "start_maintenance", device, reason=" ")
    press(operator, "start_maintenance", device, reason="New <cable>")
    assert "New &lt;cable&gt;" in client_of().get(f"/devices/{device.pk}/").text
    press(operator, "end_maintenance", device)
    press(operator, "end_maintenance", device)
    assert (device.state, device.state_reason, device.errands.get().kind) == ("dirty", "", "clean")
    assert actions(device) == ["started maintenance", "ended maintenance"]


def test_the_api_quarantines_and_releases_only_after_a_probe(operator, device):
    answer = call(operator, device, "quarantine", reason="Smells burnt").json()
    assert (answer["state"], answer["state_reason"]) == ("quarantined", "Smells burnt")
    assert "Probe it first" in call(operator, device, "release").json()["detail"]
    assert call(operator, device, "probe").status_code == 202
    Device.objects.update(probed_at=timezone.now())
    answer = call(operator, device, "release").json()
    assert (answer["state"], answer["state_reason"]) == ("dirty", None)


def test_maintenance_is_no_way_out_of_quarantine_without_a_probe(operator, device):
    quarantine(device, "Gone.")
    press(operator, "start_maintenance", device, reason="Looking")
    assert "Probe it first" in press(operator, "end_maintenance", device)
    assert device.state == "maintenance"
    Device.objects.update(probed_at=timezone.now())
    press(operator, "end_maintenance", device)
    assert (device.state, device.quarantined_at) == ("dirty", None)


def test_retiring_is_no_way_out_of_quarantine_without_a_probe(operator, device):
    quarantine(device, "Gone.")
    press(operator, "retire", device)
    press(operator, "bring_back", device)
    assert device.state == "new"
    confirm(device)
    assert device.state == "dirty"


def test_members_see_neither_addresses_nor_the_plug(operator, device):
    press(operator, "plug", device, **PLUG, password="hunter2")
    quarantine(device, f"It is gone.\n\nCannot reach {MANAGEMENT_ADDRESS}.")
    RecoveryStep.objects.create(device=device, action="reboot", outcome="failed", detail=MANAGEMENT_ADDRESS)
    urls = [
        f"/devices/{device.pk}/",
        "/devices/",
        "/api/v1/devices",
        f"/api/v1/devices/{device.pk}/recovery-steps",
    ]
    member = client_of()
    seen = "".join(member.get(url).text for url in urls)
    assert [each in seen for each in ("It is gone.", MANAGEMENT_ADDRESS, "127.0.0.1:9")] == [
        True,
        False,
        False,
    ]
    seen = "".join(operator.get(url).text for url in [*urls, f"/devices/{device.pk}/plug/"])
    assert [each in seen for each in ("Cannot reach", "127.0.0.1:9", "hunter2")] == [True, True, False]
    plug = Plug.objects.get()
    assert plugs.switch_of(plug).password == "hunter2"
    assert (
        "hunter2"
        not in f"{bytes(plug.encrypted_outlet)}{plugs.switch_of(plug)!r}{audit.trail(device).values()}"
    )


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"url": "127.0.0.1"}, "Start with"),
        ({"url": "file:///etc/hostname"}, "Start with"),
        ({"url": "http://127.0.0.1:99999"}, "Start with"),
        ({"url": "http://admin:x@127.0.0.1"}, "their own fields"),
        ({"url": "http://127.0.0.1/cm?cmnd=Power"}, "adds the rest"),
        ({"kind": "cycle", "url": "http://127.0.0.1/cm?cmnd=Power off"}, "Write a space"),
        ({"kind": "off-and-on"}, "Give the URL that switches it on"),
        ({"kind": "cycle", "on_url": "http://127.0.0.1/on"}, "has no such setting"),
    ],
)
def test_a_wrong_plug_is_refused_with_the_cure(operator, device, fields, message):
    assert message in press(operator, "plug", device, **PLUG | fields)
    assert not Plug.objects.exists()


@pytest.mark.parametrize("action", ["reboot", "power-cycle"])
@pytest.mark.parametrize(
    ("hold", "message"),
    [
        (lambda device: add_flash(device, "writing"), "being flashed"),
        (lambda device: add_flash(device, "never-returned", ago_s=0), "may still be writing"),
        (book, "is booked"),
    ],
)
def test_an_operator_is_refused_a_restart_too(operator, device, action, hold, message):
    add_plug(device)
    hold(device)
    assert message in call(operator, device, action).json()["detail"]
    assert not device.errands.exists()


def test_two_clicks_are_one_reboot(operator, device):
    press(operator, "reboot", device)
    assert call(operator, device, "reboot").json()["outcome"] == "pending"
    assert "being restarted already" in press(operator, "power_cycle", device)
    assert device.errands.count() == 1


@pytest.mark.parametrize("state", ["dirty", "quarantined", "maintenance"])
def test_retiring_keeps_results_and_is_no_way_round_cleaning(operator, device, state):
    make_job(make_testbed(router=device), results=[{}], state="finished")
    before = Client().get("/api/v1/results").json()
    Device.objects.filter(pk=device.pk).update(state=state, state_reason="Why")
    press(operator, "retire", device)
    assert (device.state, device.state_reason) == ("retired", "")
    assert (before["count"], Client().get("/api/v1/results").json()) == (1, before)
    quarantine(device, "Late news.")
    assert "is retired" in press(operator, "start_maintenance", device, reason="Why")
    press(operator, "bring_back", device)
    assert (device.state, actions(device)) == ("dirty", ["retired", "brought back"])


def test_a_device_whose_plug_may_be_off_is_not_retired(operator, device):
    add_plug(device)
    Plug.objects.update(off_since=timezone.now())
    assert "may be off" in press(operator, "retire", device)
    press(operator, "remove_plug", device)
    press(operator, "retire", device)
    assert device.state == "retired"


def test_a_devices_life_is_audited(operator):
    fields = {"name": "spare", "site": "main", "address": "127.0.0.1", "port": 22, "user": "root"}
    operator.post("/devices/add/", fields)
    device = Device.objects.get()
    device.errands.update(state="finished", answer={"hop": "device", "host_key": public_key(2)})
    offer = operator.get(f"/devices/{device.pk}/").context["offer"]
    press(operator, "confirm", device, fingerprint=offer.fingerprint)
    press(operator, "edit", device, **fields, notes="In the attic")
    operator.post(f"/devices/{device.pk}/delete/")
    assert actions(device) == ["added", "pinned a host key", "edited", "deleted"]


def test_a_testbeds_life_is_audited(operator, device):
    operator.post("/testbeds/add/", {"name": "one", "router": device.pk})
    testbed = device.testbeds_as_router.get()
    operator.post(f"/testbeds/{testbed.pk}/edit/", {"name": "two", "router": device.pk})
    operator.post(f"/testbeds/{testbed.pk}/delete/")
    assert actions(testbed) == ["added", "edited", "deleted"]
