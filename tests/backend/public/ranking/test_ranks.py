import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backend.bench.categories import category_of
from backend.bench.standings import Vote
from backend.public.ranking.ranks import Board, Entry, figure_of, rank
from tests.support.ranking import measured
from tests.support.records import NOON

BOARD = Board(category_of(measured("A", 1)), virtual=False, tuned=False)
BOARDS = [
    BOARD,
    BOARD._replace(virtual=True),
    BOARD._replace(tuned=True),
    *(BOARD._replace(category=BOARD.category._replace(**{name: "other"})) for name in BOARD.category._fields),
]


def entry(
    model, value, within=0, *, voter="a", board=BOARD, series="OpenWrt 23.05", at_least=False, **fields
):
    vote = Vote(voter, value, *((value - within, value + within) if within else (None, None)), at_least)
    about = {"origin": "community", "credit": "", "licence": "", "firmware": series, "measured_at": NOON}
    votes = {"throughput": vote, "latency": vote}
    return Entry(uuid.uuid4(), board, model, series, votes=votes, **about | fields)


def places(entries, metric="throughput"):
    return [(row.figure.newest.model_id, row.rank, row.last_rank) for row in rank(entries, BOARD, metric)]


def figures(entries, board=BOARD):
    rows = rank(entries, board, "throughput")
    return [(row.figure.newest.model_id, row[:2], row.figure.standing._replace(results=0)) for row in rows]


values, margins = st.integers(20, 1000), st.integers(0, 19)
entries = st.builds(
    entry,
    st.integers(1, 3),
    values,
    margins,
    voter=st.sampled_from("abcdefghijkl"),
    board=st.just(BOARD) | st.sampled_from(BOARDS),
    at_least=st.booleans(),
)


def test_overlapping_intervals_are_ties_without_tying_what_is_apart():
    ranked = places([entry(1, 100, 6), entry(2, 90, 6), entry(3, 80, 6), entry(4, 10)])
    assert ranked == [(1, 1, 2), (2, 1, 3), (3, 2, 3), (4, 4, 4)]


def test_two_routers_that_fill_the_same_link_are_tied():
    assert places([entry(1, 94.2, at_least=True), entry(2, 93, at_least=True)]) == [(1, 1, 2), (2, 1, 2)]


def test_the_lowest_latency_is_best():
    assert places([entry(1, 30, 1), entry(2, 5, 1)], "latency") == [(2, 1, 1), (1, 2, 2)]


def test_a_model_stands_on_its_newest_openwrt_even_if_that_is_slower():
    series = {"OpenWrt 9.10": 500, "OpenWrt 23.05": 100, "OpenWrt snapshot": 600, "DD-WRT 24": 700}
    [row] = rank([entry(1, value, series=name) for name, value in series.items()], BOARD, "throughput")
    assert (row.figure.standing.median, row.figure.standing.results) == (100, 1)


def test_udp_at_a_set_rate_has_no_ranking_by_throughput():
    board = BOARD._replace(category=BOARD.category._replace(traffic="udp"))
    assert rank([entry(1, 50, board=board)], board, "throughput") == []


def test_a_figure_refuses_results_of_two_boards():
    with pytest.raises(ValueError, match="one model, board"):
        figure_of([entry(1, 5), entry(1, 5, board=BOARDS[1])], "throughput")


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
    assert figure_of(given_entries, "throughput").trust == trust


@given(st.lists(entries, max_size=30), st.sampled_from(BOARDS))
def test_no_ranking_mixes_categories(mixed, board):
    own = [each for each in mixed if each.board == board]
    used = {each.id for row in rank(mixed, board, "throughput") for each in row.figure.entries}
    assert used == {each.id for each in own}
    assert figures(mixed, board) == figures(own, board)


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
        [row] = rank([*others, *(made[value] for value in claimed)], BOARD, "throughput")
        return row.figure.standing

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
    assert figure_of([tun, tun], "throughput").caveats == []
    [caveat] = figure_of([tun, tap], "throughput").caveats
    assert caveat.text.endswith("differ in: device.")
