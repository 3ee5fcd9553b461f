import itertools

import pytest

from backend.bench.documents import read_document
from backend.bench.errors import UserError
from backend.bench.plans import Plan
from backend.bench.plans.designs import Design

SWITCHES = ["link_tso", "link_gso", "link_gro", "tunnel_tso", "tunnel_gso", "tunnel_gro"]


def plan(design, settings=None):
    settings = settings or ", ".join(f"{name}: [off, on]" for name in SWITCHES)
    return read_document(
        Plan,
        f"{{name: a, tunnels: gre, traffic: ping, repeats: 1, settings: {{{settings}}}, design: {design}}}",
        "It",
    )


@pytest.mark.parametrize("fraction", [1, 2, 4, 8])
def test_each_pair_of_factors_meets_at_all_four_levels_equally_often(fraction):
    cases = plan({"factors": SWITCHES, "fraction": fraction}).cases

    assert [case.number for case in cases] == list(range(1, 64 // fraction + 1))
    for one, other in itertools.combinations(SWITCHES, 2):
        pairs = [(case.factors[one], case.factors[other]) for case in cases]
        assert [pairs.count(each) for each in set(pairs)] == [len(cases) // 4] * 4


@pytest.mark.parametrize(
    ("count", "fraction", "word_lengths"),
    [(5, 2, [5]), (5, 4, [3, 3, 4]), (6, 4, [4, 4, 4]), (7, 4, [4, 5, 5]), (8, 4, [5, 5, 6])],
)
def test_a_fraction_has_the_least_aliasing_there_is(count, fraction, word_lengths):
    relation = Design(factors=list("abcdefgh"[:count]), fraction=fraction).defining_relation

    assert [len(word) for word in relation.split(" = ")[1:]] == word_lengths


@pytest.mark.parametrize(
    ("design", "settings", "message"),
    [
        ({"factors": ["link_tso", "link_gr"]}, None, "Did you mean 'link_gro'"),
        ({"factors": ["link_tso", "link_tso"]}, None, "named twice"),
        ({"factors": SWITCHES[:3], "fraction": 4}, None, "too few runs"),
        ({"factors": ["link_mtu", "nat"]}, "link_mtu: [1300, 1400, 1500], nat: [on, off]", "gives it 3"),
    ],
)
def test_a_wrong_design_names_the_cause(design, settings, message):
    with pytest.raises(UserError, match=message):
        plan(design, settings)
