"""What is known of the studies must come out of the stored results, through the product's own code."""

import json

import pytest
from click.testing import CliRunner

from backend.bench.analysis import cost_model
from backend.public.models import ModelSummary
from backend.public.studies.conclusions import factorial_sections, implied_packet_rate_pps, levels_of
from backend.public.studies.predictions import predictions_for
from backend.public.studies.transcripts import stored_results, studies
from backend.results.aggregates.refresh import refresh_all
from workers.cli.main import main

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("published")]

SHARES = {
    "throughput_mbps": [(["cipher"], 84.41), (["transport"], 7.75), (["transport", "cipher"], 3.99)],
    "rtt_ms": [(["transport"], 86.16), (["payload"], 3.91), (["transport", "payload"], 3.82)],
}
# The paper's Table 5.
ALIASES = (
    "A BCDE,B ACDE,C ABDE,D ABCE,AB CDE,AC BDE,AD BCE,BC ADE,BD ACE,CD ABE,DE ABC,CE ABD,BE ACD,AE BCD,E ABCD"
)


def stored(slug):
    return stored_results(studies()[slug])


def test_the_factorial_designs_shares_and_aliases():
    throughput, round_trip, _ = (each.analysis for each in factorial_sections(stored("wrt54gl-factorial")))
    assert (throughput.mean, throughput.effects[0].effect) == pytest.approx((5.20625, -1.77))
    for analysis, expected in zip((throughput, round_trip), SHARES.values(), strict=True):
        assert [(list(each.factors), round(each.percent, 2)) for each in analysis.effects[:3]] == expected
        assert (analysis.defining_relation, analysis.error_percent) == ("I = ABCDE", None)
        assert {" ".join([each.letters, *each.aliases]) for each in analysis.effects} == set(
            ALIASES.split(",")
        )


def test_the_same_through_the_effects_command(tmp_path):
    lines = ["device,transport,cipher,compression,payload,throughput_mbps,jitter_ms,rtt_ms"]
    for _, row in stored("wrt54gl-factorial"):
        figures = row.throughput_bps / 1e6, row.jitter_ms, row.conditions["idle_rtt_ms"]
        lines.append(",".join([*levels_of(row), *map(str, figures)]))
    (file := tmp_path / "runs.csv").write_text("\n".join(lines))

    def run(*arguments):
        return CliRunner().invoke(main, ["effects", str(file), "--response", *arguments]).stdout

    for response, expected in SHARES.items():
        effects = json.loads(run(response, "--json"))["effects"]
        assert [(each["factors"], round(each["percent"], 2)) for each in effects[:3]] == expected
    answer = json.loads(run("throughput_mbps", "--json"))
    assert (answer["mean"], answer["effects"][0]["effect"]) == pytest.approx((5.20625, -1.77))
    assert "I = ABCDE" in run("throughput_mbps")


def test_packet_rates_follow_from_throughput_and_payload():
    large, _, small, _ = stored("wr841n-v8-forwarding")[:4]
    rates = [(round(implied_packet_rate_pps(each)), each.result.packet_rate_pps) for each in (large, small)]
    assert rates == [(8132, 8129), (28618, 28590)]
    assert (large.is_lower_bound, small.is_lower_bound) == (True, False)


def test_the_costs_of_a_packet_and_the_links_cap():
    refresh_all()
    sweeps = {
        each.example.tunnel: each for model in ModelSummary.objects.all() for each in predictions_for(model)
    }
    assert len(sweeps) == 8
    known = {"openvpn": (333, 58.7), "pptp": (152, 42.6), "l2tpv3": (105, 24.1), "ipsec": (126, 35.1)}
    for tunnel, costs in known.items():
        sweep = sweeps[tunnel]
        assert (round(sweep.per_packet_us), round(sweep.per_byte_ns, 1), len(sweep.samples)) == (*costs, 7)
        assert sweep.worst_error_percent < 4
    uncapped = {
        name: max(cost_model.leave_one_out_percent(sweeps[name].samples)) for name in ("ipip", "gre", "fou")
    }
    assert (round(min(uncapped.values())), round(max(uncapped.values()))) == (20, 32)
    for tunnel, error_percent in uncapped.items():
        sweep = sweeps[tunnel]
        assert sweep.worst_error_percent < 0.6 * error_percent
        assert sweep.median_error_percent < 2
        assert sweep.forecast(1400).prediction.is_lower_bound
        assert not sweep.voip.prediction.is_lower_bound
