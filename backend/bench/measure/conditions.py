"""What a result says about how it was measured."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal
from uuid import UUID

from backend.bench.devices.facts import Facts
from backend.bench.devices.testbeds import Place
from backend.bench.paths import Path
from backend.bench.plans import Case, Plan
from backend.bench.plans.settings import Offload
from backend.bench.results.conditions import CONDITIONS, Condition, Conditions, DeviceConditions
from backend.bench.results.reports import Result
from backend.bench.tunnels import tunnels

Offloads = dict[Place, dict[Offload, bool]]


@dataclass(frozen=True)
class Seen:
    """What only a path that is up can tell."""

    tunnel_mtu: int | None = None
    link_offloads: Offloads = field(default_factory=dict)
    tunnel_offloads: Offloads = field(default_factory=dict)


def blank_result(result_id: UUID, plan: Plan, case: Case, router: Facts) -> Result:
    """A case's result before anything was set up."""
    tunnel = tunnels()[case.tunnel]
    return Result(
        id=result_id,
        measured_at=datetime.now(UTC),
        virtual=router.virtual,
        model=router.model,
        firmware=router.firmware,
        topology=case.topology,
        tunnel=case.tunnel,
        options=case.options,
        settings=case.settings.given,
        traffic=case.traffic.kind,
        direction=case.traffic.direction,
        simultaneous=case.traffic.simultaneous,
        streams=case.traffic.streams,
        status="failed",
        conditions=Conditions(
            **dict(tunnel.traits(tunnel.options(**case.options))),
            **{field: _copied(each, case, router) for field, each in CONDITIONS.items() if each.copied},
            payload=case.traffic.payload,
            full_packets=case.traffic.kind in ("tcp", "udp") and not case.traffic.payload_bytes,
            asked_payload_bytes=case.traffic.payload_bytes,
            offered_bps=case.traffic.rate_bps,
            duration_s=plan.duration_s,
            warmup_s=plan.warmup_of(case),
            precision_percent=plan.repeats_of(case).precision_percent,
        ),
    )


def on_path(blank: Result, path: Path, seen: Seen) -> Result:
    """With the conditions of the path that it is measured on."""
    router, is_loopback = path.facts["router"], path.is_loopback
    is_bypassed = path.settings.firewall is False and router.firewall != "none"
    found = dict(path.traits) | {
        "medium": None if is_loopback else "wifi" if path.is_over_wifi else "wire",
        "link_speed_bps": path.speed_bps,
        "link_mtu": path.link.outer_mtu,
        "tunnel_mtu": seen.tunnel_mtu,
        "firewall": "bypassed" if is_bypassed else router.firewall,
        "flow_offloading": "off" if is_loopback or is_bypassed else _flow_offloading(path),
        "sqm": False if is_loopback else router.sqm,
        "devices": {place: _device(path, place, seen) for place in path.places},
    }
    return blank.model_copy(update={"conditions": Conditions(**dict(blank.conditions) | found)})


def changed_conditions(earlier: Conditions, now: Conditions) -> list[str]:
    """The names of those that differ, apart from what only a trial's traffic shows."""
    then = dict(earlier)
    return [name for name, value in now if name not in ("nat", "payload") and then[name] != value]


def _copied(condition: Condition, case: Case, router: Facts) -> Any:
    stated = (getattr(each, condition.field, None) for each in (case.settings, router))
    return next((each for each in stated if each is not None), condition.usual)


def _flow_offloading(path: Path) -> Literal["off", "software", "hardware"] | None:
    wanted = path.settings.flow_offloading
    if wanted is None or (wanted and path.router_offloads_flows):
        return path.facts["router"].flow_offloading
    return "software" if wanted else "off"


def _device(path: Path, place: Place, seen: Seen) -> DeviceConditions:
    facts = path.facts[place]
    end = next((end for end, _ in path.link.ends if end.place == place and path.is_tunnelled), None)
    return DeviceConditions(
        kernel=facts.firmware.kernel,
        cpu=facts.model.cpu,
        cores=facts.model.cores,
        governor=facts.governor,
        tools=facts.tools,
        implementation=path.tunnel.implementation(end, path.options)[:200] if end else None,
        link_offloads=seen.link_offloads.get(place, {}),
        tunnel_offloads=seen.tunnel_offloads.get(place, {}),
    )
