import random

import pytest

from backend.common.installation.presets import presets
from backend.regressions.detection.readings import cases_in, key_of
from backend.regressions.detection.reruns import narrowed
from tests.support.records import make_plan


@pytest.mark.parametrize("name", presets())
def test_a_narrowed_plan_keeps_its_suspects_keys_and_their_baselines(name):
    plan = presets()[name]
    assert len(cases_in(plan.model_dump(mode="json"))) == len(plan.cases)
    for count in (1, 1, 2, 3):
        suspects = random.Random(count).choices(plan.cases, k=count)
        wanted = {case.baseline_key for case in suspects}
        baselines = [case for case in plan.cases if case.tunnel == "none" and case.baseline_key in wanted]
        keys = cases_in(narrowed(plan, suspects).model_dump(mode="json"))
        assert set(map(key_of, suspects + baselines)) <= set(keys)
        assert len(keys) <= (4 if count == 1 else len(plan.cases))


def test_one_of_two_directions_at_once_keeps_the_other():
    plan = make_plan(tunnels=["gre", "ipip"], traffic=[{"kind": "tcp", "direction": "simultaneous"}])
    assert narrowed(plan, plan.cases[:1]).cases == plan.cases[:2]
