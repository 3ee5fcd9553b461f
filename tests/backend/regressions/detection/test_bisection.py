"""Every figure here is made up."""

import math

import pytest
from django.db import transaction
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from backend.inventory.models import Image
from backend.regressions.detection import states
from backend.regressions.detection.pipeline import advance
from tests.support.judging import SLOW, Bench, span
from tests.support.records import make_plan, make_user
from tests.support.regressions import changed, close_nights

pytestmark = pytest.mark.slow


def line(bench, good, bad, figures=SLOW):
    """Only the first has been measured."""
    builds = bench.builds(good) + bench.builds(bad, figures)
    bench.night(builds[0])
    return builds


@pytest.mark.parametrize("figures", [SLOW, {"wireguard": None}, {"wireguard": 300e6}])
def test_it_names_the_first_build_with_the_change_and_tells_once(bench, figures):
    builds = line(bench, 6, 3, figures)
    bench.night(builds[-1])
    bench.nights(2, figures)
    regression = bench.regression
    assert span(regression) == ("confirmed", builds[5], builds[6])
    assert (regression.is_bisected, regression.skipped.count(), bench.told) == (True, 0, ["confirmed"])
    assert len(set(bench.measured("bisect"))) <= math.log2(8)
    finding = regression.findings.get()
    revisions = finding.result_before.firmware.revision, finding.result_after.firmware.revision
    assert revisions == (builds[5].revision, builds[6].revision)


def test_it_is_told_when_the_night_closes_first_and_not_again(bench):
    builds = line(bench, 3, 6)
    bench.night(builds[-1], jobs=5)
    assert (bench.regression.state, bench.told) == ("confirmed", [])
    close_nights(bench.subscription)
    advance()
    assert (bench.regression.is_bisected, bench.told) == (False, ["confirmed"])
    told = bench.regression.announcements.get()
    assert f"between {builds[0]} and " in told.title
    assert "may still narrow" in told.text
    bench.night()
    assert (span(bench.regression), bench.told) == (("confirmed", builds[2], builds[3]), ["confirmed"])


@pytest.mark.parametrize(
    ("trouble", "jobs"),
    [("never-returned", 1), ("old-image", 1), ("packages", 2), ("broken", 2), ("halfway", 2), ("evicted", 0)],
)
def test_a_build_that_cannot_be_judged_is_skipped_and_named(bench, trouble, jobs):
    builds = line(bench, 2, 3)
    odd = builds[2]
    if trouble == "evicted":
        Image.objects.filter(pk=odd.image_id).update(is_kept=False)
    elif trouble in ("broken", "halfway"):
        bench.truth[odd] = {"wireguard": 148e6 if trouble == "halfway" else None}
    else:
        bench.failures[odd] = {"flash_failure": trouble}
    bench.night(builds[-1])
    bench.nights(2, SLOW)
    assert span(bench.regression) == ("confirmed", builds[1], builds[3])
    assert (list(bench.regression.skipped.all()), bench.measured("bisect").count(odd)) == ([odd], jobs)


def test_an_operator_can_have_skipped_builds_tried_again(bench):
    builds = line(bench, 1, 2)
    bench.failures[builds[1]] = {"flash_failure": "old-image"}
    bench.night(builds[-1])
    bench.failures.clear()
    states.retry(bench.regression, make_user())
    bench.work()
    assert span(bench.regression) == ("confirmed", builds[0], builds[1])
    assert (bench.regression.skipped.count(), bench.told) == (0, ["confirmed"])


@pytest.mark.parametrize(("good", "stray"), [(7, SLOW), (2, {})])
def test_a_stray_run_blames_no_innocent_build(bench, good, stray):
    builds = line(bench, good, 9 - good)
    bench.strays[builds[4]] = [stray]
    bench.night(builds[-1])
    assert span(bench.regression) == ("confirmed", builds[good - 1], builds[good])


def test_two_causes_in_one_range_become_two_regressions(bench):
    bench = Bench(make_plan(tunnels=["gre", "wireguard"], traffic=[{"kind": "tcp", "direction": "upload"}]))
    both = SLOW | {"gre": 60e6}
    builds = line(bench, 2, 4) + bench.builds(3, both)
    bench.night(builds[-1])
    bench.nights(2, both)
    assert [(span(each), changed(each)) for each in bench.regressions] == [
        (("confirmed", builds[1], builds[2]), [("wireguard", "throughput_bps")]),
        (("confirmed", builds[5], builds[6]), [("gre", "throughput_bps")]),
    ]
    assert bench.told == ["confirmed", "confirmed"]


def test_a_backport_to_old_stable_is_not_blamed_for_a_new_series(bench):
    good = bench.night(bench.build(version="24.10.7"))
    bad = bench.build(SLOW, "25.12.0")
    bench.build(SLOW, "24.10.8")
    bench.night(bad)
    assert (span(bench.regression), bench.measured("bisect")) == (("confirmed", good, bad), [])


def test_a_changed_server_stops_it(bench):
    builds = line(bench, 6, 3)
    bench.night(builds[-1], jobs=4)
    bench.facts = {"conditions": {"devices": {"server": {"cpu": "Slower"}}}}
    bench.truth |= dict.fromkeys(builds[:6], SLOW)
    bench.work()
    assert span(bench.regression) == ("confirmed", builds[0], builds[-1])
    assert "testbed has changed" in bench.regression.message


@settings(max_examples=6, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.integers(1, 7), st.integers(1, 7), st.sets(st.integers(1, 12), max_size=4), st.floats(0.3, 0.9))
def test_the_range_is_the_narrowest_that_working_builds_allow(db, good, bad, unbootable, share):
    with transaction.atomic():
        bench = Bench()
        builds = line(bench, good, bad, {"wireguard": 200e6 * share})
        bench.failures = {
            each: {"flash_failure": "old-image"} for at, each in enumerate(builds[:-1]) if at in unbootable
        }
        bench.night(builds[-1])
        old = [each for each in builds[:good] if each not in bench.failures][-1]
        new = next(each for each in builds[good:] if each not in bench.failures)
        assert span(bench.regression) == ("confirmed", old, new)
        assert list(bench.regression.skipped.all()) == builds[builds.index(old) + 1 : builds.index(new)]
        assert bench.told == ["confirmed"]
        transaction.set_rollback(True)
