"""Every figure here is made up."""

import random
import re

import pytest
from django.urls import reverse

from backend.regressions.detection.pipeline import advance
from backend.regressions.detection.readings import history, readings
from backend.regressions.models import Recheck
from backend.results.models import Result
from tests.support.judging import SLOW, Bench, span
from tests.support.records import make_plan
from tests.support.regressions import case_key, changed, end, make_run, result_of

pytestmark = pytest.mark.slow
NEW_SERVER = {"conditions": {"devices": {"server": {"kernel": "6.12.0"}}}}


def test_a_step_in_snapshots_is_one_regression_however_many_nights_follow(bench):
    *_, good = bench.nights(5)
    bad, *_ = bench.nights(6, SLOW)
    assert span(bench.regression) == ("confirmed", good, bad)
    assert bench.measured("confirm") == [good, bad, good, bad]
    assert bench.told == ["confirmed"]
    finding = bench.regression.findings.get()
    assert (finding.metric, finding.change_percent) == ("throughput_bps", pytest.approx(-45))
    assert finding.change_low_percent < -45 < finding.change_high_percent


def test_unchanged_builds_with_stray_trials_raise_nothing(bench):
    bench.nights(3)
    bench.nights(3, {"wireguard": [200e6, 201e6, 90e6, 199e6, 200e6]})
    assert (bench.regressions, bench.measured("confirm")) == ([], [])


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_small_step_in_noise_is_one_regression(bench, seed):
    noise = random.Random(seed)
    builds = []
    for level in [200e6] * 8 + [184e6] * 8:
        builds.append(build := bench.build())
        nights = [level * noise.gauss(1, 0.012) for _ in range(9)]
        bench.strays[build] = [
            {"wireguard": [each * noise.gauss(1, 0.01) for _ in range(4)]} for each in nights
        ]
        bench.night(build)
    assert span(bench.regression) == ("confirmed", builds[7], builds[8])


def test_a_candidate_is_compared_with_stable_from_the_second_release_on(bench):
    stable = bench.night(bench.build(version="22.03.5"))
    bench.night(bench.build({"wireguard": 500e6}))
    candidate = bench.night(bench.build(SLOW, "23.05.0-rc2"))
    assert span(bench.regression) == ("confirmed", stable, candidate)


def test_releases_measured_newest_first_are_compared_too(bench):
    old, new = bench.build(version="24.10.7"), bench.build(SLOW, "25.12.5")
    bench.night(new)
    bench.night(old)
    assert span(bench.regression) == ("confirmed", old, new)


def test_a_late_release_of_old_stable_is_compared_with_its_own_series(bench):
    bench.night(bench.build(version="24.10.7"))
    bench.night(bench.build(SLOW, "25.12.5"))
    good = bench.night(bench.build(version="24.10.8"))
    assert len(bench.regressions) == 1
    bad = bench.night(bench.build(SLOW, "24.10.9"))
    assert span(bench.regressions[1]) == ("confirmed", good, bad)


@pytest.mark.parametrize(("late", "last", "count"), [(SLOW, SLOW, 2), ({"wireguard": 300e6}, {}, 1)])
def test_old_stables_late_releases_neither_hide_nor_invent_a_change_in_stable(bench, late, last, count):
    story = [("24.10.7", {}), ("25.12.0", {}), ("24.10.8", late), ("24.10.9", late), ("25.12.1", last)]
    builds = [bench.night(bench.build(rates, version)) for version, rates in story]
    spans = [("confirmed", builds[0], builds[2]), ("confirmed", builds[1], builds[4])]
    assert list(map(span, bench.regressions)) == spans[:count]


def test_each_snapshot_channel_is_a_line_of_its_own(bench):
    for _ in range(3):
        bench.night(bench.build())
        bench.night(bench.build(SLOW, "24.10-SNAPSHOT"))
    assert bench.regressions == []


@pytest.mark.parametrize("earlier_nights", [1, 5])
def test_one_bad_night_costs_two_turns_and_does_not_come_back(bench, earlier_nights):
    *_, good = bench.nights(earlier_nights)
    unlucky = bench.build()
    bench.strays[unlucky] = [SLOW]
    bench.night(unlucky)
    bench.nights(4)
    assert span(bench.regression) == ("not-reproduced", good, unlucky)
    assert (bench.measured("confirm"), bench.told) == ([good, unlucky] * 2, [])


