from datetime import timedelta

import pytest
from django.utils import timezone

from backend.bench.devices.testbeds import fingerprint
from backend.inventory.models import Device, Errand
from backend.jobs.models import Lease
from tests.support.pages import FEED, probed_device, public_key

pytestmark = pytest.mark.usefixtures("fresh_site")

NEW = {"name": "new", "address": "198.18.50.1", "port": "22", "user": "root"}


def add(operator, **fields):
    operator.post("/devices/add/", NEW | fields)
    return Device.objects.get(name="new")


def answer_scan(device, hop, host_key):
    scans = device.errands.filter(kind="scan", state="queued")
    assert scans.update(state="finished", answer={"hop": hop, "host_key": host_key}) == 1


def confirm(operator, device, host_key):
    response = operator.post(
        f"/devices/{device.pk}/confirm/", {"fingerprint": fingerprint(host_key)}, follow=True
    )
    device.refresh_from_db()
    return response


def edit(operator, device, **changes):
    fields = {name: getattr(device, name) for name in [*NEW, "jump_address", "jump_port", "jump_user"]}
    response = operator.post(f"/devices/{device.pk}/edit/", fields | changes)
    device.refresh_from_db()
    return response


def waiting(device):
    return list(device.errands.filter(state="queued").values_list("kind", flat=True))


def test_each_hop_is_confirmed_before_the_probe(operator):
    device = add(operator, jump_address="198.18.50.2")
    for hop, key, next_step in (("jump", public_key(2), "scan"), ("device", public_key(3), "probe")):
        answer_scan(device, hop, key)
        page = operator.get(f"/devices/{device.pk}/").text
        assert fingerprint(key) in page
        assert public_key(9) in page
        confirm(operator, device, key)
        assert waiting(device) == [next_step]
    assert (device.jump_host_key, device.host_key) == (public_key(2), public_key(3))
    page = operator.get(f"/devices/{device.pk}/").text
    assert ("Not yet probed" in page, "confirmed" in page, public_key(9) in page) == (True, False, True)


def test_the_page_tells_two_snapshots_apart(lab, member):
    lab.router.facts["firmware"]["revision"] = "r2-bbbb"
    lab.router.save()
    assert "r2-bbbb" in member.get(f"/devices/{lab.router.pk}/").text


def test_only_the_key_that_the_operator_saw_is_pinned(operator):
    device = add(operator)
    answer_scan(device, "device", public_key(2))
    operator.post(f"/devices/{device.pk}/probe/")
    answer_scan(device, "device", public_key(3))
    assert "nothing was changed" in confirm(operator, device, public_key(2)).text
    assert device.host_key == ""


def test_a_key_read_at_the_old_address_cannot_be_confirmed(operator):
    device = add(operator)
    answer_scan(device, "device", public_key(2))
    edit(operator, device, address="198.18.50.3")
    confirm(operator, device, public_key(2))
    assert (device.host_key, waiting(device)) == ("", ["scan"])


def test_a_changed_key_comes_with_a_warning_and_an_unchanged_one_needs_nothing(lab, operator):
    for key, expected in ((public_key(1), "was unchanged"), (public_key(2), "not the key that was pinned")):
        operator.post(f"/devices/{lab.router.pk}/rescan/")
        answer_scan(lab.router, "device", key)
        assert expected in operator.get(f"/devices/{lab.router.pk}/").text
    confirm(operator, lab.router, public_key(2))
    assert lab.router.host_key == public_key(2)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("address", "root@host"),
        ("port", "0"),
        ("user", "-o"),
        ("namespace", "a b"),
        ("jump_address", "a;b"),
        ("name", "a\tb"),
    ],
)
def test_a_wrong_value_is_explained_and_the_rest_is_kept(operator, field, value):
    response = operator.post("/devices/add/", NEW | {"notes": "on the shelf", field: value})
    assert list(response.context["form"].errors) == [field]
    assert "on the shelf" in response.text


def test_one_machine_cannot_be_added_twice(operator):
    add(operator)
    assert (
        "Another device has"
        in operator.post("/devices/add/", NEW | {"name": "twin", "jump_port": "2222"}).text
    )


def test_renaming_keeps_the_pin_and_moving_drops_it(lab, operator):
    edit(operator, lab.router, name="renamed")
    assert (lab.router.name, lab.router.host_key, lab.router.state) == ("renamed", public_key(1), "ready")
    edit(operator, lab.router, port=2222)
    assert (lab.router.host_key, lab.router.state, waiting(lab.router)) == ("", "new", ["scan"])


