import pytest

from tests.support.web import Visitors


@pytest.fixture
def visitors(server, transactional_db):
    """Of the module's `server`."""
    with Visitors(server.port) as visitors:
        yield visitors
