"""Every figure here is made up."""

import pytest
from django.urls import reverse

from backend.accounts import audit
from backend.bench.devices.facts import Facts
from backend.bench.errors import UserError
from backend.inventory.models import Device, HardwareModel
from backend.inventory.services import catalogue, images
from backend.jobs.services import cancel_job
from backend.regressions.detection import states
from backend.regressions.detection.pipeline import advance
from backend.regressions.models import Subscription
from backend.results.models import Result
from tests.support.judging import SLOW, Bench, span
from tests.support.records import make_plan, make_user
from tests.support.regressions import make_night, make_regression, make_run
from tests.support.threads import all_at_once
from tests.support.watching import make_operator

pytestmark = pytest.mark.slow


def suspect(bench, **old_image):
    """Two builds that were measured in nights that are over."""
    old, new = bench.build(**old_image), bench.build(SLOW)
    make_run(old)
    make_run(new, SLOW)
    advance()
    return old, new


def test_nothing_is_queued_until_a_night_opens(bench):
    old, new = suspect(bench)
    assert (span(bench.regression), bench.waiting) == (("suspected", old, new), None)
    assert "next night" in bench.regression.message
    bench.night()
    assert (bench.regression.state, bench.regression.message) == ("confirmed", "")


def test_only_the_suspect_cases_and_their_baselines_are_measured_again(bench):
    bench = Bench(make_plan(tunnels=["none", "gre", "wireguard"]))
    suspect(bench)
    bench.night(jobs=0)
    assert {case.tunnel for case in bench.waiting.job.bench_plan().cases} == {"none", "wireguard"}


def test_turns_go_on_in_the_next_night(bench):
    old, new = suspect(bench)
    bench.night(jobs=2)
    cancel_job(bench.waiting.job)
    bench.work()
    assert (bench.waiting, bench.regression.state) == (None, "suspected")
    assert "cancelled" in bench.regression.message
    bench.night()
    assert bench.measured("confirm") == [old, new, old, old, new]
    assert bench.told == ["confirmed"]


def test_turns_from_before_a_change_of_server_do_not_count(bench):
    old, new = suspect(bench)
    bench.night(jobs=1)
    bench.facts, bench.truth[old] = {"conditions": {"devices": {"server": {"cpu": "Slower"}}}}, SLOW
    bench.work()
    assert (bench.regression.state, bench.measured("confirm")) == (
        "not-reproduced",
        [old, new, old, old, new],
    )


def test_without_the_old_image_it_stays_suspected_and_untold(bench):
    old, _ = suspect(bench, is_kept=False)
    bench.nights(3, SLOW)
    assert (bench.regression.state, bench.told, bench.measured("confirm")) == ("suspected", [], [])
    assert f"{old} is no longer kept" in bench.regression.message


def test_a_known_compat_version_is_never_crossed(bench):
    facts = Facts(model={"name": "R7800"}, firmware={"distribution": "OpenWrt"}, compat_version="2.0")
    Device.objects.filter(pk=bench.subscription.testbed.router_id).update(facts=facts.model_dump(mode="json"))
    suspect(bench, compat_version="1.0")
    bench.night()
    assert (bench.regression.state, bench.measured("confirm")) == ("suspected", [])
    assert "compat_version" in bench.regression.message
    assert bench.subscription.testbed.router.name not in bench.regression.message


@pytest.mark.parametrize(
    ("failure", "words", "is_retried"),
    [
        ("compat-version", "compat_version", True),
        ("old-image", "did not boot", True),
        ("never-returned", "come back", False),
    ],
)
def test_a_flash_that_failed_for_good_is_not_repeated(bench, failure, words, is_retried):
    old, _ = suspect(bench)
    bench.failures[old] = {"flash_failure": failure}
    bench.night()
    bench.night()
    assert (bench.regression.state, bench.measured("confirm"), bench.told) == ("suspected", [old], [])
    assert words in bench.regression.message
    states.retry(bench.regression, make_user())
    bench.work()
    assert len(bench.measured("confirm")) == 1 + is_retried


def test_failing_jobs_are_tried_for_two_nights_and_then_wait_for_an_operator(bench):
    old, _ = suspect(bench)
    bench.failures[old] = {"message": "198.18.2.2 cannot be reached."}
    counts = [(bench.night(), len(bench.measured("confirm")))[1] for _ in range(3)]
    assert (counts, bench.told) == ([2, 4, 4], [])
    assert "failed" in bench.regression.message
    assert "198.18" not in bench.regression.message
    bench.failures.clear()
    states.retry(bench.regression, make_user())
    bench.work()
    assert bench.told == ["confirmed"]