def test_a_device_in_use_is_neither_moved_nor_retired(lab, operator):
    Lease.objects.create(device=lab.router, job=lab.job, expires_at=timezone.now() + timedelta(hours=1))
    assert "is in use" in operator.post(f"/devices/{lab.router.pk}/retire/", follow=True).text
    assert "is in use" in edit(operator, lab.router, port=2222).text
    assert (lab.router.host_key, lab.router.state) == (public_key(1), "ready")


def test_a_retired_device_is_probed_when_it_comes_back(lab, operator):
    operator.post(f"/devices/{lab.server.pk}/retire/")
    assert Device.objects.get(pk=lab.server.pk).state == "retired"
    operator.post(f"/devices/{lab.server.pk}/bring-back/")
    assert waiting(lab.server) == ["probe"]


def test_only_an_unused_device_is_deleted(lab, operator):
    spare = probed_device()
    for device in (spare, lab.router):
        operator.post(f"/devices/{device.pk}/delete/")
    assert list(Device.objects.filter(pk__in=[spare.pk, lab.router.pk])) == [lab.router]


def test_a_failed_step_is_retried_and_polled_until_it_ends(lab, operator):
    assert "Try again" in operator.get(f"/devices/{lab.router.pk}/").text
    operator.post(f"/errands/{lab.errand.pk}/retry/")
    errand = lab.router.errands.get(state="queued", kind="probe")
    assert "waiting for a worker" in operator.get(f"/errands/{errand.pk}/").text
    Errand.objects.update(state="finished")
    assert operator.get(f"/errands/{errand.pk}/")["HX-Refresh"] == "true"


def test_missing_packages_come_with_their_command(lab, member):
    page = member.get(f"/devices/{lab.router.pk}/").text
    assert "opkg update &amp;&amp; opkg install kmod-wireguard wireguard-tools" in page


def test_only_what_is_chosen_and_the_devices_own_feeds_can_be_asked_for(lab, operator):
    chosen = {"wanted": ["tunnel:wireguard", "extra:ethtool"], "relay_feeds": [FEED]}
    for request in (chosen | {"wanted": ["other"]}, chosen | {"relay_feeds": [f"{FEED}/other"]}, {}, chosen):
        operator.post(f"/devices/{lab.router.pk}/install/", request)
    assert [each.request for each in Errand.objects.filter(kind="install")] == [
        {"packages": ["ethtool", "kmod-wireguard", "wireguard-tools"], "relay_feeds": [FEED]}
    ]


def test_no_tunnel_is_ticked_until_the_operator_does(lab, operator):
    page = operator.get(f"/devices/{lab.router.pk}/").text
    assert 'value="tunnel:wireguard">' in page
    assert " checked" not in page


def test_a_tunnel_without_a_package_says_so_and_is_not_offered(lab, operator):
    page = operator.get(f"/devices/{lab.router.pk}/").text
    assert "has no known package for vtun." in page
    assert 'value="tunnel:vtun"' not in page


@pytest.mark.parametrize(
    ("state", "afterwards", "errands"), [("dirty", "dirty", {"clean", "probe"}), ("ready", "new", {"probe"})]
)
def test_retiring_a_device_does_not_clean_it(operator, state, afterwards, errands):
    device = probed_device(state=state)
    for step in ("retire", "retire", "bring-back"):
        assert operator.post(f"/devices/{device.pk}/{step}/").status_code == 302
    device.refresh_from_db()
    assert (device.state, set(waiting(device))) == (afterwards, errands)


def test_a_dirty_device_can_be_cleaned_at_once(lab, operator):
    Device.objects.update(state="dirty")
    assert "Clean now" in operator.post(f"/devices/{lab.server.pk}/clean/", follow=True).text
    assert waiting(lab.server) == ["clean"]


def test_a_device_keeps_its_address_under_a_job_that_will_resume(lab, operator):
    lab.testbed.jobs.update(state="queued")
    assert f"{lab.job} is half done" in edit(operator, lab.router, address="198.18.50.2").text
    assert lab.router.address != "198.18.50.2"


@pytest.mark.parametrize(("namespace", "is_warned"), [("", True), ("client", False)])
def test_a_known_machine_under_another_address_is_pointed_out(lab, operator, namespace, is_warned):
    device = add(operator, namespace=namespace)
    answer_scan(device, "device", lab.router.host_key)
    assert (
        f"{lab.router.name}</a> has the same key" in operator.get(f"/devices/{device.pk}/").text
    ) is is_warned
