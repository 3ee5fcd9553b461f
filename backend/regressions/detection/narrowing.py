"""A plan that measures only some of another's cases."""

from collections.abc import Collection
from typing import Any

from pydantic import ValidationError

from backend.bench.plans import Case, Plan
from backend.bench.plans.sweeps import distinct
from backend.bench.tunnels import BASELINE
from backend.regressions.detection.histories import key_of


def narrowed(plan: Plan, suspects: Collection[Case]) -> Plan:
    """With their baselines, if the plan has any. A plan is a product of lists, so it may cross them with each other."""
    setups = distinct((case.tunnel, tuple(case.options.items())) for case in suspects)
    if any(choice.tunnel == BASELINE for choice in plan.tunnels):
        setups = distinct([(BASELINE, ()), *setups])
    document = plan.model_dump(mode="json") | {
        "design": None,
        "cipher_speed": False,
        "topology": distinct(case.topology for case in suspects),
        "tunnels": [{"tunnel": name, "options": dict(options)} for name, options in setups],
        "settings": [each.given for each in distinct(case.settings for case in suspects)],
        "traffic": list(map(_traffic, {case.trial_key[1]: case for case in suspects}.values())),
    }
    try:
        narrow = Plan.model_validate(document)
    except ValidationError:
        return plan  # crossed, a fractional design's cases are too many
    # The plan may have been edited since, and lost a suspect.
    is_enough = set(map(key_of, suspects)) <= set(map(key_of, plan.cases))
    return plan if is_enough and len(plan.cases) <= len(narrow.cases) else narrow


def _traffic(case: Case) -> dict[str, Any]:
    choice = case.traffic.model_dump(exclude_defaults=True, exclude={"simultaneous"})
    return choice | {"direction": "simultaneous"} if case.traffic.simultaneous else choice
