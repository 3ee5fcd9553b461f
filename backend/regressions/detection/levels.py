"""Which changes of a case's figures are worth telling, and on which side of them a later run lies."""

import math
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Literal

from backend.bench.analysis import changes
from backend.bench.analysis.changes import Change
from backend.bench.results.metrics import PACKET_RATE, THROUGHPUT
from backend.regressions.detection.readings import Reading
from backend.regressions.metrics import CPU_COST, WATCHED, WORKS
from backend.regressions.models import Finding

Side = Literal["before", "after"]

CPU_FLOOR_PERCENT = 10
CPU_FLOOR_CORES = 0.03
# As logarithms of a ratio.
VIRTUAL_FLOOR = math.log(2)
MIRROR_MARGIN = 0.1
LARGE = 0.1


def is_improvement(metric: str, before: float, after: float) -> bool:
    return (after < before) == (WATCHED[metric].better == "lower")


def size(before: float, after: float) -> float:
    return abs(math.log(after / before)) if before and after else math.inf


def clears_floor(metric: str, change: Change, new: Reading) -> bool:
    """Beyond the detector's own, which is a share of the figure."""
    # A virtual router's latency and CPU time include its waits for a busy host, which can last for several jobs.
    includes_waits = new.result.virtual and WATCHED[metric].better == "lower"
    if includes_waits and size(change.before, change.after) < VIRTUAL_FLOOR:
        return False
    difference = abs(change.after - change.before)
    if metric == CPU_COST:
        cores = difference * (new.result.throughput_bps or 0) / 1e9
        return abs(change.change_percent) >= CPU_FLOOR_PERCENT and cores >= CPU_FLOOR_CORES
    return difference >= WATCHED[metric].least_change


def without_mirrors(of_one_case: Mapping[str, Change], traffic_kind: str) -> list[str]:
    """The metrics that say more than that the case's rate has changed."""
    rates = [THROUGHPUT.field, PACKET_RATE.field][:: -1 if traffic_kind == "udp-search" else 1]
    if not (lead := next((metric for metric in rates if metric in of_one_case), None)):
        return list(of_one_case)
    rate = of_one_case[lead]

    def says_more(metric: str, change: Change) -> bool:
        if rate.after < rate.before and is_improvement(metric, change.before, change.after):
            return False
        return size(change.before, change.after) > size(rate.before, rate.after) + MIRROR_MARGIN

    return [metric for metric, change in of_one_case.items() if metric == lead or says_more(metric, change)]


def record(finding: Finding, change: Change, old: Reading, new: Reading) -> None:
    """Fills in the finding without saving it."""
    finding.before, finding.after = change.before, change.after
    finding.result_before, finding.result_after = old.result, new.result
    percents = [change.change_percent, change.low_percent, change.high_percent]
    finding.change_percent, finding.change_low_percent, finding.change_high_percent = (
        percent if math.isfinite(percent) else None for percent in percents
    )


def works_change(before: float, after: float) -> Change:
    return Change(1, before, after, math.nan, math.nan, math.nan)


def measure_again(finding: Finding, old: Sequence[Reading], new: Sequence[Reading]) -> bool:
    """Whether these runs show it beyond doubt. If so it takes their figures, without being saved."""
    before, after = ([each.values(finding.metric) for each in side] for side in (old, new))
    if finding.metric == WORKS:
        seen = [{run[0] for run in side} for side in (before, after)]
        is_steady = seen == [{finding.before}, {finding.after}]
        change = works_change(finding.before, finding.after) if is_steady else None
    else:
        change = changes.confirm(before, after)
    if not change or (change.after > change.before) != (finding.after > finding.before):
        return False
    if stands := clears_floor(finding.metric, change, new[-1]):
        record(finding, change, old[-1], new[-1])
    return stands


def side_of(finding: Finding, reading: Reading, scale: float = 1) -> Side | None:
    if not (trials := reading.values(finding.metric)):
        return None
    if finding.metric == WORKS:
        return "after" if trials[0] == finding.after else "before"
    return changes.side_of(trials, finding.before * scale, finding.after * scale)


def sides_since(finding: Finding, later: Sequence[Reading], setup: str | None) -> dict[int, Side | None]:
    """By run, for the case's readings from the change on. `setup` is the one in which the finding was measured.

    Another set-up has other levels. Its earliest build stands for the level after the change.
    """
    scales = {setup: 1.0}
    sides: dict[int, Side | None] = {}
    for reading in later:
        if (trials := reading.values(finding.metric)) and reading.setup not in scales:
            scales[reading.setup] = median(trials) / finding.after if finding.after else 1
        sides[reading.run.pk] = side_of(finding, reading, scales.get(reading.setup, 1))
    return sides


def deciding(findings: Sequence[Finding]) -> list[Finding]:
    """The large ones or else the largest, since noise too easily moves a small one to the other side."""
    sizes = {each: size(each.before, each.after) for each in findings}
    return [each for each in findings if sizes[each] >= LARGE] or [max(findings, key=sizes.__getitem__)]
