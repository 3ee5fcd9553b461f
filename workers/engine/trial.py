"""One trial: the traffic, and the proof that it took the stated path."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

from backend.bench import firewall
from backend.bench.paths import Path
from backend.bench.plans import Case, Plan
from backend.bench.readers.kernel import Counters, read_counters
from backend.bench.readers.reading import Measurement
from backend.bench.redaction import redact
from backend.bench.reports import Trial
from backend.bench.testbeds import Place
from workers.engine import shell
from workers.engine.errors import StepFailed
from workers.engine.rig import Rig, together
from workers.engine.traffic import OVERRUN_S, PING_PAYLOAD_BYTES, Run, run_ping, run_tcp

_ENDS: tuple[Place, ...] = ("router", "server")
Carried = dict[Place, dict[str, Counters]]


@dataclass(frozen=True)
class Outcome:
    trial: Trial
    masqueraded: bool | None = None
    tunnel_mtu: int | None = None


async def run_trial(rig: Rig, path: Path, plan: Plan, case: Case, number: int) -> Outcome:
    """A trial that goes wrong is returned as failed, and may leave its tools running until the path is undone.

    Only a fault that ends the run is raised.
    """
    started_at = datetime.now(UTC)
    tool = "ping" if case.traffic.kind == "ping" else "iperf3"
    run = verified = None
    try:
        # Every device, or an idle one's timer would have to be put off in mid-trial.
        hold_s = plan.traffic_s(case) + OVERRUN_S
        before = await _look(rig, path, list(rig.devices), hold_s)
        if case.traffic.kind == "ping":
            run = await run_ping(rig, path, plan.duration_s)
        else:
            run = await run_tcp(rig, path, case.traffic, plan.duration_s, plan.warmup_s)
        after = await _look(rig, path, list(_ENDS), check_firewall=True)
        measurement = await _usable_measurement(rig, path, run, plan)
        verified = _verify(path, case, plan, measurement, _carried(before, after))
        if verified is False:
            raise StepFailed(
                "The server's counters show that the traffic did not take the stated path, so its figure "
                "was thrown away. Look for another route between the test addresses."
            )
    except StepFailed as error:
        failed = Trial(
            number=number,
            started_at=started_at,
            status="failed",
            message=redact(str(error), rig.facts),
            path_verified=False if verified is False else None,
            tool=tool,
            raw_output=redact(run.raw_output, rig.facts) if run else "",
        )
        return Outcome(failed)
    trial = Trial(
        number=number,
        started_at=started_at,
        status="ok",
        throughput_bps=measurement.receiver_bps,
        sender_bps=measurement.sender_bps,
        retransmits=measurement.retransmits,
        payload_bytes=run.payload_bytes,
        rtt_ms=measurement.rtt_avg_ms,
        loss_percent=measurement.loss_percent,
        path_verified=verified,
        tool=tool,
        raw_output=redact(run.raw_output, rig.facts),
    )
    mtu = re.search(r"^mtu ([1-9][0-9]{1,5})$", after["router"], re.MULTILINE)
    return Outcome(trial, run.masqueraded, int(mtu[1]) if mtu else None)


async def _look(
    rig: Rig, path: Path, places: list[Place], hold_s: int = 0, *, check_firewall: bool = False
) -> dict[Place, str]:
    async def look_at(place: Place) -> str:
        script = "cat /proc/net/dev"
        if path.is_tunnelled and place == "router":
            script += f'; read -r mtu </sys/class/net/{path.name}/mtu; echo "mtu $mtu"'
        listing = firewall.listing(rig.facts[place].firewall, path.rules(place)) if check_firewall else None
        if listing:
            script += f"; {shell.line(listing)} | grep -q {path.name} || echo flushed"
        seen = await rig.devices[place].require(
            script, shown="read the counters", hold_s=hold_s, log_output=False
        )
        if seen.endswith("flushed\n"):
            raise StepFailed(
                f"The {place}'s firewall was reloaded during the trial, which closed it again. OpenWrt does that "
                "when an interface comes up or changes its address."
            )
        return seen

    return dict(zip(places, await together(map(look_at, places)), strict=True))


async def _usable_measurement(rig: Rig, path: Path, run: Run, plan: Plan) -> Measurement:
    reading = run.reading
    if reading.outcome != "ok":
        await together(rig.devices[place].check_tmp() for place in (path.source_place, "server"))
        raise StepFailed(f"{reading.tool} on the {path.source_place} gave no usable figure: {reading.error}.")
    measurement = reading.measurements[0]
    # iperf3 times itself by a clock that can jump, as a router's does when it first reaches a time server.
    if (
        measurement.duration_s
        and not 0.5 * plan.duration_s <= measurement.duration_s <= plan.duration_s + OVERRUN_S
    ):
        raise StepFailed(
            f"iperf3 timed {measurement.duration_s:.1f} s for a trial of {plan.duration_s} s, so its rate "
            "cannot be trusted."
        )
    return measurement


def _carried(before: dict[Place, str], after: dict[Place, str]) -> Carried:
    carried: Carried = {}
    for place in _ENDS:
        earlier, later = read_counters(before[place]), read_counters(after[place])
        carried[place] = {name: later[name].since(earlier[name]) for name in earlier.keys() & later.keys()}
    return carried


def _verify(path: Path, case: Case, plan: Plan, measurement: Measurement, carried: Carried) -> bool | None:
    """The server has the last word, because hardware offloading bypasses a router's counters."""
    replies = plan.duration_s * (1 - (measurement.loss_percent or 0) / 100)
    payload_bytes = measurement.received_bytes or round(replies) * PING_PAYLOAD_BYTES
    towards_server = case.traffic.direction != "download"

    def saw(place: Place, interface: str) -> bool:
        counters = carried[place].get(interface, Counters(0, 0))
        inbound = towards_server == (place == "server")
        return (counters.received_bytes if inbound else counters.sent_bytes) >= payload_bytes

    is_compressed = path.tunnel.traits(path.options).compression != "none"
    if not is_compressed and not saw("server", path.server.interface.name):
        return False
    if path.is_tunnelled:
        return saw("server", path.name)
    return True if saw("router", path.wan.interface.name) else None
