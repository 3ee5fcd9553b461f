"""The plan whose one case is a given result."""

from typing import Any

from pydantic import ValidationError

from backend.bench.documents import describe_problem
from backend.bench.errors import UserError
from backend.bench.plans import Plan
from backend.bench.plans.plan import MAX_REPEATS
from backend.bench.results.reports import Result
from backend.bench.tunnels import tunnels

_TRAITS = ("cipher", "datapath", "outer_transport", "compression")


def plan_for(result: Result, gaps: list[str]) -> tuple[Plan, dict[str, Any] | None]:
    """With the document that states it. That is None if the plan has only the set-up, and other traffic."""
    tunnel = {"tunnel": result.tunnel} | ({"options": result.options} if result.options else {})
    setup: dict[str, Any] = {"name": "repeat", "topology": result.topology, "tunnels": [tunnel]}
    setup |= {"settings": result.settings} if result.settings else {}
    try:
        bare = Plan.model_validate(setup)
    except ValidationError as error:
        raise UserError(f"This site cannot set up what was measured: {_problem(error)}") from None
    _check_options(result, bare, gaps)
    document = setup | {"traffic": [_traffic(result, gaps)]} | _timing(result, gaps)
    try:
        return Plan.model_validate(document), document
    except ValidationError as error:
        gaps.append(f"No plan can send this traffic, so only the set-up is given: {_problem(error)}")
        return bare, None


def _problem(error: ValidationError) -> str:
    return describe_problem(error.errors()[0]).rstrip(".") + "."


def _check_options(result: Result, plan: Plan, gaps: list[str]) -> None:
    tunnel, chosen = tunnels()[result.tunnel], plan.cases[0].options
    traits = tunnel.traits(tunnel.options(**chosen))
    for name in _TRAITS:
        measured, implied = getattr(result.conditions, name), getattr(traits, name)
        if None not in (measured, implied) and measured != implied:
            raise UserError(
                f"Its {name.replace('_', ' ')} was {measured}, and the options that it records give {implied} "
                "here. Commands from them would measure something else, so none are shown."
            )
    if missing := [name for name in chosen if name not in result.options]:
        gaps.append(
            f"It does not record these options, so this site's defaults stand in: {', '.join(missing)}."
        )


def _traffic(result: Result, gaps: list[str]) -> dict[str, Any]:
    conditions = result.conditions
    size = None if conditions.full_packets else conditions.asked_payload_bytes or result.payload_bytes
    traffic: dict[str, Any] = {"kind": result.traffic, "payload_bytes": size}
    unknown = {"packet size": not (size or conditions.full_packets)}
    if result.traffic != "ping":
        traffic["direction"] = "simultaneous" if result.simultaneous else result.direction
        traffic["payload"] = conditions.payload
        unknown |= {"direction": not traffic["direction"], "kind of payload": not conditions.payload}
    if result.traffic == "tcp":
        traffic["streams"] = result.streams
        unknown["number of streams"] = not result.streams
    if result.traffic == "udp" and conditions.offered_bps:
        traffic["rate_bps"] = round(conditions.offered_bps)
    if result.traffic in ("tcp", "udp") and result.rtt_ms is not None:
        traffic["with_ping"] = True
    if names := [name for name, is_unknown in unknown.items() if is_unknown]:
        gaps.append(f"It does not record its {', '.join(names)}, so a plan's defaults stand in.")
    return {name: value for name, value in traffic.items() if value is not None}


def _timing(result: Result, gaps: list[str]) -> dict[str, Any]:
    conditions = result.conditions
    timing: dict[str, Any] = {}
    if conditions.duration_s:
        timing["duration_s"] = max(round(conditions.duration_s), 1)
    else:
        gaps.append("It does not record how long a trial ran, so a plan's default stands in.")
    if conditions.warmup_s is not None and result.traffic != "ping":
        timing["warmup_s"] = round(conditions.warmup_s)
    if conditions.precision_percent:
        timing["precision_percent"] = conditions.precision_percent
    elif result.trials:
        timing["repeats"] = min(len(result.trials), MAX_REPEATS)
    return timing
