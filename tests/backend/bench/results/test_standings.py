import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backend.bench.results.standings import Vote, standing


def test_each_voter_counts_once():
    found = standing([*[Vote("eager", 900)] * 50, Vote("a", 100), Vote("b", 110)])
    assert (found.median, found.lowest, found.highest, found.results, found.voters) == (110, 100, 900, 52, 3)


def test_one_result_keeps_its_own_interval_or_has_none():
    assert standing([Vote("a", 100, 95, 105)]).bounds == (95, 105)
    assert standing([Vote("a", 100)]).low is None


def test_repeating_a_figure_gives_it_no_interval():
    assert standing([Vote("a", 100)] * 3).low is None


def test_a_lone_voters_disagreeing_results_do_not_look_precise():
    found = standing(Vote("a", value, value - 1, value + 1) for value in (900, 2000, 3100))
    assert (found.median, found.bounds, found.lowest, found.voters) == (2000, (900, 3100), 900, 1)


def test_a_median_that_rests_on_a_lower_bound_is_one():
    assert standing([Vote("a", 94, is_lower_bound=True), Vote("b", 300)]).is_lower_bound
    assert not standing([Vote("a", 50), Vote("b", 60), Vote("c", 94, is_lower_bound=True)]).is_lower_bound


@pytest.mark.parametrize("count", [6, 8, 9, 11, 12, 17, 50, 101])
def test_the_interval_is_the_narrowest_by_ranks_that_covers_95_percent(count):
    def coverage(outside):
        return 1 - 2 * sum(math.comb(count, each) for each in range(outside + 1)) / 2**count

    found = standing(Vote(each, each) for each in range(count))
    assert found.high == count - 1 - found.low
    assert coverage(int(found.low)) >= 0.95 > coverage(int(found.low) + 1)


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 1000)), min_size=1), st.randoms())
def test_the_order_of_results_does_not_matter(pairs, random):
    votes = [Vote(*pair) for pair in pairs]
    found = standing(votes)
    assert standing(random.sample(votes, len(votes))) == found
    assert found.bounds[0] <= found.median <= found.bounds[1]
