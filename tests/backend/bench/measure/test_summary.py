from datetime import UTC, datetime
from uuid import uuid4

import pytest
from pydantic import ValidationError

from backend.bench.analysis.statistics import Repeats
from backend.bench.measure.summary import summarise, trials_left
from backend.bench.results.caveats import beats_baseline
from backend.bench.results.conditions import Conditions
from backend.bench.results.reports import Result, Trial
from backend.bench.units import format_rate

NOW = datetime(2026, 1, 1, tzinfo=UTC)
BLANK = Result(
    id=uuid4(),
    measured_at=NOW,
    virtual=True,
    model={"name": "Test"},
    firmware={"distribution": "Test"},
    topology="forwarding",
    tunnel="none",
    traffic="tcp",
    status="failed",
    conditions=Conditions(link_speed_bps=100_000_000, precision_percent=2),
)


def summary(*rates_mbps, repeats=None, **figures):
    """None stands for a failed trial."""
    trials = [
        Trial(number=number, started_at=NOW, tool="iperf3", status="ok", throughput_bps=rate * 1e6, **figures)
        if rate
        else Trial(number=number, started_at=NOW, tool="iperf3", status="failed", message="It broke.")
        for number, rate in enumerate(rates_mbps, start=1)
    ]
    return summarise(BLANK, trials, repeats or Repeats(len(trials)))


def test_the_interval_is_students():
    result = summary(49, 50, 51, path_verified=True)

    # t(0.975, 2) = 4.3027, and the standard error is 1 / sqrt(3).
    assert (result.throughput_low_bps, result.throughput_bps) == pytest.approx((47.5159e6, 50e6), rel=1e-5)
    assert (result.status, result.path_verified, result.caveats) == ("ok", True, [])


def test_one_trial_has_no_interval():
    result = summary(50, path_verified=True)

    assert (result.throughput_low_bps, [each.code for each in result.caveats]) == (None, ["one-trial"])


def test_a_failed_trial_is_not_a_zero():
    result = summary(50, None, 52)

    assert (result.status, result.throughput_bps) == ("partial", 51e6)
    assert result.message == "2 of 3 trials gave a figure. It broke."


def test_no_good_trial_gives_no_figure():
    result = summary(None, None)

    assert (result.status, result.throughput_bps, result.measured_by) == ("failed", None, None)


def test_trials_stop_once_the_interval_is_narrow_enough():
    repeats = Repeats(10, precision_percent=2)
    steady, noisy = summary(50, 50.1, 50.2, repeats=repeats), summary(45, 50, 55, repeats=repeats)

    assert (steady.status, trials_left(steady.trials, repeats)) == ("ok", 0)
    assert (noisy.status, trials_left(noisy.trials, repeats)) == ("partial", 7)
    assert trials_left(summary(50, 50, repeats=repeats).trials, repeats) == 8


def test_a_result_that_never_settled_says_so():
    result = summary(45, 50, 55, 50, repeats=Repeats(4, precision_percent=2), path_verified=True)

    assert result.status == "ok"
    assert [each.text for each in result.caveats] == [
        "It never settled: after 4 trials the interval is ±17.1%, and the plan asks for ±2%."
    ]


@pytest.mark.parametrize("order", [1, -1])
def test_trials_that_disagree_on_the_bottleneck_do_not_make_a_lower_bound(order):
    (full,) = summary(94, bottleneck="link", link_utilisation_percent=100).trials
    (slack,) = summary(40, link_utilisation_percent=42).trials

    trials = [full, slack.model_copy(update={"number": 2})][::order]

    assert summarise(BLANK, trials, Repeats(2)).bottleneck is None


def test_percentiles_are_over_all_pings_and_need_enough_of_them():
    few, many = (summary(50, 50, rtt_samples_ms=list(range(1, count + 1))) for count in (10, 100))

    assert (few.rtt_p50_ms, few.rtt_p90_ms, few.rtt_p99_ms) == (5, 9, None)
    assert (many.rtt_p50_ms, many.rtt_p90_ms, many.rtt_p99_ms) == (50, 90, 99)


@pytest.mark.parametrize(
    ("own", "changes", "is_odd"),
    [
        ((60, 61, 62), {}, True),
        ((49, 51, 53), {}, False),
        ((53,), {}, False),
        ((60, 61, 62), {"payload_bytes": 8948}, False),
        ((60, 61, 62), {"conditions": Conditions(compression="lzo", payload="compressible")}, False),
        ((60, 61, 62), {"conditions": Conditions(compression="lzo", payload="random")}, True),
    ],
)
def test_beating_the_baseline_needs_an_explanation(own, changes, is_odd):
    baseline, tunnel = summary(49, 50, 51, payload_bytes=1448), summary(*own, payload_bytes=1400)

    assert bool(beats_baseline(tunnel.model_copy(update=changes), baseline)) == is_odd


def test_more_than_the_link_can_carry_is_flagged_and_not_blamed_on_it():
    result = summary(500, payload_bytes=1448)

    assert "above-link-speed" in [each.code for each in result.caveats]
    assert result.bottleneck is None


def test_a_refuted_path_forbids_ok():
    with pytest.raises(ValidationError, match="cannot be ok"):
        Result(**dict(summary(50)) | {"path_verified": False})


@pytest.mark.parametrize(
    ("rate_bps", "text"),
    [(759, "759 bit/s"), (9.564e6, "9.56 Mbit/s"), (99.97e6, "100 Mbit/s"), (999.7e6, "1.00 Gbit/s")],
)
def test_rates_have_three_digits_and_a_unit(rate_bps, text):
    assert format_rate(rate_bps) == text
