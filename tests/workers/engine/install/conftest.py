import pytest

from tests.support.engine import public_key
from tests.support.hosts import running_hosts
from tests.workers.engine.install.feeds import running_feed


@pytest.fixture
def feed(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with running_feed() as feed:
        yield feed


@pytest.fixture
def hosts(tmp_path):
    with running_hosts(tmp_path, public_key()) as hosts:
        yield hosts
