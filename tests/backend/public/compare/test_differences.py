import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backend.bench.analysis.differences import difference
from backend.bench.analysis.statistics import estimate
from backend.bench.results.standings import Vote, standing


def figure(value, low=None, high=None, is_lower_bound=False):
    return standing([Vote("one", value, low, high, is_lower_bound)])


def test_an_exact_baseline_leaves_the_figures_own_interval():
    assert difference(figure(80, 70, 85), figure(100, 100, 100))[:3] == pytest.approx((-20, -30, -15))


def test_an_exact_figure_takes_the_baselines_interval_turned_over():
    assert difference(figure(100, 100, 100), figure(100, 80, 125))[:3] == pytest.approx((0, -20, 25))


@pytest.mark.parametrize(
    ("own", "baseline", "verdict"),
    [
        (figure(80, 79, 81), figure(100, 99, 101), "lower"),
        (figure(99, 95, 103), figure(100, 99, 101), "unclear"),
        (figure(80), figure(100, 99, 101), "no-interval"),
        (figure(80, 79, 81), figure(100, 0, 200), "no-interval"),
        (figure(80, 79, 81, True), figure(100, 99, 101), "limited"),
        (figure(120, 119, 121, True), figure(100, 99, 101), "higher"),
        (figure(120, 119, 121), figure(100, 99, 101, True), "limited"),
        (figure(80, 79, 81), figure(100, 99, 101, True), "lower"),
        (figure(80, 79, 81, True), figure(100, 99, 101, True), "limited"),
    ],
)
def test_a_verdict_claims_no_more_than_the_figures_show(own, baseline, verdict):
    assert difference(own, baseline).verdict == verdict


def test_the_interval_covers_the_true_change_about_as_often_as_it_claims():
    chance = random.Random(1)

    def measured(mean):
        return figure(*estimate([chance.gauss(mean, mean / 20) for _ in range(5)]))

    found = [difference(measured(80), measured(100)) for _ in range(1000)]
    assert 940 <= sum(each.low_percent <= -20 <= each.high_percent for each in found) <= 995


intervals = st.lists(st.floats(0, 1e300), min_size=3, max_size=3).map(sorted)


@settings(derandomize=True, deadline=None)
@given(intervals, intervals)
def test_any_difference_lies_in_its_own_interval(own, baseline):
    found = difference(figure(own[1], own[0], own[2]), figure(baseline[1], baseline[0], baseline[2]))
    if not baseline[1]:
        assert found is None
    elif found and found.low_percent is not None:
        assert -100 <= found.low_percent <= found.percent <= found.high_percent
