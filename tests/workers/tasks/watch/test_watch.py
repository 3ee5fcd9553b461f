from datetime import time
from threading import Event

import pglock
import pytest
from django.db import connection
from django.utils import timezone

from backend.common.locks import Lock
from backend.inventory.models import Device, Image
from backend.inventory.services import images
from backend.inventory.services.keys import cipher
from backend.jobs.models import Job
from backend.notifications.models import Delivery, Webhook
from backend.regressions.models import Build, Run, Subscription
from backend.regressions.subscriptions import services
from backend.regressions.subscriptions.nights import run_now, tend_nights
from tests.support.build_server import Response
from tests.support.celery import Celery
from tests.support.records import make_plan, make_testbed, make_user
from tests.support.services import wait_for
from tests.support.threads import all_at_once
from tests.support.upstream import IMAGE
from tests.support.watching import make_operator, openwrt_testbed, subscribe
from workers.tasks.watch import REPLACED, watch

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def _upstream(settings, downloads, tmp_path):
    settings.DOWNLOAD_URL = settings.ASU_URL = downloads.url
    settings.USIGN_KEYS = downloads.write_key(tmp_path / "keys").parent
    publish(downloads, "24.10.1", 1)


@pytest.fixture
def check(clock, django_capture_on_commit_callbacks):
    """Waits until the subscription is due and checks it. Returns the seconds until the check after that."""

    def check(subscription):
        subscription.refresh_from_db()
        clock.now = subscription.check_due_at or clock.now
        with django_capture_on_commit_callbacks(execute=True):
            watch()
        subscription.refresh_from_db()
        return (subscription.check_due_at - clock.now).total_seconds()

    return check


def publish(downloads, version, number, **options):
    downloads.publish(version, f"r{number}-abcdef{number}", f"{version} {number}".encode(), **options)


def kept(subscription):
    return [images.path_of(each.image).read_text() for each in subscription.builds.exclude(image=None)]


def test_no_server_is_contacted_until_an_active_subscription_has_channels(downloads):
    watch()
    run_now(subscribe())
    subscribe("stable", is_active=False)
    watch()
    assert downloads.requests.total() == 0
    subscribe("stable")
    watch()
    assert downloads.requests.total() > 0


def test_each_channels_builds_are_kept_and_asked_about_sparingly(downloads, check):
    for number, version in enumerate(["23.05.6", "25.12.0-rc1", "SNAPSHOT"], 2):
        publish(downloads, version, number)
    subscription = subscribe("stable", "old-stable", "candidate", "main-snapshot")
    assert check(subscription) == 3600
    assert kept(subscription) == ["24.10.1 1", "23.05.6 2", "25.12.0-rc1 3", "SNAPSHOT 4"]
    assert {each.signed_by for each in Image.objects.all()} == {downloads.key.id}

    downloads.requests.clear()
    watch()
    assert downloads.requests.total() == 0
    check(subscription)
    assert set(downloads.requests) == {"/.versions.json", "/snapshots/targets/x86/64/profiles.json"}
    publish(downloads, "SNAPSHOT", 5)
    check(subscription)
    assert kept(subscription)[3:] == ["SNAPSHOT 4", "SNAPSHOT 5"]
    assert list(images.incoming_folder().iterdir()) == []


def test_a_release_that_becomes_old_stable_stays_one_build(downloads, check):
    subscription = subscribe("stable", "old-stable")
    check(subscription)
    publish(downloads, "25.12.0", 2)
    check(subscription)
    assert dict(Build.objects.values_list("version", "channel")) == {
        "24.10.1": "old-stable",
        "25.12.0": "stable",
    }


def test_subscriptions_share_one_download(downloads, check):
    first, second = subscribe("stable"), subscribe("stable")
    check(first)
    assert kept(first) == kept(second) == ["24.10.1 1"]
    assert downloads.requests_for(IMAGE) == downloads.requests_for("profiles.json") == 1


def test_one_subscriptions_unsigned_image_is_still_refused_for_another(downloads, check):
    publish(downloads, "24.10.2", 2, signed=False)
    lenient, strict = subscribe("stable", allows_unsigned=True), subscribe("stable")
    check(strict)
    assert (kept(lenient), kept(strict)) == (["24.10.2 2"], [])
    assert "no usign signature" in strict.message


