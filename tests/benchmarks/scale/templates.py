"""What generated results of one kind have in common. The product's own code validates and classes each kind."""

import json
import uuid
from functools import cache
from typing import NamedTuple

from django.db.models import JSONField

from backend.bench.results import reports
from backend.bench.tunnels import tunnels
from backend.results.ingest import derived_fields
from backend.results.models import Result
from tests.benchmarks.scale.hardware import FIRST_DAY

NULL = r"\N"
ROUTER_KERNEL = "ROUTER-KERNEL"
FIELDS = [each for each in Result._meta.concrete_fields if not each.generated and not each.has_db_default()]
_SPEED_BY_DATAPATH = {("kernel", False): 2.6, ("kernel", True): 1.0, ("userspace", False): 0.3}


class Bench(NamedTuple):
    """How one person measures."""

    evidence: str
    medium: str
    port_mbps: int
    firewall: str
    offloads_flows: bool


class Template(NamedTuple):
    columns: dict[str, str]
    """As COPY reads them."""
    speed: float
    """As a multiple of the router's speed with WireGuard."""
    payload_bytes: int


@cache
def template(case, bench):
    tunnel = tunnels()[case.tunnel]
    options = tunnel.options(**json.loads(case.options))
    traits, settings = tunnel.traits(options), json.loads(case.settings)
    full_bytes = settings.get("tunnel_mtu", 1500 - (traits.overhead_bytes or 0)) - 52
    payload_bytes = 56 if case.traffic == "ping" else case.asked_payload_bytes or full_bytes
    is_engine = bench.evidence == "engine"
    summary = reports.Summary(
        id=uuid.UUID(int=0),
        measured_at=FIRST_DAY,
        virtual=False,
        model={"name": "any"},
        firmware={"distribution": "any"},
        topology=case.topology,
        tunnel=case.tunnel,
        options=options.model_dump(mode="json") if is_engine else json.loads(case.options),
        settings=settings,
        traffic=case.traffic,
        direction=case.direction,
        streams=case.streams,
        payload_bytes=None if bench.evidence == "typed" and case.traffic == "tcp" else payload_bytes,
        status="failed",
        measured_by=None if bench.evidence == "typed" else "receiver",
        conditions=dict(traits) | _conditions(case, bench, settings),
    )
    row = Result(**summary.model_dump(exclude={"model", "firmware"}), **derived_fields(summary))
    speed = _SPEED_BY_DATAPATH.get((traits.datapath or "kernel", traits.security == "modern"), 0.17)
    speed *= (0.8 if case.tunnel == "ipsec" else 1) * (1.15 if (case.streams or 1) > 1 else 1)
    speed *= (0.9 if case.direction == "upload" else 1) * (payload_bytes / full_bytes) ** 0.8
    return Template({each.attname: _text(each, row) for each in FIELDS}, speed, payload_bytes)


def _conditions(case, bench, settings):
    stated = {
        "medium": None if case.topology == "loopback" else bench.medium,
        "full_packets": case.traffic != "ping" and not case.asked_payload_bytes,
        "asked_payload_bytes": case.asked_payload_bytes,
        "offered_bps": case.offered_bps,
        "flow_offloading": "software" if settings.get("flow_offloading", bench.offloads_flows) else "off",
    }
    if bench.evidence == "typed":
        return stated
    stated |= {"ip_version": settings.get("ip_version", 4), "duration_s": 10}
    if bench.evidence == "raw-output":
        return stated
    tools = {"iperf3": "3.17.1", "ip": "6.11.0"}
    return stated | {
        "link_speed_bps": bench.port_mbps * 10**6,
        "link_mtu": 1500,
        "firewall": bench.firewall,
        "nat": settings.get("nat", case.topology == "forwarding"),
        "sqm": False,
        "payload": "random",
        "warmup_s": 2,
        "devices": {
            "router": {"kernel": ROUTER_KERNEL, "tools": tools, "link_offloads": {"gro": True, "gso": True}},
            "server": {"kernel": "6.1.0", "cores": 8, "governor": "performance", "tools": tools},
        },
    }


def _text(field, row):
    value = getattr(row, field.attname)
    if isinstance(field, JSONField):
        return json.dumps(value)
    return NULL if value is None else str(value)
