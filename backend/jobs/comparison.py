"""A job's cases, each beside the same traffic with no tunnel."""

from dataclasses import dataclass

from django.db.models import Count

from backend.bench.plans import Case
from backend.bench.reports import Summary
from backend.jobs.models import Job
from backend.results.export import to_summary

BASELINE_TUNNEL = "none"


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


def job_rows(job: Job) -> list[Row]:
    """One row for each case, in the plan's order. A case with no tunnel is its own baseline."""
    links = job.job_results.select_related("result__model", "result__firmware").annotate(
        trial_count=Count("result__trials")
    )
    results = {link.case_number: to_summary(link.result) for link in links}
    trial_counts = {link.case_number: link.trial_count for link in links}
    cases = job.bench_plan().cases
    baselines = {
        (case.topology, case.traffic): results.get(case.number)
        for case in cases
        if case.tunnel == BASELINE_TUNNEL
    }
    return [
        Row(
            case=case,
            result=results.get(case.number),
            trial_count=trial_counts.get(case.number, 0),
            baseline=baselines.get((case.topology, case.traffic)),
        )
        for case in cases
    ]


def _usable(result: Summary | None) -> Summary | None:
    if result and result.status in ("ok", "partial") and result.path_verified is not False:
        return result
    return None