def test_a_router_that_is_no_longer_flashable_waits(bench):
    suspect(bench)
    Device.objects.update(is_flashable=False)
    bench.night()
    assert "cannot be flashed" in bench.regression.message


@pytest.mark.parametrize(("side", "strays"), [(1, [{}]), (0, [SLOW]), (1, [SLOW, {}])])
def test_one_stray_run_costs_a_third_turn_and_leaves_the_size_alone(bench, side, strays):
    builds = suspect(bench)
    bench.strays[builds[side]] = list(strays)
    bench.night()
    assert (bench.told, bench.measured("confirm")) == (["confirmed"], [*builds] * 3)
    assert bench.regression.findings.get().change_percent == pytest.approx(-45)


def test_two_bad_runs_of_a_sound_build_confirm_nothing(bench):
    _, new = suspect(bench)
    bench.truth[new], bench.strays[new] = {}, [SLOW]
    bench.night()
    assert (bench.regression.state, bench.told) == ("not-reproduced", [])


def test_a_suspect_that_an_edit_took_out_of_the_plan_is_still_measured(bench):
    suspect(bench)
    bench.subscription.plan["tunnels"][1] = {"tunnel": "gre"}
    bench.subscription.save()
    bench.night()
    assert bench.told == ["confirmed"]


def test_an_operator_hears_once_of_one_that_is_stuck(
    bench, client, mailoutbox, django_capture_on_commit_callbacks
):
    client.force_login(make_operator())
    with django_capture_on_commit_callbacks(execute=True):
        suspect(bench, is_kept=False)
        bench.night()
        bench.night()
    [mail] = mailoutbox
    assert "no longer kept" in mail.body
    assert bench.regression.message in client.get(reverse("subscription", args=[bench.subscription.pk])).text


def test_one_not_reproduced_can_be_tried_again(bench):
    _, new = suspect(bench)
    bench.strays[new] = [{}, {}]
    bench.night()
    assert bench.regression.state == "not-reproduced"
    states.retry(bench.regression, make_user())
    bench.work()
    assert (bench.regression.state, bench.regression.ended_at) == ("confirmed", None)


def test_a_fix_needs_two_nights_and_opens_no_improvement(bench):
    bench.nights(3)
    bench.nights(3, SLOW)
    [fix] = bench.nights(1)
    assert bench.regression.state == "confirmed"
    assert "seems to fix it" in bench.regression.message
    bench.nights(5)
    assert (bench.regression.state, bench.regression.fixed_in) == ("fixed", fix)
    assert bench.told == ["confirmed", "fixed"]
    bench.nights(1, SLOW)
    assert [each.state for each in bench.regressions] == ["fixed", "confirmed"]


def test_a_release_that_fixes_it_is_measured_again_on_another_night(bench):
    for version, rates in [("24.10.0", {}), ("24.10.1", SLOW), ("24.10.2", {})]:
        last = bench.night(bench.build(rates, version))
    bench.night()
    assert (bench.regression.fixed_in, bench.measured("confirm")[4:]) == (last, [last])


@pytest.mark.parametrize("has_next_build", [False, True])
def test_one_stray_night_is_no_fix(bench, has_next_build):
    bench.nights(3)
    bench.nights(3, SLOW)
    lucky = bench.build(SLOW)
    bench.strays[lucky] = [{}]
    bench.night(lucky)
    for _ in range(3):
        bench.night(bench.build(SLOW) if has_next_build else None)
    assert (bench.regression.state, bench.regression.message, bench.told) == ("confirmed", "", ["confirmed"])


def test_a_faster_server_is_no_fix_and_hides_none(bench):
    bench.nights(1)
    [bad] = bench.nights(1, SLOW)
    bench.facts, bench.truth[bad] = {"conditions": {"devices": {"server": {"cpu": "Faster"}}}}, {}
    bench.nights(3)
    assert bench.regression.state == "confirmed"
    fix, _ = bench.nights(2, {"wireguard": 360e6})
    assert bench.regression.fixed_in == fix


def test_a_series_that_never_had_it_does_not_fix_it(bench):
    for version, rates in [
        ("24.10.7", {}),
        ("25.12.5", {}),
        ("24.10.8", SLOW),
        ("25.12.6", {}),
        ("25.12.7", {}),
    ]:
        bench.night(bench.build(rates, version))
    assert bench.regression.state == "confirmed"