def test_a_lab_that_slows_every_build_does_not_come_back(bench):
    bench.truth |= dict.fromkeys(bench.nights(5), SLOW)
    bench.nights(6, SLOW)
    assert (bench.regression.state, bench.told) == ("not-reproduced", [])


@pytest.mark.parametrize("change", ["server", "wiring"])
def test_a_changed_testbed_raises_no_alarm(bench, change):
    *_, last = earlier = bench.nights(4)
    bench.truth |= dict.fromkeys(earlier, SLOW)
    if change == "server":
        bench.facts = NEW_SERVER
    else:
        bench.subscription.testbed.link_speed_bps = 100_000_000
        bench.subscription.testbed.save()
    bench.nights(4, SLOW)
    assert (bench.regressions, bench.measured("confirm"), Recheck.objects.count()) == ([], [last], 0)


def test_a_regression_that_a_faster_server_hides_is_found(bench):
    *_, good = bench.nights(3)
    bench.facts, bench.truth[good] = NEW_SERVER, {"wireguard": 400e6}
    bad = bench.night(bench.build())
    assert span(bench.regression) == ("confirmed", good, bad)


def test_a_recheck_that_keeps_failing_is_given_up(bench):
    old = bench.night(bench.build())
    bench.facts, bench.failures[old] = NEW_SERVER, {"message": "No route to host."}
    bench.nights(5, SLOW)
    assert (bench.regressions, bench.measured("confirm"), Recheck.objects.count()) == ([], [old] * 3, 0)


def test_cases_that_change_together_are_one_regression_and_the_other_way_another(bench):
    bench = Bench(make_plan(tunnels=["none", "gre", "wireguard"]))
    bench.nights(1)
    bench.nights(1, SLOW | {"none": 700e6, "gre": 150e6})
    by_direction = {
        each.is_improvement: {tunnel for tunnel, _ in changed(each)} for each in bench.regressions
    }
    assert by_direction == {False: {"none", "wireguard"}, True: {"gre"}}
    assert bench.told == ["confirmed", "confirmed"]


def figures(mbit=200, **more):
    return {"wireguard": {"throughput_bps": mbit * 1e6} | more}


@pytest.mark.parametrize(
    ("before", "after", "metrics"),
    [
        (figures(busy_percent=40), figures(busy_percent=60), ["cpu_s_per_gbit"]),
        (figures(busy_percent=99), figures(110, busy_percent=99), ["throughput_bps"]),
        (figures(busy_percent=40), figures(180, busy_percent=90), ["cpu_s_per_gbit", "throughput_bps"]),
        (figures(busy_percent=2), figures(busy_percent=3), []),
        (figures(rtt_ms=5), figures(rtt_ms=9), ["rtt_ms"]),
        (figures(rtt_ms=0.3), figures(rtt_ms=0.4), []),
        (figures(rtt_ms=40), figures(110, rtt_ms=5), ["throughput_bps"]),
        (figures(rtt_ms=40), figures(100, rtt_ms=80), ["throughput_bps"]),
        (figures(packet_rate_pps=20e3), figures(packet_rate_pps=15e3), ["packet_rate_pps"]),
    ],
)
def test_a_figure_counts_where_it_says_more_than_throughput(bench, before, after, metrics):
    bench.nights(1, before)
    bench.nights(1, after)
    found = [(each.is_improvement, each.state, changed(each)) for each in bench.regressions]
    assert found == [(False, "confirmed", [("wireguard", metric) for metric in metrics])] * bool(metrics)


def test_a_rise_from_zero_has_no_percentage_anywhere(bench, client):
    bench.nights(1, figures(rtt_ms=0))
    bench.nights(1, figures(rtt_ms=5))
    pk = bench.regression.pk
    [finding] = client.get(f"/api/v1/regressions/{pk}").json()["findings"]
    assert [value for name, value in finding.items() if name.endswith("percent")] == [None] * 3
    page = client.get(reverse("regression", args=[pk])).text
    assert "latency rose on" in page
    assert not re.search(r"\b(inf|nan)\b", page + bench.regression.announcements.get().text, re.IGNORECASE)


def test_a_search_is_judged_by_its_packet_rate(bench):
    bench = Bench(make_plan(tunnels=["wireguard"], traffic=[{"kind": "udp-search", "direction": "upload"}]))
    bench.nights(1)
    bench.nights(1, SLOW)
    assert changed(bench.regression) == [("wireguard", "packet_rate_pps")]


