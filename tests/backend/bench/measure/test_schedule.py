import random

from backend.bench.measure.schedule import Schedule
from backend.bench.plans import Plan

PLAN = Plan(name="a", tunnels=["gre", "ipip", "none", "wireguard"], traffic=["tcp", "ping"], repeats=2)


def schedule(seed=1):
    return Schedule(PLAN, {}, random.Random(seed))


def test_the_baseline_comes_first_and_the_rest_in_any_order():
    orders = {tuple(cases[0].tunnel for cases in schedule(seed).next_setups()) for seed in range(40)}

    assert {order[0] for order in orders} == {"none"}
    assert len(orders) == 6


def test_a_round_tries_each_case_of_the_set_up_once():
    rounds = {
        tuple(group[0].number for group in schedule(seed).next_round(PLAN.cases[0])) for seed in range(40)
    }

    assert {tuple(sorted(each)) for each in rounds} == {(1, 2, 3)}
    assert len(rounds) == 6


def test_a_tunnel_that_is_slow_to_set_up_stays_up_longer():
    quick, slow = schedule(), schedule()
    quick.setup_s, slow.setup_s = 0.5, 8

    assert [each.should_move_on(PLAN.cases[0], stayed_s=34) for each in (quick, slow)] == [True, False]


def test_the_last_set_up_is_not_taken_down_between_rounds():
    alone = schedule()
    for case in PLAN.cases[3:]:
        alone.give_up(case)

    assert not alone.should_move_on(PLAN.cases[0], stayed_s=1e6)
    assert alone.progress(PLAN.cases[0]).trials_left == 6
