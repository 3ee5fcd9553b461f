"""A plan's cases, each beside the same traffic with no tunnel."""

from collections.abc import Mapping
from dataclasses import dataclass

from backend.bench.plans import Case, Plan
from backend.bench.reports import Summary
from backend.bench.tunnels import BASELINE


@dataclass(frozen=True)
class Row:
    case: Case
    result: Summary | None
    trial_count: int
    baseline: Summary | None

    @property
    def percent_of_baseline(self) -> float | None:
        own, baseline = _usable(self.result), _usable(self.baseline)
        if own and baseline and own.throughput_bps is not None and baseline.throughput_bps:
            return 100 * own.throughput_bps / baseline.throughput_bps
        return None

    @property
    def added_rtt_ms(self) -> float | None:
        own, baseline = _usable(self.result), _usable(self.baseline)
        if own and baseline and own.rtt_ms is not None and baseline.rtt_ms is not None:
            return own.rtt_ms - baseline.rtt_ms
        return None


def compare(plan: Plan, results: Mapping[int, Summary], trial_counts: Mapping[int, int]) -> list[Row]:
    """One row for each case, in the plan's order. A case with no tunnel is its own baseline."""
    cases = plan.cases
    baselines = {case.baseline_key: results.get(case.number) for case in cases if case.tunnel == BASELINE}
    return [
        Row(
            case=case,
            result=results.get(case.number),
            trial_count=trial_counts.get(case.number, 0),
            baseline=baselines.get(case.baseline_key),
        )
        for case in cases
    ]


def _usable(result: Summary | None) -> Summary | None:
    if result and result.status in ("ok", "partial") and result.path_verified is not False:
        return result
    return None