@pytest.mark.parametrize("tunnels", [["none", "wireguard"], ["wireguard"]])
def test_a_case_that_stops_working_is_confirmed_and_fixed(bench, tunnels):
    bench = Bench(make_plan(tunnels=tunnels, traffic=[{"kind": "tcp", "direction": "upload"}]))
    good, (bad, _) = bench.night(bench.build()), bench.nights(2, {"wireguard": None})
    assert span(bench.regression) == ("confirmed", good, bad)
    assert changed(bench.regression) == [("wireguard", "works")]
    assert bench.regression.findings.get().change_percent is None
    fix, _ = bench.nights(2)
    assert (bench.regression.fixed_in, bench.told) == (fix, ["confirmed", "fixed"])


def test_a_case_that_comes_back_slower_is_a_regression_of_its_own(bench):
    good = bench.night(bench.build())
    broken = bench.night(bench.build({"wireguard": None}))
    slow, _ = bench.nights(2, SLOW)
    assert [span(each) for each in bench.regressions] == [("fixed", good, broken), ("confirmed", good, slow)]


def test_a_case_that_begins_to_work_is_an_improvement(bench):
    bench.nights(1, {"wireguard": None})
    bench.nights(1)
    assert (bench.regression.is_improvement, bench.regression.state) == (True, "confirmed")


@pytest.mark.parametrize(
    ("state", "fields"), [("failed", {"message": "The server cannot be reached."}), ("cancelled", {})]
)
def test_a_job_that_the_lab_ended_is_no_evidence(bench, state, fields):
    bench.nights(1)
    end(make_run(bench.build(), {"wireguard": None, "none": 1e6}), state, **fields)
    advance()
    assert bench.regressions == []


@pytest.mark.parametrize("every_case_failed", [True, False])
def test_a_job_without_figures_counts_by_its_code_and_not_its_words(bench, every_case_failed):
    run = make_run(bench.build(), {"wireguard": None, "none": None})
    message = "In other words." if every_case_failed else "No case gave a figure."
    end(run, "failed", message=message, every_case_failed=every_case_failed)
    assert len(readings(bench.runs)) == 2 * every_case_failed


@pytest.mark.parametrize("firmware", [{"revision": "r1-0000000"}, {"image_sha256": "f" * 64}])
def test_results_of_another_firmware_do_not_count(bench, firmware):
    bench.nights(1)
    make_run(bench.build(), SLOW, firmware=firmware)
    advance()
    assert bench.regressions == []


def test_a_history_has_one_reading_for_each_build_and_no_withdrawn_one(bench):
    first, second, third = bench.builds(3)
    runs = [
        make_run(build, rates) for build, rates in [(second, SLOW), (first, {}), (second, {}), (third, {})]
    ]
    Result.objects.filter(job_result__job=runs[3].job).update(visibility="withdrawn")
    found = history(bench.subscription, "SNAPSHOT", case_key(result_of(runs[0])), "throughput_bps")
    assert [each.run for each in found] == [runs[1], runs[2]]


@pytest.mark.parametrize(
    ("virtual", "after", "metrics"),
    [
        (False, figures(busy_percent=21, rtt_ms=18), ["cpu_s_per_gbit", "rtt_ms"]),
        (True, figures(busy_percent=21, rtt_ms=18), []),
        (True, figures(busy_percent=70, rtt_ms=25), ["cpu_s_per_gbit", "rtt_ms"]),
    ],
)
def test_a_virtual_routers_cpu_cost_and_latency_must_double_or_halve(bench, virtual, after, metrics):
    for rates in (figures(busy_percent=30, rtt_ms=10), after):
        make_run(bench.build(), rates, virtual=virtual)
    advance()
    assert sorted(each.metric for found in bench.regressions for each in found.findings.all()) == metrics


def test_cpu_cost_is_core_seconds_for_each_gbit(bench):
    run = make_run(bench.build(), figures(250, busy_percent=50))
    [reading] = readings(bench.runs, [case_key(result_of(run))])
    assert reading.values("cpu_s_per_gbit") == pytest.approx([2, 2, 2])


def test_a_run_of_the_installed_firmware_is_not_judged(bench):
    for rates in ({}, SLOW):
        make_run(bench.build(), rates)
    bench.runs.update(build=None)
    advance()
    assert (bench.regressions, bench.runs.filter(is_judged=False).count()) == ([], 0)
