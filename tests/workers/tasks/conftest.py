"""The real Celery processes, on the test run's database, with real SSH hosts to work on."""

import signal
import subprocess

import pytest

from backend.config import paths
from backend.inventory.keys import lab_public_key
from tests.support.hosts import running_hosts
from tests.support.records import child_environment, make_device, make_testbed
from tests.support.services import PATIENCE_S
from workers.launcher import roles

LEASE_S = 8


class Celery:
    def __init__(self):
        self._environment = child_environment(TUNNELBENCH_LEASE_S=str(LEASE_S))
        self.processes = {}

    def start(self, *names):
        for role in names:
            command = ["setpriv", "--pdeathsig", "KILL", "--", *roles.command(role, bind="")]
            self.processes[role] = subprocess.Popen(command, env=self._environment, cwd=paths.home())

    def stop(self, role, number=signal.SIGTERM):
        """Signals the main process alone, and returns its exit status."""
        process = self.processes.pop(role)
        process.send_signal(number)
        return process.wait(PATIENCE_S)


@pytest.fixture
def hosts(transactional_db, tmp_path):
    with running_hosts(tmp_path, lab_public_key(), link_speed_bps=20_000_000) as hosts:
        yield hosts


@pytest.fixture
def testbed(hosts):
    """Every test that uses it also checks that the hosts end as they began."""
    fields = {"name", "address", "port", "user", "host_key"}
    places = hosts.testbed.places
    devices = {place: make_device(**access.model_dump(include=fields)) for place, access in places.items()}
    before = hosts.state()
    yield make_testbed(**devices)
    for name, lines in hosts.state().items():
        assert lines == before[name], name


@pytest.fixture
def celery(testbed):
    celery = Celery()
    yield celery
    for role in list(celery.processes):
        celery.stop(role)
