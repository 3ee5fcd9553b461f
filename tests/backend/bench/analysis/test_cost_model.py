import pytest
from hypothesis import given
from hypothesis import strategies as st

from backend.bench.analysis.cost_model import (
    IMIX,
    VOIP,
    Link,
    Sample,
    fit,
    leave_one_out_percent,
    mean_payload_bytes,
)

SIZES = (88, 288, 488, 888, 1288)
LINK = Link(100e6, 72)


def samples(packet_s):
    return [Sample(size, 8 * size / packet_s(size)) for size in SIZES]


def test_sizes_that_fill_the_link_do_not_bend_the_routers_line():
    model = fit(samples(lambda size: max(50e-6 + 10e-9 * size, (size + 110) * 8 / 97e6)), LINK)
    assert (model.per_packet_s, model.per_byte_s, model.link.speed_bps) == pytest.approx((50e-6, 10e-9, 97e6))
    assert model.predict(1400) == pytest.approx((97e6 * 1400 / 1510, 97e6 / 8 / 1510, True))
    assert not model.predict(100).is_lower_bound


def test_a_sweep_that_always_fills_the_link_gives_only_lower_bounds():
    model = fit(samples(LINK.packet_s), LINK)
    assert not model.is_router_seen
    assert all(model.predict(size).is_lower_bound for size in (1, 500, 1400))


def test_a_link_that_the_figures_exceed_is_no_cap():
    assert fit(samples(lambda _: 10e-6), LINK).predict(1000).throughput_bps == pytest.approx(800e6)


def test_the_error_is_of_a_size_that_the_fit_has_not_seen():
    errors = leave_one_out_percent(samples(lambda size: 200e-6 if size == 488 else 100e-6))
    assert errors[2] == pytest.approx(100)


@given(st.lists(st.floats(1e3, 1e8), min_size=5, max_size=5), st.integers(1, 1500))
def test_no_sweep_gives_a_negative_cost_or_rate(rates, size):
    model = fit(list(map(Sample, SIZES, rates)), LINK)
    assert min(model.per_packet_s, model.per_byte_s) >= 0
    assert model.predict(size).throughput_bps > 0


def test_a_mix_is_cut_to_what_a_packet_can_carry():
    assert mean_payload_bytes(IMIX, 52, 1428) == pytest.approx((4 * 524 + 1428) / 12)
    assert mean_payload_bytes(VOIP, 28, 1452) == 172
