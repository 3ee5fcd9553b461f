"""From a device that lacks the lab's key to one that outlasts a flash, through the pages and a worker's code."""

import json
import subprocess

import pytest
from django.db import connection

from backend.bench.devices.testbeds import fingerprint
from backend.common.broker import redis_client
from backend.inventory.errands import start_errand
from backend.inventory.models import Device, Errand
from backend.inventory.services import passwords
from backend.inventory.services.devices import add_device, offered_key
from backend.inventory.services.keys import lab_public_key
from backend.jobs.leases import claim_next
from backend.jobs.models import Flash
from backend.jobs.services import queue_job
from tests.support import boxed
from tests.support.boxed import KEYS_FILE, PASSWORD, unbox
from tests.support.celery import register
from tests.support.engine import short_plan
from tests.support.flashing import FlashableRouter
from tests.support.images import keep_image
from tests.support.records import make_device, make_user
from workers.tasks.dispatch import attempt_for

pytestmark = pytest.mark.slow
MARK = "s3cret"


@pytest.fixture
def operator(client, transactional_db):
    user = make_user(is_operator=True)
    client.force_login(user)
    return user


def work():
    while claim := claim_next():
        attempt_for(claim).run()


def submit(client, device, step, host, **data):
    data["fingerprint"] = fingerprint(host.host_key)
    return client.post(f"/devices/{device.pk}/{step}/", data, follow=True).text


def page(client, device):
    work()
    device.refresh_from_db()
    return client.get(f"/devices/{device.pk}/").text


def waiting(device):
    return redis_client().keys(f"device-password:{device.pk}:*")


def whole_database():
    with connection.cursor() as cursor:
        tables = connection.introspection.table_names()
        return json.dumps([cursor.execute(f'SELECT t::text FROM "{each}" t').fetchall() for each in tables])


def test_the_password_is_used_once_and_is_then_nowhere(hosts, client, operator, caplog):
    caplog.set_level("DEBUG")
    unbox(hosts.router)
    device = Device(name="boxed", address=hosts.router.address)
    add_device(device, operator)
    assert 'type="password"' not in page(client, device)
    assert "nothing was sent" in submit(client, device, "key", hosts.router, password=PASSWORD)
    submit(client, device, "confirm", hosts.router)
    assert "Password of root" in page(client, device)
    submit(client, device, "key", hosts.router, password=f"not {MARK}")
    assert "refused the password" in page(client, device)

    shown = submit(client, device, "key", hosts.router, password=PASSWORD)

    [name] = waiting(device)
    assert 0 < redis_client().ttl(name) <= passwords.LIFE_S
    assert MARK not in repr(redis_client().get(name)) + whole_database() + shown
    assert "Password of root" not in page(client, device)
    assert (device.state, len(device.to_access().host_keys)) == ("ready", 2)
    assert hosts.router.run(f"cat {KEYS_FILE}") == f"{lab_public_key()}\n"
    assert waiting(device) == []
    assert MARK not in whole_database() + caplog.text + repr(dict(client.session))


def test_a_password_goes_only_to_the_key_that_it_was_typed_for(hosts, client, operator):
    unbox(hosts.router)
    typed_for = {"address": hosts.router.address, "port": 22, "host_key": hosts.client.host_key}
    device = make_device(**typed_for, key_missing_on="device")
    submit(client, device, "key", hosts.client, password=PASSWORD)
    Device.objects.update(host_key=hosts.router.host_key)

    assert "wants a password. Type it again" in page(client, device)
    redis_client().delete(*waiting(device))


def test_a_jump_host_and_an_open_router_behind_its_namespace_each_get_the_key(hosts, client, operator):
    boxed.reach_lan_from_namespace(hosts)
    unbox(hosts.server, "openssh", user="bench")
    unbox(hosts.router, password=None)
    jump = {"jump_address": hosts.server.address, "jump_user": "bench", "jump_namespace": "client"}
    client.post(
        "/devices/add/", {"name": "boxed", "address": "198.18.1.1", "port": 22, "user": "root", **jump}
    )
    device = Device.objects.get()
    work()
    submit(client, device, "confirm", hosts.server)
    assert "Password of bench" in page(client, device)
    submit(client, device, "key", hosts.server, password=PASSWORD)
    work()
    submit(client, device, "confirm", hosts.router)
    assert "lets anyone in as root, and the lab's key is not there" in page(client, device)

    submit(client, device, "key", hosts.router)

    assert "Install the key" not in page(client, device)
    assert (device.state, device.lets_anyone_in) == ("ready", True)
    assert [len(each.host_keys) for each in (device.to_access(), device.to_access().jump)] == [2, 2]
    assert hosts.router.run(f"cat {KEYS_FILE}") == f"{lab_public_key()}\n"


def test_a_device_pinned_with_one_key_outlasts_a_flash_to_a_build_without_that_type(hosts, operator):
    router = FlashableRouter(hosts)
    rsa = boxed.new_host_key(hosts.router, "rsa")
    router.reboot()
    router.at_boot("rm /etc/dropbear/host_key")
    testbed = register(hosts)
    Device.objects.update(is_flashable=True)
    testbed.router.refresh_from_db()
    behind = make_device(jump_address=hosts.router.address, jump_host_key=hosts.router.host_key)

    job = queue_job(testbed, short_plan(traffic="ping"), operator, image=keep_image("r2"))
    work()

    for row in (job, testbed.router, behind):
        row.refresh_from_db()
    assert (job.state, job.message, router.revision) == ("finished", "", "r2")
    assert (
        testbed.router.to_access().host_keys
        == behind.to_access().jump.host_keys
        == (hosts.router.host_key, rsa)
    )
    scan = ["ssh-keyscan", "-t", "ed25519", hosts.router.address]
    assert subprocess.run(scan, capture_output=True, check=False).stdout == b""
    assert offered_key(testbed.router, rescanned(testbed.router)) is None


def rescanned(device):
    errand = start_errand(Errand.Kind.SCAN, device, request={"rescan": True})
    work()
    errand.refresh_from_db()
    assert errand.state == "finished"
    return errand


def test_a_flash_of_an_open_router_without_the_key_says_to_install_it(hosts, operator):
    FlashableRouter(hosts)
    unbox(hosts.router, password=None)
    device = make_device(
        address=hosts.router.address, port=22, host_key=hosts.router.host_key, is_flashable=True
    )

    errand = start_errand(Errand.Kind.FLASH, device, request={"image": keep_image("r2").pk})
    work()

    errand.refresh_from_db()
    assert "does not have the lab's key. Install it on the device's page" in errand.message
    assert not Flash.objects.exists()
