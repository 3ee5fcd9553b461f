import gc
import weakref

import pytest

from backend.common import garbage


class Knot:
    def __init__(self):
        self.itself = self


@pytest.fixture(autouse=True)
def no_other_collection(monkeypatch):
    monkeypatch.setattr(garbage, "ALLOCATIONS_BETWEEN_COLLECTIONS", 1000)
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def serve_a_request(allocations):
    for _ in range(allocations):
        Knot()
    garbage.collect_if_due()


def test_garbage_is_collected_once_there_is_enough():
    knot = weakref.ref(Knot())
    serve_a_request(10)
    assert knot()
    serve_a_request(2000)
    assert not knot()


def test_what_outlived_collections_goes_in_the_end():
    kept = Knot()
    knot = weakref.ref(kept)
    for _ in range(20):
        serve_a_request(2000)
    del kept
    for _ in range(120):
        serve_a_request(2000)
    assert not knot()
