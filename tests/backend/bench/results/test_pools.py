"""Every figure here is made up."""

import itertools
from datetime import timedelta
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backend.bench.results.pools import MOST_TURNS, Provenance, Support, pools_of
from backend.bench.results.standings import Vote
from tests.support.records import NOON

_numbers = itertools.count()
RAW, LAB = Support.RAW_OUTPUT, Support.LAB


def result(value, voter="a", *, patch=0, support=Support.TYPED, unreviewed=False, changes=0, **conditions):
    number = next(_numbers)
    provenance = Provenance(
        case=changes,
        build_id=patch,
        conditions=tuple(sorted((name, each) for name, each in conditions.items() if each)),
        support=support,
        plainness=99 - changes,
        newness=(patch,),
        preference=(number,),
        unreviewed_at=NOON + timedelta(seconds=number) if unreviewed else None,
    )
    return SimpleNamespace(provenance=provenance, votes={"rate": Vote(voter, value)})


def figures(*results):
    return [(each.standing.median, each.trust) for each in pools_of(results, "rate")]


def test_votes_that_disagree_give_a_measured_figure_and_their_range():
    [pool] = pools_of([result(905), result(520, "b")], "rate")
    assert (pool.standing.median, pool.standing.bounds, pool.trust) == (520, (520, 905), "disputed")


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        ([result(400), result(600, patch=2)], [(600, "unconfirmed"), (400, "unconfirmed")]),
        ([result(400), result(420, "b", patch=2)], [(400, "reproduced")]),
        ([result(94, link="100"), result(95, "b", link="1000")], [(95, "unconfirmed"), (94, "unconfirmed")]),
        ([result(800), result(810, "b", link="1000")], [(800, "reproduced")]),
        ([result(800), result(94, "b", link="100")], [(94, "unconfirmed"), (800, "unconfirmed")]),
        ([result(800), result(810, "b", changes=1)], [(800, "unconfirmed"), (810, "unconfirmed")]),
        ([result(800), result(803, "b"), result(806, "c"), result(55, "d")], [(800, "reproduced")]),
        ([result(100)] * 3, [(100, "unconfirmed")]),
    ],
    ids=[
        "releases that disagree",
        "releases that agree",
        "two links",
        "an unsaid link that agrees",
        "an unsaid link that disagrees",
        "two set-ups",
        "one odd vote",
        "one voter",
    ],
)
def test_only_repeats_of_one_set_up_are_pooled(results, expected):
    assert figures(*results) == expected


def test_a_voters_older_builds_do_not_hide_a_slowdown():
    nightly = [result(800, patch=each, support=LAB) for each in range(9)]
    assert figures(*nightly, result(700, patch=9, support=LAB)) == [(700, "verified")]


def test_the_lab_leads_then_agreement_then_raw_output_however_new_the_rest():
    ladder = [
        [result(100, "lab", support=LAB)],
        [result(200, "a", patch=1), result(200, "b", patch=1)],
        [result(400, "c", patch=2, support=RAW)],
        [result(800, "d", patch=3)],
    ]
    assert [value for value, _ in figures(*itertools.chain(*ladder))] == [100, 200, 400, 800]


@pytest.mark.parametrize("worse", [{"unreviewed": True, "support": RAW}, {"support": Support.TYPED}])
def test_of_two_votes_that_disagree_the_better_known_is_the_figure(worse):
    assert figures(result(170, support=RAW), result(55, "b", **worse)) == [(170, "disputed")]


def test_an_unreviewed_vote_that_agrees_is_counted_and_one_that_does_not_stands_beside():
    firm = [result(800), result(803, "b"), result(806, "c")]
    headline, other = pools_of(
        [*firm, result(700, "d", unreviewed=True), result(55, "e", unreviewed=True)], "rate"
    )
    assert (headline.standing.median, headline.standing.bounds) == (803, (800, 806))
    assert (headline.standing.voters, headline.standing.lowest, other.standing.median) == (4, 700, 55)


def test_a_second_person_confirms_a_newer_figure():
    firm, newer = [result(800), result(803, "b")], result(420, "c", patch=1, unreviewed=True)
    assert figures(*firm, newer)[0] == (800, "reproduced")
    assert figures(*firm, newer, result(430, "d", patch=1, unreviewed=True))[0] == (420, "reproduced")


def test_agreeing_with_someone_from_a_future_build_does_not_make_their_figure_newer():
    firm, slow = [result(800, link="1000"), result(803, "b", link="1000")], result(94, "c", link="100")
    assert figures(*firm, slow, result(94, "d", patch=99, unreviewed=True))[0] == (800, "reproduced")


def test_whoever_confirmed_a_figure_cannot_move_it_afterwards():
    firm = [result(420), result(430, "b", unreviewed=True)]
    assert figures(*firm, *(result(55, "b", unreviewed=True) for _ in range(3)))[0] == (420, "reproduced")


def test_no_length_of_one_accounts_run_of_sendings_lets_it_move_a_figure():
    values = [*(10**power for power in range(4, 4 + MOST_TURNS)), 430, 400, 400, 55, 55, 55]
    sent = [result(420), *(result(value, "b", unreviewed=True, patch=value > 999) for value in values)]
    firm = [
        [value for value, trust in figures(*sent[:count]) if trust == "reproduced"]
        for count in range(1, len(sent) + 1)
    ]
    assert all(set(earlier) <= set(later) for earlier, later in itertools.pairwise(firm))


def test_a_flood_of_odd_results_does_not_keep_others_from_agreeing():
    flood = [result(3000, "x", patch=9, support=RAW, unreviewed=True, link=f"{n}") for n in range(50)]
    honest = [result(800, unreviewed=True), result(803, "b", patch=1, unreviewed=True)]
    assert figures(*flood, *honest)[0] == (800, "reproduced")


def drawn(voters, **fixed):
    fields = {
        "value": st.sampled_from([55, 420, 700, 790, 800, 803, 900, 3000]),
        "voter": st.sampled_from(voters),
        "patch": st.integers(0, 2),
        "support": st.sampled_from([Support.TYPED, RAW]),
        "unreviewed": st.booleans(),
        "link": st.sampled_from([None, None, "100", "1000"]),
    }
    return st.fixed_dictionaries(fields | {name: st.just(each) for name, each in fixed.items()})


@settings(max_examples=300)
@given(
    st.lists(drawn("abcde") | drawn(["lab"], support=LAB, unreviewed=False), max_size=8),
    st.lists(drawn("a", unreviewed=True), min_size=1, max_size=6),
)
def test_whatever_one_unreviewed_account_adds_every_firm_figure_stays(honest, added):
    def firm(results):
        pools = [each for each in pools_of(results, "rate") if each.is_firm]
        return [(each.standing.median, each.standing.bounds, each.merit) for each in pools]

    before = [result(**each) for each in honest]
    after = firm([*before, *(result(**each) for each in added)])
    assert [each for each in firm(before) if each not in after] == []


@settings(max_examples=25)
@given(st.lists(drawn("abcdefgh"), max_size=20), drawn("x"))
def test_a_thousand_copies_of_a_result_count_as_one_does(others, eager):
    others, one = [result(**each) for each in others], result(**eager)
    assert figures(*others, *[one] * 1000) == figures(*others, one)