def test_a_version_listed_before_it_is_built_is_asked_for_less_and_less_often(downloads, check, mailoutbox):
    downloads.announce("24.10.2")
    subscription = subscribe("stable", owner=make_operator())
    assert [check(subscription) for _ in range(8)] == [60, 120, 240, 480, 960, 1920, 3600, 3600]
    assert subscription.message == "OpenWrt 24.10.2 has not been built for x86/64 yet."
    publish(downloads, "24.10.2", 2)
    assert check(subscription) == 3600
    assert (kept(subscription), subscription.message, mailoutbox) == (["24.10.2 2"], "", [])


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda server: server.go_down(), "HTTP 503"),
        (lambda server: server.stop(), "Cannot reach"),
        (lambda server: server.truncate(IMAGE), "cut off"),
    ],
)
def test_an_outage_leaves_a_message_and_no_harm(downloads, check, mailoutbox, fault, words):
    subscription = subscribe("stable", owner=make_operator())
    fault(downloads)
    assert check(subscription) == 60
    assert words in subscription.message
    assert not Image.objects.exists()
    downloads.stop()
    downloads.start().mend()
    check(subscription)
    assert (kept(subscription), subscription.message, mailoutbox) == (["24.10.1 1"], "", [])


def test_a_snapshot_replaced_in_mid_download_gives_its_successor(downloads, check):
    publish(downloads, "SNAPSHOT", 2)
    downloads.replace_before(IMAGE, "SNAPSHOT", "r3-abcdef3", b"SNAPSHOT 3")
    subscription = subscribe("main-snapshot")
    check(subscription)
    assert list(Build.objects.values_list("revision", "image__revision", "message")) == [
        ("r2-abcdef2", None, REPLACED),
        ("r3-abcdef3", "r3-abcdef3", ""),
    ]


def test_a_renamed_target_is_followed(downloads, check):
    publish(downloads, "24.10.1", 2, target="qualcommax/ipq807x", profiles={"some_board": ["some,board"]})
    subscription = subscribe("stable", testbed=openwrt_testbed(target="ipq807x/generic"))
    check(subscription)
    assert Build.objects.get().image.target == "qualcommax/ipq807x"


@pytest.mark.parametrize("fault", ["forge_signatures", "corrupt_images"])
def test_a_refusal_is_mailed_once_and_tried_again_daily(downloads, check, clock, mailoutbox, fault):
    subscription = subscribe("stable", owner=make_operator())
    make_operator()
    getattr(downloads, fault)()
    for _ in range(3):
        check(subscription)
    assert downloads.requests_for("sha256sums") == 1
    [mail] = mailoutbox
    assert subscription.message in mail.body
    assert f"/subscriptions/{subscription.pk}/" in mail.body

    downloads.respond(".versions.json", Response(503), times=1)
    for _ in range(24):
        check(subscription)
    assert (downloads.requests_for("sha256sums"), len(mailoutbox), Image.objects.count()) == (2, 1, 0)
    downloads.mend()
    run_now(subscription)
    check(subscription)
    assert (kept(subscription), subscription.message) == (["24.10.1 1"], "")


def test_snapshots_that_stay_badly_signed_are_one_mail_and_a_relapse_is_another(downloads, check, mailoutbox):
    subscription = subscribe("main-snapshot", owner=make_user(is_operator=True))  # with no address
    make_operator()
    for number, is_forged, mails in [(2, True, 1), (3, True, 1), (4, False, 1), (5, True, 2)]:
        downloads.forge_signatures() if is_forged else downloads.mend()
        publish(downloads, "SNAPSHOT", number)
        check(subscription)
        assert len(mailoutbox) == mails
    assert kept(subscription) == ["SNAPSHOT 4"]


def test_an_ambiguous_profile_is_put_to_the_operator_once(downloads, check, mailoutbox):
    twins = {"target": "ath79/generic", "profiles": {"twin_a": ["some,board"], "twin_b": ["some,board"]}}
    publish(downloads, "24.10.1", 2, **twins)
    publish(downloads, "SNAPSHOT", 3, **twins)
    testbed = openwrt_testbed(target="ath79/generic")
    subscription = subscribe("stable", "main-snapshot", testbed=testbed, owner=make_operator())
    check(subscription)
    check(subscription)
    assert subscription.profile_choices == [["twin_a", "twin a"], ["twin_b", "twin b"]]
    assert (len(mailoutbox), downloads.requests_for(".bin")) == (1, 0)
    services.choose_profile(subscription, "twin_b", subscription.owner)
    check(subscription)
    assert [each.profile for each in Image.objects.all()] == ["twin_b", "twin_b"]
    assert (subscription.profile_choices, subscription.message) == ([], "")


