from datetime import UTC, datetime
from uuid import uuid4

import pytest
from pydantic import ValidationError

from backend.bench.reports import Conditions, Result, Trial
from backend.bench.summary import summarise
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
    conditions=Conditions(link_speed_bps=100_000_000),
)


def summary(*rates_mbps, repeats=None, **figures):
    """None stands for a failed trial."""
    trials = [
        Trial(number=number, started_at=NOW, tool="iperf3", status="ok", throughput_bps=rate * 1e6, **figures)
        if rate
        else Trial(number=number, started_at=NOW, tool="iperf3", status="failed", message="It broke.")
        for number, rate in enumerate(rates_mbps, start=1)
    ]
    return summarise(BLANK, trials, repeats or len(trials))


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


@pytest.mark.parametrize(
    ("rate_mbps", "payload_bytes", "bottleneck"),
    [(94.1, 1448, "link"), (90.7, 1368, "link"), (49.4, 88, "link"), (80, 1448, None), (30, 88, None)],
)
def test_a_full_link_is_named_as_the_limit(rate_mbps, payload_bytes, bottleneck):
    assert summary(rate_mbps, payload_bytes=payload_bytes).bottleneck == bottleneck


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
