import pytest

from tests.support.engine import public_key
from tests.support.hosts import running_hosts

LINK_SPEED_BPS = 50_000_000


@pytest.fixture
def hosts(tmp_path):
    with running_hosts(tmp_path, public_key(), LINK_SPEED_BPS) as hosts:
        yield hosts
