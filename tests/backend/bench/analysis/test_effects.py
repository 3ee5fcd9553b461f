import itertools
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backend.bench.analysis.effects import Factor, Observation, analyse
from backend.bench.errors import UserError
from backend.bench.plans.designs import Design


def run(cells, **options):
    """`cells` maps signs, as in "-+", to the replications."""
    factors = [Factor(name, "-", "+") for name in "abcdefgh"[: len(next(iter(cells)))]]
    return analyse(
        factors, [Observation(tuple(key), each) for key, own in cells.items() for each in own], **options
    )


def test_replications_give_the_error_share_and_intervals():
    # The sums of squares are 5547, 1083 and 300, with 102 for error. Student's t for 8 degrees is 2.306.
    analysis = run({"--": [15, 18, 12], "+-": [45, 48, 51], "-+": [25, 28, 19], "++": [75, 75, 81]})
    assert [analysis.mean, *(each.effect for each in analysis.effects)] == pytest.approx([41, 21.5, 9.5, 5])
    assert [each.percent for each in analysis.effects] == pytest.approx(
        [100 * each / 7032 for each in (5547, 1083, 300)]
    )
    assert analysis.error_percent == pytest.approx(100 * 102 / 7032)
    margin = 2.306 * math.sqrt(102 / 8 / 12)
    assert (analysis.effects[0].low, analysis.effects[0].high) == pytest.approx(
        (21.5 - margin, 21.5 + margin), abs=1e-3
    )


def test_a_combination_with_more_replications_weighs_no_more():
    analysis = run({"--": [9, 11] * 20, "+-": [20], "-+": [10], "++": [20]})
    assert (analysis.mean, *(each.effect for each in analysis.effects)) == pytest.approx((15, 5, 0, 0))
    assert [each.may_be_chance for each in analysis.effects] == [False, True, True]


@given(st.lists(st.lists(st.integers(0, 1000), min_size=1, max_size=3), min_size=8, max_size=8))
def test_the_effects_rebuild_each_mean_and_the_shares_add_up(values):
    cells = dict(zip(map("".join, itertools.product("-+", repeat=3)), values, strict=True))
    analysis = run(cells)
    for key, own in cells.items():
        terms = (
            each.effect * math.prod(int(key["abc".index(name)] + "1") for name in each.factors)
            for each in analysis.effects
        )
        assert analysis.mean + sum(terms) == pytest.approx(sum(own) / len(own), abs=1e-9)
    if analysis.effects[0].percent is not None:
        assert sum(each.percent for each in analysis.effects) + (
            analysis.error_percent or 0
        ) == pytest.approx(100)


@pytest.mark.parametrize(("count", "fraction"), [(3, 2), (5, 4), (6, 8), (7, 16)])
def test_the_defining_relation_is_the_plans(count, fraction):
    design = Design(factors=list("abcdefgh"[:count]), fraction=fraction)
    keys = [
        "".join(signs)
        for signs in itertools.product("-+", repeat=count)
        if all(sum(signs[index] == "-" for index in word) % 2 == 0 for word in design.generators)
    ]
    assert run({key: [1] for key in keys}).defining_relation == design.defining_relation
    mirrored = {key.translate(str.maketrans("+-", "-+")): [1] for key in keys}
    assert run(mirrored, unordered=design.factors).defining_relation == design.defining_relation


def test_the_other_half_has_aliases_of_the_opposite_sign():
    analysis = run({"---": [1], "++-": [5], "+-+": [5], "-++": [1]})
    assert (analysis.defining_relation, analysis.effects[0].aliases) == ("I = -ABC", ("-BC",))


def test_a_response_that_never_varies_has_no_shares():
    assert run({"-": [0.1] * 3, "+": [0.1] * 2}).effects[0].percent is None


def test_a_missing_combination_is_named():
    with pytest.raises(UserError, match=r"3 of the 4 combinations.*Missing: \+, \+"):
        run({"--": [1], "+-": [2], "-+": [3]})
