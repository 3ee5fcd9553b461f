"""Every figure here is made up."""

import pytest

from backend.regressions.detection.pipeline import advance
from backend.regressions.detection.releases import verdicts, versions
from backend.results.models import Result
from tests.support.judging import SLOW
from tests.support.regressions import make_regression, make_run

pytestmark = pytest.mark.slow
BROKEN = {"wireguard": None}


def wireguard(version):
    [outcome] = [each.outcome for each in verdicts(version) if each.case.tunnel == "wireguard"]
    return outcome


@pytest.mark.parametrize(
    "story",
    [
        [
            ("23.05.0", {}, "not-compared"),
            ("23.05.1", {}, "unchanged"),
            ("23.05.2", {"wireguard": 300e6}, "faster"),
        ],
        [
            ("23.05.0", {}, "not-compared"),
            ("23.05.1", SLOW, "slower"),
            ("23.05.2", SLOW, "unchanged"),
            ("23.05.3", {}, "faster"),
        ],
        [("22.03.5", {}, "not-compared"), ("23.05.0-rc2", SLOW, "slower"), ("23.05.0", SLOW, "slower")],
        [("22.03.5", {}, "not-compared"), ("23.05.0-rc2", SLOW, "slower"), ("23.05.0", {}, "unchanged")],
        [("23.05.0", {}, "not-compared"), ("23.05.1", BROKEN, "broken"), ("23.05.2", BROKEN, "broken")],
        [("23.05.0", BROKEN, "not-run"), ("23.05.1", BROKEN, "not-run")],
    ],
)
def test_each_release_is_judged_against_the_one_before(bench, story):
    for version, figures, _ in story:
        bench.night(bench.build(figures, version))
    bench.night()
    assert [wireguard(version) for version, _, _ in story] == [outcome for _, _, outcome in story]


@pytest.mark.parametrize("figures", [SLOW, BROKEN])
def test_a_suspicion_is_only_that(bench, figures):
    make_run(bench.build(version="23.05.0"))
    make_run(bench.build(version="23.05.1"), figures)
    assert wireguard("23.05.1") in ("not-compared", "not-run")
    advance()
    assert wireguard("23.05.1") == "suspected"
    bench.night()
    assert wireguard("23.05.1") == "unchanged"


def test_a_release_that_was_found_and_not_measured_is_not_run(bench):
    router = bench.subscription.testbed.router
    router.model = make_regression().model
    router.save()
    bench.build(version="24.10.0")
    assert [each.outcome for each in verdicts("24.10.0")] == ["not-run", "not-run"]


def test_versions_are_releases_newest_first(bench):
    for version in ("23.05.10", "SNAPSHOT", "24.10.0-rc1", "23.05.9", "24.10.0"):
        bench.build(version=version)
    assert versions() == ["24.10.0", "24.10.0-rc1", "23.05.10", "23.05.9"]
    assert verdicts("SNAPSHOT") == verdicts("19.07.0") == []


@pytest.mark.parametrize("testbeds", [1, 4])
def test_the_worst_testbed_speaks_for_a_model_in_a_fixed_number_of_queries(
    db, django_assert_num_queries, testbeds
):
    for _ in range(testbeds - 1):
        make_regression(state="not-reproduced")
    regression = make_regression()
    with django_assert_num_queries(6):
        found = [
            (each.model, each.outcome, each.finding and each.finding.regression)
            for each in verdicts("23.05.0")
        ]
    assert found == [(regression.model, "unchanged", None), (regression.model, "slower", regression)]


@pytest.mark.parametrize("between", ["24.10.8", "25.12.0-rc1"])
def test_unchanged_names_a_release_that_it_really_equals(bench, between):
    good, final = bench.build(version="24.10.7"), bench.build(version="25.12.0")
    for build, rates in [(good, {}), (final, {}), (bench.build(version=between), SLOW)]:
        make_run(build, rates)
    bench.runs.update(is_judged=True)
    assert {(each.outcome, each.against) for each in verdicts("25.12.0")} == {("unchanged", "24.10.7")}


def test_a_change_whose_result_is_withdrawn_is_neither_linked_nor_denied(db):
    regression = make_regression()
    make_run(regression.last_before)
    Result.objects.filter(pk=regression.findings.get().result_before_id).update(visibility="withdrawn")
    assert [(each.outcome, each.finding) for each in verdicts("23.05.0")] == [
        ("unchanged", None),
        ("not-compared", None),
    ]
