"""Judges a testbed's throughput with no tunnel against its own earlier figures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median

from backend.bench.devices.inspection.findings import HealthFinding
from backend.bench.devices.testbeds import Testbed
from backend.bench.plans import Plan
from backend.bench.units import format_rate

# Shares of the usual figure.
LOW = 0.85
COLLAPSED = 0.7
UNSTEADY_LOW = 0.2
DURATION_S = 5
WARMUP_S = 2

Rates = Mapping[str, float]
"""In bit/s, by direction."""


@dataclass(frozen=True)
class Usual:
    earlier: Sequence[Rates]
    is_steady: bool
    """Not so for virtual devices or Wi-Fi, whose figures vary severalfold by themselves."""

    def rate_bps(self, direction: str) -> float | None:
        return median(each[direction] for each in self.earlier) if self.earlier else None


def baseline_plan(testbed: Testbed) -> Plan:
    topology = "forwarding" if testbed.client else "endpoint" if testbed.server else "loopback"
    timing = {"repeats": 1, "duration_s": DURATION_S, "warmup_s": WARMUP_S}
    return Plan.model_validate({"name": "baseline", "topology": topology, "tunnels": "none", **timing})


def not_measured(error: str) -> HealthFinding:
    text = "It could not be measured."
    return HealthFinding(key="run", subject="Baseline", outcome="warning", text=text, detail=error)


def judge_baseline(rates: Rates, usual: Usual) -> list[HealthFinding]:
    return [_judge(direction, rate_bps, usual) for direction, rate_bps in rates.items()]


def _judge(direction: str, rate_bps: float, usual: Usual) -> HealthFinding:
    finding = partial(HealthFinding, key=direction, subject=f"Baseline {direction}")
    usual_bps = usual.rate_bps(direction)
    if not usual_bps:
        return finding(text=f"{format_rate(rate_bps)}. Later ones are compared with it.")
    share = rate_bps / usual_bps
    text = f"{format_rate(rate_bps)}, which is {share:.0%} of the usual {format_rate(usual_bps)}."
    if usual.is_steady and share < COLLAPSED:
        return finding(outcome="failed", quarantines=True, text=text)
    return finding(
        outcome="warning" if share < (LOW if usual.is_steady else UNSTEADY_LOW) else "ok", text=text
    )
