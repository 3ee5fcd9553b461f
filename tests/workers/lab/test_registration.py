from concurrent.futures import ThreadPoolExecutor

import asyncssh
import pytest
from django.db import connection

from backend.inventory.models import Device, Errand
from backend.jobs.claims import claim_next
from backend.jobs.models import Job
from tests.support.records import make_user
from workers.lab.registration import register
from workers.lab.status import State, StatusBoard
from workers.lab.wiring import SshServer, make_testbed

HOST_KEY = asyncssh.generate_private_key("ssh-ed25519").export_public_key().decode()


def wiring(router_port=2201, server_port=2202):
    servers = SshServer(router_port, HOST_KEY), SshServer(server_port, HOST_KEY)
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
