"""What a result says about how it was measured."""

from datetime import UTC, datetime
from uuid import UUID

from backend.bench.paths import Path
from backend.bench.plans import Case, Plan
from backend.bench.reports import Conditions, DeviceConditions, Result
from backend.bench.testbeds import Testbed


def blank_result(result_id: UUID, plan: Plan, case: Case, testbed: Testbed, path: Path) -> Result:
    """A case's result before any trial."""
    router = path.facts["router"]
    port_speeds = [port.interface.speed_bps for port in path.ports if port.interface.speed_bps]
    conditions = Conditions(
        **dict(path.tunnel.traits(path.options)),
        # A port that negotiated less than the testbed states is the real limit.
        link_speed_bps=min(filter(None, [testbed.link_speed_bps, *port_speeds]), default=None),
        link_mtu=path.link.outer_mtu,
        ip_version=4,
        firewall=router.firewall,
        flow_offloading=router.flow_offloading,
        packet_steering=router.packet_steering,
        sqm=router.sqm,
        duration_s=plan.duration_s,
        warmup_s=plan.traffic_s(case) - plan.duration_s,
        devices={
            place: DeviceConditions(
                kernel=facts.firmware.kernel, cpu=facts.model.cpu, cores=facts.model.cores, tools=facts.tools
            )
            for place, facts in path.facts.items()
            if place in path.places
        },
    )
    return Result(
        id=result_id,
        measured_at=datetime.now(UTC),
        virtual=router.virtual,
        model=router.model,
        firmware=router.firmware,
        topology=case.topology,
        tunnel=case.tunnel,
        options=case.options,
        traffic=case.traffic.kind,
        direction=case.traffic.direction,
        streams=case.traffic.streams,
        status="failed",
        conditions=conditions,
    )
