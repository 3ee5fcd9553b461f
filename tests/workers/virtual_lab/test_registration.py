from concurrent.futures import ThreadPoolExecutor

import asyncssh
import pytest
from django.db import connection

from backend.bench.devices.testbeds import Login
from backend.bench.errors import UserError
from backend.inventory.models import Device, Errand, Testbed
from backend.inventory.services.virtual_lab import absent_devices
from backend.jobs.leases import claim_next
from backend.jobs.models import Job
from tests.support.pages import public_key
from tests.support.queueing import add_model
from tests.support.records import make_device, make_user
from workers.virtual_lab.registration import State, StatusBoard, register
from workers.virtual_lab.wiring import SSH_ADDRESS, make_testbed

HOST_KEY = asyncssh.generate_private_key("ssh-ed25519").export_public_key().decode().strip()


def guest(port, host_key):
    return Login(address=SSH_ADDRESS, port=port, host_key=host_key)


def wiring(router_port=2201, server_port=2202):
    servers = guest(router_port, HOST_KEY), guest(server_port, HOST_KEY)
    return make_testbed(*servers, None)


@pytest.fixture
def as_lab(transactional_db):
    """Calls a function over another database connection, as the lab's process has."""
    with ThreadPoolExecutor(1) as thread:
        yield lambda action, *arguments: thread.submit(action, *arguments).result()
        thread.submit(lambda: connection.close())


@pytest.fixture
def board(as_lab):
    board = StatusBoard()
    as_lab(board.show, State.BOOTING, "Booting", 80)
    return board


def test_only_the_first_start_queues_a_job_and_ports_may_change(board):
    operator = make_user(is_operator=True)
    register(wiring())
    moved = wiring(2202, 2201)
    assert register(moved) is None
    job = Job.objects.get()
    assert (job.owner, job.plan["name"], job.testbed.to_bench()) == (operator, "first", moved)
    assert Device.objects.count() == Errand.objects.filter(kind="probe").count() == 4


def test_work_waits_until_the_lab_is_ready(board, as_lab):
    register(wiring())
    assert claim_next() is None
    assert Job.objects.get().message == "Waiting for the virtual lab, which is booting."
    as_lab(board.show, State.READY, "Ready", 100)
    assert claim_next().work.kind == "probe"


def test_the_lab_is_believed_only_while_it_is_connected(board, as_lab):
    register(wiring())
    as_lab(board.show, State.READY, "Ready", 100)
    pid = as_lab(lambda: connection.connection.info.backend_pid)
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_terminate_backend(%s, 60000)", [pid])
    assert claim_next() is None
    as_lab(board.keep_up)
    assert claim_next().work.kind == "probe"


def test_a_renamed_guest_is_recognised_at_the_next_start(board):
    register(wiring())
    Device.objects.filter(name="virtual-router").update(name="my router")
    register(wiring())
    assert [device.name for device in Device.objects.all()] == [
        "my router",
        "virtual-client",
        "virtual-server",
        "virtual-target",
    ]


@pytest.mark.parametrize("host_key", [HOST_KEY, ""], ids=["confirmed", "unconfirmed"])
@pytest.mark.parametrize("ports", [(2201, 2202), (2202, 2201), (2203, 2204)])
@pytest.mark.parametrize("is_deleted", [True, False], ids=["deleted", "retired"])
def test_a_guest_that_was_added_again_under_another_name_is_recognised(board, is_deleted, ports, host_key):
    register(wiring())
    Testbed.objects.update(target=None)
    old = Device.objects.filter(name="virtual-target")
    old.delete() if is_deleted else old.update(state="retired")
    again = make_device(name="mine", port=2202, namespace="target", host_key=host_key, state="new")

    register(wiring(*ports))

    again.refresh_from_db()
    assert (again.port, again.state, again.host_key) == (ports[1], "ready", HOST_KEY)
    assert Device.objects.exclude(state="retired").count() == 4
    assert again.pk in absent_devices(), "it is down with the lab, though it is in no testbed"


def test_a_restart_keeps_edits_to_the_testbed_until_the_link_is_shaped_anew(board):
    register(wiring())
    edits = {
        "name": "mine",
        "target": None,
        "target_address": None,
        "client_on_wifi": True,
        "link_speed_bps": 10**7,
    }
    Testbed.objects.update(**edits)
    Testbed.objects.get().resources.clear()

    register(wiring(2203, 2204))
    assert Testbed.objects.filter(**edits, resources=None).count() == 1

    register(wiring().model_copy(update={"link_speed_bps": 5 * 10**6}))
    assert Testbed.objects.get().link_speed_bps == 5 * 10**6
    register(wiring())
    assert Testbed.objects.get().link_speed_bps is None


def test_guests_with_new_keys_keep_their_rows(board):
    register(wiring())
    Device.objects.update(host_key=public_key(1))
    Device.objects.filter(name="virtual-client").update(name="mine")
    register(wiring(2203, 2204))
    assert Device.objects.filter(host_key=HOST_KEY).count() == Device.objects.count() == 4


def test_other_machines_are_never_taken_for_guests(board):
    namesake = make_device(name="virtual-target", address="127.0.0.2", host_key=public_key(1))
    squatter = make_device(name="mine", port=2201, host_key=public_key(2))
    with pytest.raises(UserError, match="mine has the address and port of virtual-router"):
        register(wiring())
    squatter.delete()

    register(wiring())

    assert Device.objects.get(pk=namesake.pk).address == "127.0.0.2"
    assert Testbed.objects.get().target.name == "virtual-target-2"


@pytest.mark.parametrize("address", ["127.0.0.1", "127.0.0.2"])
@pytest.mark.parametrize("is_guest_deleted", [False, True])
def test_a_machine_that_was_put_in_a_guests_place_stays_as_it_is(board, address, is_guest_deleted):
    server = guest(2202, public_key(2))
    register(make_testbed(guest(2201, HOST_KEY), server, None))
    model = add_model()
    type(model).objects.update(virtual=True)
    mine = make_device(name="mine", address=address, port=2222, host_key=public_key(1), model=model)
    Testbed.objects.update(router=mine)
    if is_guest_deleted:
        Device.objects.filter(name="virtual-router").delete()

    register(make_testbed(guest(2203, HOST_KEY), server, None))

    assert Testbed.objects.get().router.to_access() == mine.to_access()
    assert Device.objects.get(name="virtual-router").port == 2203
