import itertools
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backend.bench.categories import category_of, series_newness
from backend.bench.standings import Vote
from backend.public.ranking.facets import filtered_sets
from backend.public.ranking.figures import NEWEST_CREDITS, Board, Entry, basis_of
from backend.public.ranking.stored import newness
from tests.support.ranking import measured, rank_directly
from tests.support.records import NOON

BOARD = Board(category_of(measured("A", 1)), virtual=False, tuned=False)


def entry(
    model, value, within=0, *, voter="a", board=BOARD, series="OpenWrt 23.05", at_least=False, **fields
):
    vote = Vote(voter, value, *((value - within, value + within) if within else (None, None)), at_least)
    about = {"origin": "community", "credit": "", "licence": "", "firmware": series, "measured_at": NOON}
    votes = {"throughput": vote, "latency": vote}
    return Entry(str(uuid.uuid4()), board, model, series, votes=votes, **about | fields)


def places(entries, metric="throughput"):
    return [(model, *own) for model, own, _ in rank_directly(entries, metric)]


def figures(entries):
    rows = rank_directly(entries, "throughput")
    return [(model, own, basis.standings["throughput"]._replace(results=0)) for model, own, basis in rows]


values, margins = st.integers(20, 1000), st.integers(0, 19)
entries = st.builds(
    entry,
    st.integers(1, 3),
    values,
    margins,
    voter=st.sampled_from("abcdefghijkl"),
    at_least=st.booleans(),
)


def test_overlapping_intervals_are_ties_without_tying_what_is_apart():
    ranked = places([entry(1, 100, 6), entry(2, 90, 6), entry(3, 80, 6), entry(4, 10)])
    assert ranked == [(1, 1, 2), (2, 1, 3), (3, 2, 3), (4, 4, 4)]


def test_two_routers_that_fill_the_same_link_are_tied():
    assert places([entry(1, 94.2, at_least=True), entry(2, 93, at_least=True)]) == [(1, 1, 2), (2, 1, 2)]


def test_the_lowest_latency_is_best():
    assert places([entry(1, 30, 1), entry(2, 5, 1)], "latency") == [(2, 1, 1), (1, 2, 2)]


def test_the_stored_order_of_series_is_their_newness():
    series = ["OpenWrt 9.10", "OpenWrt 23.05", "OpenWrt 23", "OpenWrt snapshot", "DD-WRT 24", "LEDE 17.01"]
    series += ["OpenWrt", "OpenWrt 9999.9999", "OpenWrt 0", "Žilina 1.2", "openwrt 23.05"]
    assert sorted(series, key=newness) == sorted(series, key=series_newness)


def test_a_figure_refuses_results_of_two_boards():
    with pytest.raises(ValueError, match="one model, board"):
        basis_of([entry(1, 5), entry(1, 5, board=BOARD._replace(tuned=True))])


@pytest.mark.parametrize(
    ("given_entries", "trust"),
    [
        ([entry(1, 100, origin="lab", path_verified=True)], "verified"),
        ([entry(1, 100, path_verified=True)] * 3, "unconfirmed"),
        ([entry(1, 100, 15), entry(1, 105, voter="b")], "reproduced"),
        ([entry(1, 100), entry(1, 100, voter="b")], "reproduced"),
        ([entry(1, 900), entry(1, 3100, voter="b")], "disputed"),
    ],
)
def test_trust_comes_from_the_lab_or_from_agreement(given_entries, trust):
    assert basis_of(given_entries).trust["throughput"] == trust


facet_values = st.tuples(*[st.sampled_from([None, "a", "b"])] * 4)


@given(st.lists(facet_values, min_size=1, max_size=12))
def test_every_choice_of_filters_has_its_set_of_results_once(kinds):
    own = [entry(1, 5, facets=each) for each in kinds]

    def fits(has, asked):
        return all(wanted in (None, value) for value, wanted in zip(has, asked, strict=True))

    sets = [(shared, frozenset(each.id for each in found)) for shared, found in filtered_sets(own)]
    expected = set()
    for asked in itertools.product([None, "a", "b"], repeat=4):
        left = frozenset(each.id for each in own if fits(each.facets, asked))
        assert max((ids for shared, ids in sets if fits(shared, asked)), key=len, default=frozenset()) == left
        expected.add(left)
    assert len(sets) == len(expected - {frozenset()})


@settings(max_examples=25)
@given(st.lists(entries, max_size=30), values, margins)
def test_a_thousand_copies_of_a_submission_rank_as_one_does(others, value, within):
    one = entry(1, value, within, voter="eager")
    assert figures([*others, *[one] * 1000]) == figures([*others, one])


@settings(max_examples=25)
@given(st.lists(values, min_size=1, max_size=12), st.lists(st.integers(0, 10**6), min_size=1, max_size=10))
def test_any_thousand_submissions_move_a_row_no_further_than_one_can(honest, claims):
    others = [entry(1, value, voter=number) for number, value in enumerate(honest)]

    def moved_by(claimed):
        made = {value: entry(1, value, voter="eager") for value in set(claimed)}
        return basis_of([*others, *(made[value] for value in claimed)]).standings["throughput"]

    lowest, highest, flooded = (
        moved_by([min(claims)]),
        moved_by([max(claims)]),
        moved_by((claims * 1000)[:1000]),
    )
    assert flooded.voters == len(honest) + 1
    assert lowest.median <= flooded.median <= highest.median
    assert lowest.bounds[0] <= flooded.bounds[0] <= flooded.bounds[1] <= highest.bounds[1]


def test_a_row_says_where_its_results_were_not_alike():
    tun, tap = (
        entry(1, 8, options={"device": each, "port": 1}, payload_bytes=1400) for each in ("tun", "tap")
    )
    assert basis_of([tun, tun]).caveats == []
    [caveat] = basis_of([tun, tap]).caveats
    assert caveat.text.endswith("differ in: device.")


def test_a_row_names_the_newest_credits_and_counts_them_all():
    basis = basis_of(
        entry(1, 5, credit=f"P{day}", licence="CC-BY-4.0", measured_at=NOON.replace(day=day))
        for day in range(1, 26)
    )
    assert (basis.credits[0], len(basis.credits), basis.credit_count) == (
        "P25 (CC-BY-4.0)",
        NEWEST_CREDITS,
        25,
    )
