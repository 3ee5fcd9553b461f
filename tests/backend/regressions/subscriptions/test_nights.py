from datetime import date, time

import pytest
from django.db import IntegrityError
from django.utils import timezone

from backend.bench.errors import UserError
from backend.inventory.models import Device, Testbed
from backend.jobs.models import Job
from backend.jobs.services import cancel_job, queue_job
from backend.regressions.models import Night, Run, Subscription
from backend.regressions.subscriptions import nights
from backend.regressions.subscriptions.nights import (
    MAX_FAILURES,
    NEVER_STARTED,
    open_night,
    queue_run,
    run_now,
    tend_nights,
    wiring_of,
)
from tests.support.records import make_device, make_plan
from tests.support.threads import all_at_once
from tests.support.watching import found, make_operator, subscribe

pytestmark = pytest.mark.django_db


def tick():
    """As if every check upstream had just ended."""
    Subscription.objects.update(checked_at=timezone.now())
    tend_nights()


def work_through(state="finished", **fields):
    """Ends each job as it is queued, and returns their builds."""
    ran = []
    for _ in range(20):
        tick()
        waiting = list(Run.objects.filter(job__state="queued"))
        if not waiting:
            return ran
        [run] = waiting
        Job.objects.filter(pk=run.job_id).update(state=state, started_at=timezone.now(), **fields)
        ran.append(run.build)
    raise AssertionError("Jobs are queued without end")


def test_a_subscription_with_no_channels_runs_once_a_night_and_flashes_nothing(clock):
    subscribe(returns_to_pinned=True)
    assert work_through() == []
    for day in (11, 12):
        clock.go_to(f"2026-01-{day} 01:00")
        assert work_through() == [None]
    assert set(Job.objects.values_list("image", "returns_to_pinned")) == {(None, False)}


@pytest.mark.parametrize("first_day", ["2026-03-28", "2026-10-24"])
@pytest.mark.parametrize("end", [time(2, 45), time(3), time(6)])
def test_a_start_in_a_gap_or_a_fold_runs_once(clock, first_day, end):
    subscribe(window_start=time(2, 30), window_end=end, time_zone="Europe/Berlin")
    clock.go_to(f"{first_day} 23:35")
    for _ in range(12):
        work_through()
        clock.advance(minutes=30)
    assert (Night.objects.count(), Job.objects.count()) == (1, 1)


def test_missed_nights_are_not_made_up_for_and_an_open_one_starts_late(clock):
    subscription = subscribe()
    clock.go_to("2026-01-15 06:00")
    assert work_through() == []
    clock.go_to("2026-01-20 05:55")
    assert work_through() == [None]
    assert [night.date for night in subscription.nights.all()] == [date(2026, 1, 20)]


@pytest.mark.parametrize(
    "edit",
    [
        {"window_start": time(23, 30)},
        {"window_start": time(1)},
        {"window_start": time(7), "window_end": time(9)},
        {"time_zone": "America/New_York"},
        {"time_zone": "Asia/Tokyo", "window_start": time(9), "window_end": time(12)},
    ],
)
def test_editing_the_window_does_not_queue_a_night_twice(clock, edit):
    subscribe(window_start=time(23))
    clock.go_to("2026-01-10 23:00")
    assert work_through() == [None]
    Subscription.objects.update(**edit)
    counts = []
    for _ in range(36):
        clock.advance(hours=1)
        counts.append(len(work_through()))
    assert sum(counts[:20]) == 0
    assert sum(counts) == 1


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_several_beats_and_clicks_at_once_queue_one_job():
    subscription = subscribe(window_start=time(0), window_end=time(0))
    all_at_once(tend_nights, 4)
    all_at_once(lambda: (run_now(subscription), tend_nights()), 4)
    assert (Night.objects.count(), Job.objects.count()) == (2, 1)


@pytest.mark.parametrize("with_build", [False, True])
def test_the_database_refuses_a_second_nightly_run(clock, with_build):
    subscription = subscribe("stable")
    build = found(subscription, "stable", "24.10.1") if with_build else None
    night = run_now(subscription)
    queue_run(night, build, "nightly")
    queue_run(night, build, "confirm")
    with pytest.raises(IntegrityError):
        queue_run(night, build, "nightly")
    assert Job.objects.count() == 2


