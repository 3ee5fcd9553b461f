"""Overhead, when a snapshot finds segments waiting behind a lost one."""

import pytest

from backend.bench.measure.wire import Frames, is_blurred_by_loss, mean_payload_bytes, overhead_of_stream
from backend.bench.readers.kernel import Segments

WAITING = pytest.mark.parametrize(("at_first", "at_last"), [(0, 0), (144, 0), (0, 144)])


def received(packets, waiting):
    return Segments(488, payload_bytes=488 * (packets - waiting), packets=packets, out_of_order=200)


@WAITING
def test_waiting_segments_do_not_shorten_the_mean(at_first, at_last):
    assert mean_payload_bytes(received(2300, at_first), received(6800, at_last)) == 488


@WAITING
def test_waiting_segments_are_no_overhead_of_a_stream(at_first, at_last):
    frames = Frames(4500 * (14 + 70 + 52 + 488), 4500, 2)
    assert overhead_of_stream(frames, received(2300, at_first), received(6800, at_last), 52, 1500) == 70


@WAITING
def test_one_clear_snapshot_is_enough(at_first, at_last):
    assert not is_blurred_by_loss(received(2300, at_first), received(6800, at_last))


def test_segments_waiting_at_both_snapshots_leave_the_size_in_doubt():
    assert is_blurred_by_loss(received(2300, 190), received(6800, 145))


def test_segments_that_really_are_short_count_as_they_are():
    first, last = Segments(1448, 1000 * 1200, 1000), Segments(1448, 3000 * 1200, 3000)
    assert (mean_payload_bytes(first, last), is_blurred_by_loss(first, last)) == (1200, False)


def test_a_first_size_that_proved_too_large_is_not_believed():
    first, last = Segments(1448, 100 * 1448, 100), Segments(1000, 100 * 1448 + 99_900 * 1000, 100_000)
    assert mean_payload_bytes(first, last) == pytest.approx(1000, abs=0.5)
