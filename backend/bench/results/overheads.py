"""A plan's cases, each beside the same traffic with no tunnel."""

from collections.abc import Mapping
from dataclasses import dataclass

from backend.bench.analysis.differences import BOUNDS, Bound
from backend.bench.plans import Case, Plan
from backend.bench.results.metrics import rates_are_lower_bounds
from backend.bench.results.reports import Summary, is_usable
from backend.bench.tunnels import BASELINE


@dataclass(frozen=True)
class CaseResult:
    case: Case
    result: Summary | None
    trial_count: int
    baseline: Summary | None

    @property
    def percent_of_baseline(self) -> float | None:
        """None where the test's limits leave nothing to say. See `percent_bound`."""
        own, baseline = _usable(self.result), _usable(self.baseline)
        if not (own and baseline and own.throughput_bps is not None and baseline.throughput_bps):
            return None
        percent = 100 * own.throughput_bps / baseline.throughput_bps
        bound = self.percent_bound
        return None if bound == "open" or (bound == "at-most" and percent >= 100) else percent

    @property
    def percent_bound(self) -> Bound:
        if not (self.result and self.baseline) or self.case.tunnel == BASELINE:
            return "exact"
        if self.result.bottleneck == self.baseline.bottleneck == "link":
            return "exact"  # what the tunnel's headers cost on this link
        return BOUNDS[rates_are_lower_bounds(self.result), rates_are_lower_bounds(self.baseline)]

    @property
    def percent_words(self) -> str | None:
        if (percent := self.percent_of_baseline) is None:
            return None
        bound = {"at-least": "at least ", "at-most": "at most "}.get(self.percent_bound, "")
        return f"{bound}{percent:.{0 if percent >= 10 else 1}f}%"

    @property
    def added_rtt_ms(self) -> float | None:
        own, baseline = _usable(self.result), _usable(self.baseline)
        if own and baseline and own.rtt_ms is not None and baseline.rtt_ms is not None:
            return own.rtt_ms - baseline.rtt_ms
        return None


def compare(plan: Plan, results: Mapping[int, Summary], trial_counts: Mapping[int, int]) -> list[CaseResult]:
    """One row for each case, in the plan's order. A case with no tunnel is its own baseline."""
    cases = plan.cases
    baselines = {case.baseline_key: results.get(case.number) for case in cases if case.tunnel == BASELINE}
    return [
        CaseResult(
            case=case,
            result=results.get(case.number),
            trial_count=trial_counts.get(case.number, 0),
            baseline=baselines.get(case.baseline_key),
        )
        for case in cases
    ]


def _usable(result: Summary | None) -> Summary | None:
    return result if result and is_usable(result) else None