def test_the_newest_build_of_each_channel_runs_oldest_version_first(clock):
    subscription = subscribe("main-snapshot", "branch-snapshot", "stable", "old-stable")
    main = found(subscription, "main-snapshot", "SNAPSHOT", "r100-aaaaaaa")
    found(subscription, "main-snapshot", "SNAPSHOT", "r99-bbbbbbb")
    branches = [found(subscription, "branch-snapshot", f"{each}-SNAPSHOT") for each in ("23.05", "24.10")]
    stable = found(subscription, "stable", "24.10.10")
    found(subscription, "stable", "24.10.9")
    old = found(subscription, "old-stable", "23.05.6")
    found(subscription, "candidate", "25.12.0-rc1")
    subscription.builds.create(channel="stable", version="24.10.11", revision="r5-ccccccc")
    clock.go_to("2026-01-11 01:00")
    assert work_through() == [old, branches[0], stable, branches[1], main]
    assert Job.objects.first().image == main.image

    newer = found(subscription, "main-snapshot", "SNAPSHOT", "r101-ddddddd")
    assert work_through() == [newer]
    clock.advance(days=1)
    assert work_through() == []


def test_a_night_waits_for_its_check_upstream(clock):
    subscription = subscribe("stable", checked_at=clock.now, check_due_at=clock.now)
    build = found(subscription, "stable", "24.10.1")
    clock.go_to("2026-01-11 01:00")
    tend_nights()
    subscription.refresh_from_db()
    assert subscription.check_due_at is None
    assert not Job.objects.exists()
    assert work_through() == [build]


@pytest.mark.parametrize(
    ("flash_failure", "tries"),
    [
        ("", MAX_FAILURES),
        ("old-image", MAX_FAILURES),
        ("packages", MAX_FAILURES),
        ("refused", 1),
        ("compat-version", 1),
        ("never-returned", 1),
    ],
)
def test_a_failed_build_is_tried_on_a_few_later_nights(clock, flash_failure, tries):
    found(subscribe("stable"), "stable", "24.10.1")
    counts = []
    for day in range(11, 16):
        clock.go_to(f"2026-01-{day} 02:00")
        counts.append(len(work_through("failed", flash_failure=flash_failure)))
    assert counts == [1] * tries + [0] * (5 - tries)


@pytest.mark.parametrize(
    ("flash_failure", "is_retried"), [("", True), ("refused", True), ("never-returned", False)]
)
def test_an_operator_hears_once_of_a_build_that_is_given_up_and_can_have_it_tried(
    clock, mailoutbox, django_capture_on_commit_callbacks, flash_failure, is_retried
):
    make_operator()
    build = found(subscribe("stable"), "stable", "24.10.1")
    with django_capture_on_commit_callbacks(execute=True):
        for day in range(11, 15):
            clock.go_to(f"2026-01-{day} 02:00")
            work_through("failed", flash_failure=flash_failure)
    [mail] = mailoutbox
    assert f"{build} is given up" in Night.objects.first().message
    assert Night.objects.first().message in mail.body
    run_now(build.subscription)
    assert work_through("failed", flash_failure=flash_failure) == [build] * is_retried


@pytest.mark.parametrize(
    ("state", "words"), [("quarantined", "quarantined"), ("maintenance", "in maintenance")]
)
def test_a_night_is_skipped_with_the_reason_while_a_device_is_out_of_service(
    clock, mailoutbox, django_capture_on_commit_callbacks, state, words
):
    subscription = subscribe("stable", owner=make_operator())
    build, server = found(subscription, "stable", "24.10.1"), subscription.testbed.server
    Device.objects.filter(pk=server.pk).update(state=state)
    with django_capture_on_commit_callbacks(execute=True):
        for day in (11, 12, 13):
            clock.go_to(f"2026-01-{day} 01:00")
            assert work_through() == []
    assert [each.message for each in Night.objects.all()] == [
        f"The night is skipped while {server} is {words}."
    ] * 3
    assert mailoutbox == []
    Device.objects.update(state="ready")
    assert work_through() == [build]
    assert Night.objects.first().message == ""


def test_a_subscription_has_no_quota(clock, settings):
    settings.QUOTA_QUEUED_JOBS = 0
    subscribe(owner=make_operator())
    clock.go_to("2026-01-11 01:00")
    assert work_through() == [None]
    assert Job.objects.get().owner is None


def test_jobs_that_failed_before_they_started_do_not_count_against_a_build(clock):
    build = found(subscribe("stable"), "stable", "24.10.1")
    for day in range(11, 12 + MAX_FAILURES):
        clock.go_to(f"2026-01-{day} 01:00")
        assert work_through("failed") == [build]
        Job.objects.update(started_at=None)