def test_an_accepted_one_is_the_baseline_and_is_audited(bench):
    suspect(bench)
    bench.night()
    operator = make_user(is_operator=True)
    with pytest.raises(UserError, match="Say why"):
        states.accept(bench.regression, operator, " ")
    states.accept(bench.regression, operator, "The price of a security fix.")
    entry = audit.trail(bench.regression).get()
    assert (entry.actor, entry.action, entry.detail) == (operator, "accepted", "The price of a security fix.")
    with pytest.raises(UserError, match="This one is accepted"):
        states.accept(bench.regression, operator, "Again.")
    with pytest.raises(UserError, match="nothing left"):
        states.retry(bench.regression, operator)
    bench.nights(3, SLOW)
    bench.nights(1)
    assert [(each.state, each.is_improvement) for each in bench.regressions] == [
        ("accepted", False),
        ("confirmed", True),
    ]


def test_accepting_a_suspicion_stops_its_jobs(bench):
    suspect(bench)
    bench.night(jobs=1)
    states.accept(bench.regression, make_user(), "Expected.")
    bench.work()
    assert (len(bench.measured("confirm")), bench.told) == (2, [])


@pytest.mark.django_db(transaction=True)
def test_advancing_several_times_at_once_does_each_thing_once():
    bench = Bench()
    for rates in ({}, SLOW):
        make_run(bench.build(rates), rates)
    make_night(bench.subscription)
    for _ in range(4):
        all_at_once(advance, 3)
        bench.answer(bench.waiting)
    all_at_once(advance, 3)
    assert (bench.regression.state, len(bench.measured("confirm")), bench.told) == (
        "confirmed",
        4,
        ["confirmed"],
    )


def test_with_nothing_to_do_it_asks_once(bench, django_assert_num_queries):
    stuck, busy = Bench(), Bench()
    suspect(stuck, is_kept=False)
    stuck.night()
    suspect(bench)
    bench.night()
    suspect(busy)
    busy.night(jobs=1)
    with django_assert_num_queries(1):
        advance()


def test_one_whose_results_are_withdrawn_is_not_told_or_waited_for(bench, django_assert_num_queries):
    regression = make_regression(bench.subscription)
    Result.objects.update(visibility="withdrawn")
    with django_assert_num_queries(1):
        advance()
    Result.objects.update(visibility="public")
    advance()
    assert regression.announcements.get().event == "confirmed"


def test_one_subscriptions_fault_stops_no_other(db, caplog):
    faulty, sound = Bench(), Bench()
    for each in (faulty, sound):
        suspect(each)
    for each in (faulty, sound):
        make_night(each.subscription)
    Subscription.objects.filter(pk=faulty.subscription.pk).update(plan={"tunnels": ["withdrawn"]})
    sound.work()
    assert sound.told == ["confirmed"]
    assert f"Subscription {faulty.subscription.pk} could not be judged" in caplog.text


def test_the_images_that_judging_needs_are_protected(bench):
    _, good = bench.nights(2)
    between, bad = bench.builds(2, SLOW)
    make_run(bad, SLOW)
    advance()
    assert set(images.protected()) == {good.image_id, between.image_id, bad.image_id}
    bench.night()
    [newest] = bench.nights(1, SLOW)
    states.accept(bench.regression, make_user(), "Expected.")
    releases = [bench.night(bench.build(version=version)) for version in ("24.10.6", "24.10.7", "25.12.0")]
    assert set(images.protected()) == {build.image_id for build in (newest, *releases[1:])}


def test_merging_models_carries_regressions_along(db):
    regression, kept = make_regression(), HardwareModel.objects.create(vendor="Netgear", name="Nighthawk X4S")
    catalogue.merge(regression.model_id, into_pk=kept.pk, by=make_user())
    regression.refresh_from_db()
    assert regression.model == kept


def test_a_fix_that_does_not_last_is_forgotten_however_it_was_worded(bench):
    bench.nights(3)
    bench.nights(3, SLOW)
    bench.nights(1)
    bench.subscription.regressions.update(message="In other words.")
    bench.nights(1, SLOW)
    assert (bench.regression.state, bench.regression.message) == ("confirmed", "")


def test_a_stuck_suspect_is_told_once_however_it_was_worded(bench, monkeypatch):
    told = []
    monkeypatch.setattr(
        "backend.regressions.detection.pipeline.call_operator", lambda *said: told.append(said)
    )
    old, _ = suspect(bench)
    bench.failures[old] = {"flash_failure": "old-image"}
    for _ in range(3):
        bench.night()
        bench.subscription.regressions.update(message="In other words.")
    assert len(told) == 1
