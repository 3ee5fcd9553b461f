import logging

import pytest

from tests.support.judging import Bench


@pytest.fixture
def bench(db, caplog):
    yield Bench()
    # advance() logs a fault and goes on, which would let a test that expects no alarm pass.
    faults = [record for record in caplog.get_records("call") if record.levelno >= logging.ERROR]
    assert not faults, caplog.text