@pytest.mark.parametrize("state", ["ready", "dirty"])
def test_jobs_do_not_pile_up_for_a_testbed_that_never_gets_to_them(clock, state):
    subscription = subscribe("stable", "old-stable")
    old = found(subscription, "old-stable", "23.05.6")
    new = found(subscription, "stable", "24.10.1")
    members = queue_job(subscription.testbed, make_plan(), None)
    Device.objects.update(state=state)
    for day in range(11, 16):
        for hour, open_jobs in (("01", 2), ("03", 2), ("06", 1)):
            clock.go_to(f"2026-01-{day} {hour}:00")
            tick()
            assert Job.objects.filter(state="queued").count() == open_jobs
    endings = Job.objects.exclude(pk=members.pk).values_list("state", "started_at", "message")
    assert set(endings) == {("cancelled", None, NEVER_STARTED)}
    clock.go_to("2026-01-16 01:00")
    assert work_through() == [old, new]


@pytest.mark.parametrize("state", ["running", "queued"])
def test_a_job_that_has_started_outlasts_its_window_and_holds_back_the_next(clock, state):
    subscribe()
    clock.go_to("2026-01-11 01:00")
    tick()
    Job.objects.update(state=state, started_at=clock.now)
    clock.advance(days=1)
    tick()
    assert Job.objects.get().state == state


def test_a_job_that_someone_cancels_waits_for_the_next_night(clock):
    build = found(subscribe("stable"), "stable", "24.10.1")
    clock.go_to("2026-01-11 01:00")
    tick()
    cancel_job(Job.objects.get())
    assert work_through() == []
    clock.advance(days=1)
    assert work_through() == [build]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"state": "retired"}, "retired"),
        ({"is_flashable": False}, "flashable"),
    ],
)
def test_a_night_says_why_it_queues_nothing_and_goes_on_once_that_is_mended(clock, fault, words):
    build = found(subscribe("stable"), "stable", "24.10.1")
    Device.objects.update(**fault)
    clock.go_to("2026-01-11 01:00")
    assert work_through() == []
    assert words in Night.objects.get().message
    Device.objects.update(state="ready", is_flashable=True)
    assert work_through() == [build]
    assert Night.objects.get().message == ""


def test_a_build_for_another_board_does_not_hold_back_the_others(clock):
    subscription = subscribe("stable", "old-stable")
    found(subscription, "old-stable", "23.05.6", board_names=["other,board"])
    fitting = found(subscription, "stable", "24.10.1")
    clock.go_to("2026-01-11 01:00")
    assert work_through() == [fitting]
    assert "other,board" in Night.objects.get().message


def test_one_broken_subscription_does_not_stop_the_others(clock):
    subscribe(time_zone="Nowhere/Gone")
    subscribe()
    clock.go_to("2026-01-11 01:00")
    assert work_through() == [None]


def test_run_now_opens_a_night_for_a_few_hours_and_leaves_the_window_alone(clock):
    subscription = subscribe()
    night = run_now(subscription)
    assert run_now(subscription) == night == open_night(subscription)
    assert work_through() == [None]
    assert run_now(subscription) != night
    assert work_through() == [None]
    clock.advance(hours=4)
    assert open_night(subscription) is None
    clock.go_to("2026-01-11 01:00")
    assert work_through() == [None]


def test_a_paused_subscription_has_no_night(clock):
    subscription = subscribe()
    run_now(subscription)
    Subscription.objects.update(is_active=False)
    assert open_night(subscription) is None
    with pytest.raises(UserError, match="paused"):
        run_now(subscription)


def test_a_run_records_the_wiring_that_it_runs_on(clock):
    subscription = subscribe()
    run_now(subscription)
    seen = set()
    for change in (
        {},
        {"link_speed_bps": 10**8},
        {"server": make_device()},
        {"server_address": "198.18.2.3"},
    ):
        Testbed.objects.update(**change, name="renamed")
        tick()
        seen.add(Run.objects.get().wiring)
    assert len(seen) == 4
    assert wiring_of(subscription.testbed) in seen
    work_through()
    Testbed.objects.update(link_speed_bps=10**9)
    tick()
    assert Run.objects.get().wiring in seen


def test_an_obstacle_is_told_once_however_it_is_worded_and_again_if_it_comes_back(clock, monkeypatch):
    told = []
    monkeypatch.setattr(nights, "call_operator", lambda subscription, troubles: told.extend(troubles))
    subscription = subscribe("stable")
    router = Device.objects.filter(pk=subscription.testbed.router_id)
    counts = []
    for day, is_flashable in enumerate([False, False, True, False], start=11):
        router.update(is_flashable=is_flashable, name=f"router of day {day}")
        found(subscription, "stable", f"24.10.{day}")
        clock.go_to(f"2026-01-{day} 02:00")
        work_through()
        counts.append(len(told))
    assert counts == [1, 1, 1, 2]
