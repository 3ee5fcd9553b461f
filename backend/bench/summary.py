"""From a case's trials to its result."""

import statistics
from collections.abc import Iterable

from backend.bench.reports import Caveat, Result, Status, Trial
from backend.bench.statistics import estimate
from backend.bench.units import format_rate

# TCP with timestamps 32, IP 20, and Ethernet 38 with its preamble, checksum and gap.
TCP_FRAMING_BYTES = 90
# A tunnel's own headers take up to 8% more of a link that is full.
LINK_FULL_SHARE = 0.9
WIDE_INTERVAL_SHARE = 0.1


def summarise(blank: Result, trials: list[Trial], repeats: int, problem: str | None = None) -> Result:
    """Fill in `blank`, which says what was measured and under which conditions. Only good trials count."""
    good = [trial for trial in trials if trial.status == "ok"]
    throughput = estimate(_known(trial.throughput_bps for trial in good))
    rtt = estimate(_known(trial.rtt_ms for trial in good))
    payloads = _known(trial.payload_bytes for trial in good)
    problem = problem or next((trial.message for trial in reversed(trials) if trial.status == "failed"), None)
    status: Status = "ok" if len(good) >= repeats else "partial" if good else "failed"
    result = blank.model_copy(
        update={
            "measured_at": trials[0].started_at if trials else blank.measured_at,
            "status": status,
            "message": _message(status, len(good), repeats, problem),
            "throughput_bps": throughput.mean,
            "throughput_low_bps": throughput.low,
            "throughput_high_bps": throughput.high,
            "measured_by": "receiver" if throughput.mean else None,
            "rtt_ms": rtt.mean,
            "rtt_low_ms": rtt.low,
            "rtt_high_ms": rtt.high,
            "loss_percent": estimate(_known(trial.loss_percent for trial in good)).mean,
            "payload_bytes": int(statistics.median_low(payloads)) if payloads else None,
            "path_verified": _path_verified(trials),
            "trials": trials,
        }
    )
    judged = {"bottleneck": "link" if _fills_link(result) else None, "caveats": _caveats(result, len(good))}
    return Result(**dict(result) | judged)


def _known(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]


def _message(status: Status, good: int, repeats: int, problem: str | None) -> str | None:
    if status == "partial":
        return f"{good} of {repeats} trials gave a figure. {problem or ''}".strip()
    return problem if status == "failed" else None


def _path_verified(trials: list[Trial]) -> bool | None:
    if any(trial.path_verified is False for trial in trials):
        return False
    proofs = [trial.path_verified for trial in trials if trial.status == "ok"]
    return True if proofs and all(proofs) else None


def _link_share(result: Result) -> float | None:
    speed_bps, payload_bytes = result.conditions.link_speed_bps, result.payload_bytes
    if not (speed_bps and result.throughput_bps):
        return None
    framing = (payload_bytes + TCP_FRAMING_BYTES) / payload_bytes if payload_bytes else 1
    return result.throughput_bps * framing / speed_bps


def _fills_link(result: Result) -> bool:
    # Well above 1, the stated speed is wrong and tells nothing.
    return LINK_FULL_SHARE <= (_link_share(result) or 0) <= 1.25


def _caveats(result: Result, good: int) -> list[Caveat]:
    caveats = {}
    if good == 1:
        caveats["one-trial"] = "One trial only, so there is no interval."
    mean, high = result.throughput_bps, result.throughput_high_bps
    if mean and high and high - mean > WIDE_INTERVAL_SHARE * mean:
        caveats["wide-interval"] = f"The trials disagree: the interval is ±{100 * (high - mean) / mean:.0f}%."
    if mean and (speed_bps := result.conditions.link_speed_bps) and mean > speed_bps:
        caveats["above-link-speed"] = (
            f"This is more than the link's {format_rate(speed_bps)}: the testbed's link speed is wrong."
        )
    if good and result.path_verified is None:
        caveats["path-unseen"] = (
            "The router's own counters did not show this traffic, as happens with hardware offloading."
        )
    if result.conditions.sqm:
        caveats["sqm"] = "SQM was active on the router, and may have capped the rate."
    if result.topology == "endpoint" and mean:
        caveats["generator-on-router"] = "The router also ran iperf3, which takes some of its CPU."
    return [Caveat(code=code, text=text) for code, text in caveats.items()]
