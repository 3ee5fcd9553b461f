"""From a case's trials to its result."""

import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from backend.bench.analysis.statistics import Repeats, percentile
from backend.bench.devices.testbeds import Place
from backend.bench.measure.bottlenecks import find_bottleneck
from backend.bench.results.caveats import judge
from backend.bench.results.metrics import METRICS, THROUGHPUT, Bottleneck, CoreLoad, DeviceLoad, Metric
from backend.bench.results.reports import Result, Status, Trial
from backend.bench.units import counted

# A case that fails this often is given up, since each failure can take a whole timeout.
MAX_FAILED_TRIALS = 2
# Nobody chooses a tunnel by less, and 2% of a round trip on a wire is below what ping resolves.
RTT_CLOSE_ENOUGH_MS = 0.05


def trials_left(trials: Sequence[Trial], repeats: Repeats) -> int:
    """At most."""
    failed = [trial for trial in trials if trial.status == "failed"]
    is_hopeless = len(failed) >= MAX_FAILED_TRIALS or any(trial.working_mtu for trial in failed)
    return 0 if is_hopeless or _is_settled(trials, repeats) else max(repeats.most - len(trials), 0)


def summarise(blank: Result, trials: list[Trial], repeats: Repeats, problem: str | None = None) -> Result:
    """Fill in `blank`, which says what was measured and under which conditions. Only good trials count."""
    good = [trial for trial in trials if trial.status == "ok"]
    figures = {name: value for each in METRICS.values() for name, value in _figures(each, good, repeats)}
    payloads = _known(trial.payload_bytes for trial in good)
    problem = problem or next((trial.message for trial in reversed(trials) if trial.status == "failed"), None)
    is_settled = _is_settled(trials, repeats)
    is_whole = len(good) == len(trials) and (is_settled or len(good) >= repeats.most)
    status: Status = "ok" if is_whole else "partial" if good else "failed"
    result = blank.model_copy(
        update={
            "measured_at": next(filter(None, (trial.started_at for trial in trials)), None)
            if trials
            else blank.measured_at,
            "status": status,
            "message": _message(status, len(good), max(repeats.fewest, len(trials)), problem),
            **figures,
            "measured_by": "receiver" if figures[THROUGHPUT.field] else None,
            "payload_bytes": int(statistics.median_low(payloads)) if payloads else None,
            "load": _mean_load(good),
            "path_verified": _path_verified(trials),
            "trials": trials,
        }
    )
    result = result.model_copy(update={"bottleneck": _bottleneck(result, good)})
    never_settled = bool(repeats.precision_percent) and not is_settled and len(trials) >= repeats.most
    return Result(**dict(result) | {"caveats": judge(result, never_settled=never_settled)})


def _figures(metric: Metric, good: list[Trial], repeats: Repeats) -> Iterator[tuple[str, float | None]]:
    values = _known(map(metric.value, good))
    if metric.interval_fields:
        yield from zip((metric.field, *metric.interval_fields), repeats.estimate(values), strict=True)
    else:
        yield metric.field, _mean(values)
    samples = [each for trial in good for each in getattr(trial, metric.samples)] if metric.samples else []
    for percent, field in metric.percentile_fields.items():
        yield field, percentile(samples, percent)


def _is_settled(trials: Sequence[Trial], repeats: Repeats) -> bool:
    good = [trial for trial in trials if trial.status == "ok"]
    if rates := _known(trial.throughput_bps for trial in good):
        return repeats.is_settled(rates)
    return repeats.is_settled(_known(trial.rtt_ms for trial in good), RTT_CLOSE_ENOUGH_MS)


def _bottleneck(result: Result, good: list[Trial]) -> Bottleneck | None:
    """What most trials had. If they disagree, their mean load decides."""
    for bottleneck, count in Counter(trial.bottleneck for trial in good).most_common(1):
        if 2 * count > len(good):
            return bottleneck
    return find_bottleneck(result.load, result.link_utilisation_percent)


def _known(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]


def _mean(values: Iterable[float | None]) -> float | None:
    known = _known(values)
    return statistics.fmean(known) if known else None


def _mean_load(trials: list[Trial]) -> dict[Place, DeviceLoad]:
    loads: dict[Place, list[DeviceLoad]] = {}
    for trial in trials:
        for place, load in trial.load.items():
            loads.setdefault(place, []).append(load)
    return {
        place: DeviceLoad(
            cores=[
                _mean_core(core) for core in zip(*(load.cores for load in each if load.cores), strict=False)
            ],
            busiest_process_percent=_mean(load.busiest_process_percent for load in each),
            temperature_c=max(_known(load.temperature_c for load in each), default=None),
        )
        for place, each in loads.items()
    }


def _mean_core(samples: Sequence[CoreLoad]) -> CoreLoad:
    means = {name: _mean(getattr(each, name) for each in samples) for name in CoreLoad.model_fields}
    return CoreLoad.model_validate({name: round(mean, 1) for name, mean in means.items() if mean is not None})


def _message(status: Status, good: int, tried: int, problem: str | None) -> str | None:
    if status == "partial":
        if good >= tried:
            stopped = f"It stopped after {counted(good, 'trial')}, before its interval was narrow enough."
            return f"{stopped} {problem or ''}".strip()
        return f"{good} of {counted(tried, 'trial')} gave a figure. {problem or ''}".strip()
    return problem if status == "failed" else None


def _path_verified(trials: list[Trial]) -> bool | None:
    if any(trial.path_verified is False for trial in trials):
        return False
    proofs = [trial.path_verified for trial in trials if trial.status == "ok"]
    return True if proofs and all(proofs) else None
