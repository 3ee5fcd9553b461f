"""The real Celery processes, with real SSH hosts to work on."""

import pytest

from backend.inventory.services.keys import lab_public_key
from tests.support.celery import Celery, register
from tests.support.hosts import running_hosts

LEASE_S = 8


@pytest.fixture
def hosts(transactional_db, tmp_path):
    with running_hosts(tmp_path, lab_public_key(), link_speed_bps=20_000_000) as hosts:
        yield hosts


@pytest.fixture
def testbed(hosts):
    """Every test that uses it also checks that the hosts end as they began."""
    before = hosts.state()
    yield register(hosts)
    for name, lines in hosts.state().items():
        assert lines == before[name], name


@pytest.fixture
def celery(testbed):
    with Celery(TUNNELBENCH_LEASE_S=str(LEASE_S)) as celery:
        yield celery
