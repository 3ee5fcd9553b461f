"""One trial: its traffic, its figures, and the proof that it took the stated path."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from pydantic import ValidationError

from backend.bench.measure import generators, rate_search
from backend.bench.measure.bottlenecks import find_bottleneck
from backend.bench.measure.generators import Flow
from backend.bench.measure.observation import Observation
from backend.bench.messages import harmless
from backend.bench.plans import Traffic
from backend.bench.readers.contract import Measurement, Reading
from backend.bench.readers.iperf import iperf2, iperf3
from backend.bench.readers.ping import read_ping
from backend.bench.results.reports import Trial
from backend.bench.units import format_rate
from backend.bench.uploads.redaction import redact
from workers.engine import traffic as sending
from workers.engine.errors import BlackHole, ImpossibleFigures, PathRefuted, StepFailed
from workers.engine.rig import together
from workers.engine.setup import OpenPath
from workers.engine.traffic import PING, STALLED_BYTES, Burst, caller_of, listener_of, rule_out_black_hole

# Several times what iperf and ping print: at the least, and for each second of each stream.
LEAST_OUTPUT_CHARACTERS = 50_000
CHARACTERS_A_SECOND = 4000


@dataclass(frozen=True)
class Outcome:
    """Its trial is numbered 1."""

    trial: Trial
    masqueraded: bool | None = None


async def run_trial(
    open_path: OpenPath, traffic: list[Traffic], duration_s: int, warmup_s: int
) -> list[Outcome]:
    """One outcome for each kind of traffic, all of which flow at once.

    A trial that goes wrong is returned as failed. Only a fault that ends the run is raised.
    """
    trial = _Trial(open_path, duration_s, warmup_s, max(each.streams or 1 for each in traffic))
    try:
        if traffic[0].kind == "ping":
            return [await trial.ping(traffic[0])]
        flows = [trial.flow(each) for each in traffic]
        return [await trial.search(flows[0])] if traffic[0].kind == "udp-search" else await trial.send(flows)
    except StepFailed as error:
        return [Outcome(trial.failed(error))] * len(traffic)
    except (ValidationError, OverflowError):
        return [Outcome(trial.failed(ImpossibleFigures()))] * len(traffic)


class _Trial:
    def __init__(self, open_path: OpenPath, duration_s: int, warmup_s: int, streams: int) -> None:
        self._open_path = open_path
        self._path = open_path.path
        self._duration_s = duration_s
        self._warmup_s = warmup_s
        self._started_at = datetime.now(UTC)
        self._tool = PING
        self._raw_output = ""
        self._most_characters = LEAST_OUTPUT_CHARACTERS + CHARACTERS_A_SECOND * (streams + 1) * (
            warmup_s + duration_s + 1
        )

    def flow(self, traffic: Traffic) -> Flow:
        datagram_bytes = None
        if traffic.protocol == "udp":
            fits_bytes = self._open_path.mtu - generators.header_bytes("udp", self._path.ip_version)
            default_bytes = fits_bytes if traffic.kind == "udp" else generators.SEARCH_PAYLOAD_BYTES
            datagram_bytes = traffic.payload_bytes or default_bytes
        flow = Flow(self._path, traffic, self._duration_s, self._warmup_s, datagram_bytes, traffic.rate_bps)
        self._tool = flow.tool
        return flow

    def failed(self, error: StepFailed) -> Trial:
        return self._trial(
            status="failed",
            message=self._open_path.rig.public(error),
            path_verified=False if isinstance(error, PathRefuted) else None,
            working_mtu=error.working_mtu if isinstance(error, BlackHole) else None,
        )

    async def ping(self, traffic: Traffic) -> Outcome:
        payload_bytes = traffic.payload_bytes or generators.PING_PAYLOAD_BYTES
        ping = generators.ping(self._path, self._duration_s, payload_bytes)
        seen = await Burst(self._open_path, self._duration_s, 0, ping=ping).send()
        self._raw_output = seen.after[self._path.source_place][PING]
        pings = await self._usable(read_ping(self._raw_output))
        trial = self._good(
            seen,
            payload_bytes=payload_bytes,
            rtt_ms=pings.rtt_avg_ms,
            rtt_samples_ms=pings.rtt_samples_ms,
            loss_percent=pings.loss_percent,
            path_verified=_verified(
                seen, max(len(pings.rtt_samples_ms), 1) * payload_bytes, is_download=False
            ),
        )
        return Outcome(trial, self._path.settings.nat)

    async def send(self, flows: list[Flow]) -> list[Outcome]:
        # It ends a second early, so that every ping meets the load.
        ping = generators.ping(self._path, max(self._duration_s - 1, 1), generators.PING_PAYLOAD_BYTES)
        with_ping = flows[0].traffic.with_ping
        burst = Burst(self._open_path, self._duration_s, self._warmup_s, flows, ping if with_ping else None)
        seen = await burst.send()
        return [await self._outcome(seen, flow) for flow in flows]

    async def search(self, flow: Flow) -> Outcome:
        """The trial's figures are those of the fastest probe that lost too little to count."""
        outcomes: dict[rate_search.Probe, Outcome] = {}
        # A flood beyond the link's speed would only fill the sender's own queue.
        rate_bps: float | None = self._path.speed_bps
        probes: list[rate_search.Probe] = []
        while not probes or (rate_bps := rate_search.next_rate_bps(probes)):
            (outcome,) = await self.send([replace(flow, rate_bps=round(rate_bps) if rate_bps else None)])
            trial = outcome.trial
            received_bps = trial.throughput_bps or 0
            sent_bps = trial.sender_bps or rate_bps or received_bps
            probes.append(rate_search.Probe(sent_bps, received_bps, trial.loss_percent or 0, rate_bps))
            outcomes[probes[-1]] = outcome
            self._open_path.rig.note(_describe(probes[-1]))
        history = "\n".join(map(_describe, probes))
        if not (best := rate_search.best_probe(probes)):
            self._raw_output = history
            slowest = format_rate(min(each.sent_bps for each in probes))
            raise StepFailed(
                f"UDP lost {rate_search.MAX_LOSS_PERCENT}% or more at every rate, down to {slowest}."
            )
        # The best probe stays just short of the limit, so the first one beyond it may show that better.
        beyond = sorted(
            (each for each in probes if each.sent_bps > best.sent_bps), key=lambda each: each.sent_bps
        )
        trial = outcomes[best].trial
        update = {
            "bottleneck": next(
                filter(None, (outcomes[each].trial.bottleneck for each in [best, *beyond[:1]])), None
            ),
            "raw_output": f"{history}\n{trial.raw_output}",
        }
        return replace(outcomes[best], trial=trial.model_copy(update=update))

    async def _outcome(self, seen: Observation, flow: Flow) -> Outcome:
        reading, seen_from = self._read(seen, flow)
        received_bytes = reading.measurements[0].received_bytes if reading.outcome == "ok" else 0
        if (received_bytes or 0) < (STALLED_BYTES if flow.traffic.protocol == "tcp" else 1):
            await rule_out_black_hole(self._open_path, flow)
        measured = await self._usable(reading)
        throughput_bps = measured.receiver_bps or 0
        # The server's counters vouch only for the bytes, so the rate must follow from those.
        if throughput_bps * (measured.duration_s or self._duration_s) > 2 * 8 * (
            measured.received_bytes or 0
        ):
            raise ImpossibleFigures
        payload_bytes = flow.datagram_bytes or self._segment_bytes(seen, flow)
        # Only where the link rules iperf's figure out: always taking the lower of two would bias every result.
        is_impossible = (seen.utilisation_percent(flow, throughput_bps, payload_bytes) or 0) > 100
        arrived_bps = seen.arrived_bps(flow, measured.retransmits) if is_impossible else None
        if arrived_bps and arrived_bps < throughput_bps:
            throughput_bps = arrived_bps
            self._raw_output += f"\narrived_bps={arrived_bps}"
        utilisation = seen.utilisation_percent(flow, throughput_bps, payload_bytes)
        bottleneck = find_bottleneck(seen.load, utilisation)
        if not bottleneck and flow.receiver != "router" and _lost_by_receiver(seen, flow, measured):
            bottleneck = None if self._path.is_loopback else "test-host"
        if flow.traffic.rate_bps and throughput_bps >= 0.99 * flow.traffic.rate_bps:
            # All that was asked for arrived, so nothing held it back.
            bottleneck = None
        trial = self._good(
            seen,
            throughput_bps=throughput_bps,
            sender_bps=measured.sender_bps,
            retransmits=measured.retransmits,
            loss_percent=measured.loss_percent,
            jitter_ms=measured.jitter_ms,
            payload_bytes=payload_bytes,
            packet_rate_pps=throughput_bps / (8 * payload_bytes) if payload_bytes else None,
            overhead_bytes=seen.overhead_bytes(flow),
            link_utilisation_percent=utilisation,
            bottleneck=bottleneck,
            path_verified=_verified(seen, measured.received_bytes or 0, is_download=flow.is_download),
            **self._under_load(seen, flow),
        )
        return Outcome(trial, self._masqueraded(flow, seen_from))

    def _read(self, seen: Observation, flow: Flow) -> tuple[Reading, str | None]:
        """With the address that the listener saw the caller at."""
        called, heard = seen.after[flow.caller][caller_of(flow)], seen.after[flow.listener][listener_of(flow)]
        is_read_from_caller = flow.tool == "iperf3" and flow.traffic.protocol == "tcp"
        self._raw_output = called if is_read_from_caller else f"{called}\n{heard}"
        if flow.tool == "iperf2":
            return iperf2.read_iperf2(heard, called, flow.warmup_s, flow.total_s), iperf2.read_caller_address(
                heard
            )
        if is_read_from_caller:
            return iperf3.read_iperf3(called), iperf3.read_client_address(heard)
        return iperf3.read_iperf3_udp(called, heard, flow.warmup_s, flow.total_s), iperf3.read_client_address(
            heard
        )

    def _segment_bytes(self, seen: Observation, flow: Flow) -> int | None:
        """iperf reports only the size that it was asked for, so the kernel is believed first."""
        if segments := seen.segments(flow):
            return segments[-1].full_bytes
        path, asked = self._path, flow.traffic.payload_bytes
        headers = generators.header_bytes("tcp", path.ip_version)
        within_mtu = self._open_path.mtu - headers
        if asked:
            # A tunnel may clamp a segment that would not fit the link, and only the kernel knows to what.
            fits_link = asked + headers + (path.traits.overhead_bytes or 0) <= path.link.outer_mtu
            return asked if asked <= within_mtu and fits_link else None
        negotiated = iperf3.read_default_segment_bytes(seen.after[flow.caller][caller_of(flow)])
        # That connection sends too little to have discovered the path's MTU.
        return min(negotiated, within_mtu) if negotiated else None

    def _under_load(self, seen: Observation, flow: Flow) -> dict[str, Any]:
        if not flow.traffic.with_ping:
            return {}
        output = seen.after[self._path.source_place][PING]
        self._raw_output += f"\n{output}"
        pings = next(iter(read_ping(output).measurements), Measurement())
        return {
            "rtt_ms": pings.rtt_avg_ms,
            "rtt_samples_ms": pings.rtt_samples_ms,
            "ping_loss_percent": pings.loss_percent,
        }

    def _masqueraded(self, flow: Flow, seen_from: str | None) -> bool | None:
        wanted = self._path.settings.nat
        masqueraded = seen_from != str(flow.address_of(flow.caller)) if seen_from else None
        if wanted is not None and masqueraded is not None and wanted != masqueraded:
            raise PathRefuted(
                f"The plan has nat {'on' if wanted else 'off'}, but the traffic arrived "
                f"{'masqueraded' if masqueraded else 'from its own address'}. Look for other NAT rules on the way."
            )
        return masqueraded

    async def _usable(self, reading: Reading) -> Measurement:
        path = self._path
        if reading.outcome != "ok":
            devices = self._open_path.rig.devices
            await together(
                devices[place].check_tmp() for place in (path.source_place, path.destination_place)
            )
            raise StepFailed(
                f"{reading.tool} on the {path.source_place} gave no usable figure: {reading.error}."
            )
        timed_s = reading.measurements[0].duration_s
        # iperf times itself by a clock that can jump, as a router's does when it first reaches a time server.
        if timed_s and not 0.5 * self._duration_s <= timed_s <= self._duration_s + sending.OVERRUN_S:
            raise StepFailed(
                f"{reading.tool} timed {timed_s:.1f} s for a trial of {self._duration_s} s, so its rate "
                "cannot be trusted."
            )
        return reading.measurements[0]

    def _good(self, seen: Observation, **figures: Any) -> Trial:
        if len(self._raw_output) > self._most_characters:
            raise StepFailed(f"{self._tool} printed far more than such a trial does, so it is not believed.")
        return self._trial(
            status="ok",
            load=seen.load,
            tunnel_drops=seen.tunnel_drops,
            reconnections=seen.reconnections,
            **figures,
        )

    def _trial(self, **fields: Any) -> Trial:
        raw_output = harmless(redact(self._raw_output, self._path.facts), self._most_characters)
        return Trial(number=1, started_at=self._started_at, tool=self._tool, raw_output=raw_output, **fields)


def _verified(seen: Observation, payload_bytes: int, *, is_download: bool) -> bool | None:
    verified = seen.took_the_path(payload_bytes, is_download=is_download)
    if verified is False:
        raise PathRefuted(
            "The server's counters show that the traffic did not take the stated path, so its figure "
            "was thrown away. Look for another route between the test addresses."
        )
    return verified


def _lost_by_receiver(seen: Observation, flow: Flow, measured: Measurement) -> bool:
    """Whether most of the lost datagrams are known to have arrived, and the receiving program was too slow for them."""
    if not flow.datagram_bytes or (measured.loss_percent or 0) < rate_search.MAX_LOSS_PERCENT:
        return False
    lost_share = min((measured.loss_percent or 0) / 100, 0.999)
    lost = (measured.received_bytes or 0) / flow.datagram_bytes * lost_share / (1 - lost_share)
    drops = seen.receiver_drops(flow.receiver)
    return drops is not None and drops > lost / 2


def _describe(probe: rate_search.Probe) -> str:
    return (
        f"Sent {format_rate(probe.sent_bps)}, received {format_rate(probe.received_bps)}, "
        f"lost {probe.loss_percent:.2f}%: {'passed' if probe.passed else 'too fast'}."
    )
