import os
import socket
from contextlib import ExitStack

import asyncssh
import pytest

from backend.bench.devices.testbeds import Login
from backend.bench.errors import UserError
from workers.virtual_lab import wiring
from workers.virtual_lab.relay import own_ip, relayed

OTHER_ADDRESS = "127.0.0.2"
HOST_KEY = asyncssh.generate_private_key("ssh-ed25519").export_public_key().decode()


@pytest.fixture
def guests():
    with socket.create_server(("127.0.0.1", 0)) as router, socket.create_server(("127.0.0.1", 0)) as server:
        for each in (router, server):
            each.settimeout(30)
        yield {"router": router, "server": server}


@pytest.fixture
def wired(guests):
    router, server = (
        Login(address="127.0.0.1", port=each.getsockname()[1], host_key=HOST_KEY) for each in guests.values()
    )
    return wiring.make_testbed(router, server, None)


def connect(access):
    return socket.create_connection((access.address, access.port), timeout=30)


@pytest.mark.parametrize(
    ("place", "role"), [("router", "router"), ("server", "server"), ("client", "server")]
)
def test_each_place_reaches_its_guest_which_sees_loopback(guests, wired, place, role):
    question, answer = os.urandom(50_000), os.urandom(50_000)
    with relayed(wired, OTHER_ADDRESS) as testbed, connect(testbed.places[place]) as worker:
        assert testbed.places[place].address == OTHER_ADDRESS
        guest, (peer, _) = guests[role].accept()
        with guest, guest.makefile("rb") as heard, worker.makefile("rb") as answered:
            worker.sendall(question)
            assert (heard.read(len(question)), peer) == (question, "127.0.0.1")
            guest.sendall(answer)
            guest.shutdown(socket.SHUT_RDWR)
            assert answered.read() == answer


def test_a_worker_that_hangs_up_ends_the_guests_connection(guests, wired):
    with relayed(wired, OTHER_ADDRESS) as testbed:
        with connect(testbed.router):
            guest, _ = guests["router"].accept()
        with guest:
            guest.settimeout(30)
            assert guest.recv(1) == b""


def test_a_guest_that_is_gone_ends_the_workers_connection(guests, wired):
    guests["router"].close()
    with relayed(wired, OTHER_ADDRESS) as testbed, connect(testbed.router) as worker:
        assert worker.recv(1) == b""


def test_the_end_closes_every_port_and_connection_quietly(guests, wired, caplog):
    with ExitStack() as stack:
        with relayed(wired, OTHER_ADDRESS) as testbed:
            worker = stack.enter_context(connect(testbed.router))
            stack.enter_context(guests["router"].accept()[0])
        assert worker.recv(1) == b""
    with pytest.raises(ConnectionRefusedError):
        connect(testbed.server)
    assert not caplog.records


def test_loopback_needs_no_relay(wired):
    with relayed(wired, "127.0.0.1") as testbed:
        assert testbed == wired


@pytest.mark.parametrize("address", ["0.0.0.0", "198.18.9.9", "127.0.0.1:22", "::1", ""])
def test_an_address_must_be_one_of_this_machines(address):
    with pytest.raises(UserError, match="one IPv4 address of this machine"):
        own_ip(address)