def test_asu_is_polled_soon_and_bakes_in_the_plans_packages(downloads, check):
    plan = make_plan(tunnels=["wireguard"]).model_dump(mode="json")
    subscription = subscribe("stable", image_source="asu", plan=plan)
    assert check(subscription) == 10
    assert "queued" in Build.objects.get().message
    assert subscription.message == ""
    assert check(subscription) == 3600
    [request] = downloads.build_requests
    assert "kmod-wireguard" in request["packages"]
    assert Build.objects.get().image.source == "asu"


@pytest.mark.parametrize(
    ("fault", "waits", "mails"),
    [
        ("queued", [10, 20, 40, 80, 160, 300], 0),
        ("overloaded", [60, 120], 0),
        ("no-builder", [60, 120], 0),
        ("bad-profile", [3600, 3600], 1),
        ("too-large", [3600, 3600], 1),
    ],
)
def test_asus_troubles_are_waited_out_or_mailed(downloads, check, mailoutbox, fault, waits, mails):
    subscription = subscribe("stable", image_source="asu", owner=make_operator())
    downloads.fail_builds(fault)
    assert [check(subscription) for _ in waits] == waits
    assert len(mailoutbox) == mails
    assert Build.objects.get().message


def test_an_image_that_the_budget_dropped_comes_back_only_for_a_night_that_needs_it(check):
    subscription = subscribe("stable")
    check(subscription)
    images.delete(Image.objects.get(), make_user())
    check(subscription)
    assert not Image.objects.get().is_kept
    run_now(subscription)
    check(subscription)
    tend_nights()
    assert Job.objects.get().image.is_kept


def test_a_router_that_may_no_longer_be_flashed_is_not_watched(downloads, check):
    subscription = subscribe("stable")
    Device.objects.update(is_flashable=False)
    check(subscription)
    assert "flashable" in subscription.message
    assert downloads.requests.total() == 0


def test_an_address_that_was_unset_later_is_named(settings, check):
    settings.DOWNLOAD_URL = ""
    subscription = subscribe("stable")
    check(subscription)
    assert "TUNNELBENCH_DOWNLOAD_URL" in subscription.message


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_one_watch_runs_at_a_time(downloads):
    subscription = subscribe("stable")
    with pglock.advisory(Lock.WATCH, timeout=0):
        all_at_once(watch, 1)
    assert downloads.requests.total() == 0
    all_at_once(watch, 4)
    assert kept(subscription) == ["24.10.1 1"]
    assert downloads.requests_for(IMAGE) == 1


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_an_image_for_a_profile_that_was_changed_during_the_download_is_not_used(downloads):
    subscription = subscribe("stable")

    def after_an_edit(image):
        all_at_once(lambda: Subscription.objects.update(profile="other", check_due_at=None), 1)
        return image

    downloads.alter(IMAGE, after_an_edit)
    watch()
    subscription.refresh_from_db()
    assert kept(subscription) == []
    assert subscription.check_due_at is None


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_beat_finds_and_queues_a_build_while_the_sweep_and_deliveries_go_on(downloads, settings):
    is_downloading, may_end = Event(), Event()
    downloads.alter(IMAGE, lambda image: (is_downloading.set(), may_end.wait(25), image)[-1])
    subscription = subscribe("stable", window_start=time(0), window_end=time(0))
    webhook = Webhook.objects.create(
        name="A receiver", url=f"{downloads.url}/hook", encrypted_secret=cipher().encrypt(b"key")
    )
    Delivery.objects.create(webhook=webhook, due_at=timezone.now())
    with Celery(
        TUNNELBENCH_DOWNLOAD_URL=downloads.url, TUNNELBENCH_USIGN_KEYS=str(settings.USIGN_KEYS)
    ) as celery:
        celery.start("upkeep", "beat")
        wait_for(is_downloading.is_set, "the download")
        other = Job.objects.create(testbed=make_testbed(), plan={}, case_count=1)
        wait_for(lambda: Job.objects.get(pk=other.pk).message, "a sweep")
        wait_for(lambda: downloads.requests_for("/hook"), "a delivery")
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT state FROM pg_stat_activity JOIN pg_locks USING (pid) "
                "WHERE locktype = 'advisory' AND objid = %s",
                [Lock.WATCH.value],
            )
            assert cursor.fetchall() == [("idle",)]
        may_end.set()
        run = wait_for(Run.objects.first, "the nightly run")
    assert run.job.image == subscription.builds.get().image
    assert downloads.requests_for(IMAGE) == 1
