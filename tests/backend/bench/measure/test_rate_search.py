import pytest
from hypothesis import given
from hypothesis import strategies as st

from backend.bench.measure.rate_search import MAX_PROBES, Probe, best_probe, next_rate_bps

SENDER_BPS = 900e6


def search(capacity_bps, flooded_share):
    """A router that is flooded may forward far less than it can."""

    def probe(asked_bps):
        sent_bps = asked_bps or SENDER_BPS
        received_bps = min(sent_bps, capacity_bps * (1 if asked_bps else flooded_share))
        return Probe(sent_bps, received_bps, 100 * (1 - received_bps / sent_bps), asked_bps)

    probes = [probe(None)]
    while rate_bps := next_rate_bps(probes):
        probes.append(probe(rate_bps))
    return probes


@given(st.floats(1e6, 800e6), st.floats(0.5, 1.2))
def test_the_search_ends_close_below_the_capacity(capacity_bps, flooded_share):
    probes = search(capacity_bps, min(flooded_share, 0.99 * SENDER_BPS / capacity_bps))

    assert len(probes) <= MAX_PROBES
    assert 0.95 * capacity_bps <= best_probe(probes).received_bps <= capacity_bps


def test_a_path_that_takes_all_the_sender_has_needs_one_probe():
    assert [each.received_bps for each in search(2e9, 1)] == [SENDER_BPS]


def test_a_path_that_always_loses_gives_no_rate():
    probes = [Probe(1e8, 9e7, 10)]
    while rate_bps := next_rate_bps(probes):
        probes.append(Probe(rate_bps, 0.9 * rate_bps, 10, rate_bps))

    assert best_probe(probes) is None


@pytest.mark.parametrize(("received_bps", "passed"), [(99.9e6, True), (90e6, False)])
def test_a_queue_that_is_still_growing_does_not_pass(received_bps, passed):
    assert Probe(100e6, received_bps, loss_percent=0).passed == passed
