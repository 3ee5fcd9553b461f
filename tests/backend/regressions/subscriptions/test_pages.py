import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from backend.accounts import audit
from backend.inventory.models import Testbed
from backend.jobs.models import Job
from backend.jobs.plans.services import save_plan
from backend.regressions.models import Build, Subscription
from backend.regressions.subscriptions.nights import queue_run, run_now
from tests.support.pages import probed_device
from tests.support.records import make_lone_router, make_testbed, make_user
from tests.support.watching import found, make_operator, openwrt_testbed, subscribe

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def operator(client, settings, db):
    settings.DOWNLOAD_URL = settings.ASU_URL = "http://127.0.0.1:9"
    client.force_login(user := make_operator())
    return user


@pytest.fixture
def plan(operator):
    return save_plan("name: overnight\ntunnels: [none]\n", operator)


def filled(**fields):
    usual = {"window_start": "01:00", "window_end": "06:00", "time_zone": "UTC", "image_source": "official"}
    return usual | {"channels": ["stable"]} | fields


def add(client, plan, testbed, **fields):
    data = filled(testbed=testbed.pk, saved_plan=plan.pk, **fields)
    return client.post(reverse("subscription_add"), data, follow=True).text


def post(client, route, subscription, data=None):
    return client.post(reverse(f"subscription_{route}", args=[subscription.pk]), data, follow=True).text


def test_an_operator_adds_a_subscription_once_and_it_outlives_its_plan(client, plan, operator):
    testbed = openwrt_testbed()
    assert "22:00 to 06:00 Europe/Berlin" in add(
        client, plan, testbed, window_start="22:00", time_zone="Europe/Berlin"
    )
    assert "already" in add(client, plan, testbed, window_start="22:00", time_zone="Europe/Berlin")
    plan.delete()
    subscription = Subscription.objects.get()
    assert (subscription.owner, subscription.bench_plan().name) == (operator, "overnight")
    assert [each.action for each in audit.trail(subscription)] == ["added"]


@pytest.mark.parametrize(
    ("testbed", "fields", "words"),
    [
        (make_testbed, {}, "has not been probed"),
        (lambda: make_testbed(router=probed_device()), {}, "does not run OpenWrt"),
        (lambda: openwrt_testbed(is_flashable=False), {}, "flashable"),
        (make_lone_router, {"channels": []}, "server"),
        (openwrt_testbed, {"returns_to_pinned": "on"}, "no pinned firmware"),
        (openwrt_testbed, {"time_zone": "../etc/passwd"}, "valid choice"),
        (openwrt_testbed, {"channels": ["nightly"]}, "valid choice"),
        (openwrt_testbed, {"window_start": "25:00"}, "valid time"),
        (openwrt_testbed, {"profile": "a b/c"}, "Give the profile"),
    ],
)
def test_what_cannot_work_is_refused(client, plan, testbed, fields, words):
    page = add(client, plan, testbed(), **fields)
    assert words in page.partition('<form class="stack"')[2]
    assert not Subscription.objects.exists()


def test_the_form_names_the_addresses_to_set_and_needs_none_without_channels(client, plan, settings):
    settings.DOWNLOAD_URL = settings.ASU_URL = ""
    testbed = openwrt_testbed()
    assert "TUNNELBENCH_DOWNLOAD_URL" in client.get(reverse("subscription_add")).text
    assert "Set <code>TUNNELBENCH_DOWNLOAD_URL</code>, and" in add(client, plan, testbed)
    assert "<code>TUNNELBENCH_ASU_URL</code>, and start" in add(client, plan, testbed, image_source="asu")
    add(client, plan, make_testbed(), channels=[])
    assert Subscription.objects.get().channels == []


def test_an_edit_keeps_the_plan_and_testbed_and_is_audited(client):
    subscription = subscribe("stable")
    post(client, "edit", subscription, filled(window_end="07:30", testbed=make_testbed().pk))
    edited = Subscription.objects.get()
    assert (edited.plan, edited.testbed) == (subscription.plan, subscription.testbed)
    assert audit.trail(subscription).get().detail == "Until: 07:30"


@pytest.mark.parametrize(
    ("edit", "state", "has_image"),
    [
        ({"profile": "twin_b"}, "cancelled", False),
        ({"profile": "twin_a"}, "queued", True),
        ({"channels": []}, "cancelled", True),
        ({"channels": ["stable", "candidate"]}, "queued", True),
    ],
)
def test_an_edit_takes_back_a_flash_that_is_no_longer_wanted(client, edit, state, has_image):
    subscription = subscribe("stable")
    queue_run(run_now(subscription), found(subscription, "stable", "24.10.1", profile="twin_a"), "nightly")
    post(client, "edit", subscription, filled(**edit))
    assert (Job.objects.get().state, bool(Build.objects.get().image)) == (state, has_image)


def test_pausing_cancels_what_waits(client):
    subscription = subscribe()
    assert "A night is open" in post(client, "run", subscription)
    queue_run(subscription.nights.get(), None, "nightly")
    post(client, "pause", subscription)
    assert Job.objects.get().state == "cancelled"
    assert "Resume it first" in post(client, "run", subscription)
    post(client, "resume", subscription)
    assert {each.action for each in audit.trail(subscription)} == {"opened a night", "paused", "resumed"}


def test_only_an_offered_profile_can_be_chosen(client):
    subscription = subscribe("stable", profile_choices=[["twin_a", "<b>A</b>"], ["twin_b", "B"]])
    page = post(client, "profile", subscription, {"profile": "twin_c"})
    assert "Choose one of" in page
    assert "&lt;b&gt;A" in page
    assert " checked" not in page
    post(client, "profile", subscription, {"profile": "twin_b"})
    assert Subscription.objects.get().profile == "twin_b"


def test_only_an_unused_subscription_is_deleted_and_before_its_testbed(client):
    used, unused = subscribe(), subscribe("stable")
    queue_run(run_now(used), None, "nightly")
    found(unused, "stable", "24.10.1")
    delete_testbed = reverse("testbed_delete", args=[unused.testbed_id])
    assert "has a subscription" in client.post(delete_testbed, follow=True).text
    assert "Pause it instead" in post(client, "delete", used)
    post(client, "delete", unused)
    client.post(delete_testbed)
    assert Subscription.objects.get() == used
    assert Testbed.objects.get() == used.testbed


def test_members_may_only_look(client):
    subscription = subscribe("stable")
    client.force_login(make_user())
    assert "Run now" not in client.get(reverse("subscription", args=[subscription.pk])).text
    for route in ("edit", "run", "pause", "resume", "profile", "delete"):
        assert client.post(reverse(f"subscription_{route}", args=[subscription.pk])).status_code == 403


def test_an_operator_whom_no_mail_reaches_is_warned(client):
    urls = [reverse("subscriptions"), reverse("subscription", args=[subscribe().pk])]
    assert not any("verify an address" in client.get(url).text for url in urls)
    client.force_login(make_user(is_operator=True))
    assert all("verify an address" in client.get(url).text for url in urls)


def test_polling_replaces_the_page_only_when_it_has_changed(client):
    subscription = subscribe()
    url = reverse("subscription", args=[subscription.pk])
    shown = {"X-Shown": client.get(url).context["live"].digest}
    assert client.get(url, headers=shown).status_code == 204
    run_now(subscription)
    assert "Opened by hand" in client.get(url, headers=shown).text


def test_the_pages_take_a_fixed_number_of_queries(client):
    subscription = subscribe("stable")
    counts = set()
    for number in range(3):
        subscribe("stable")
        queue_run(run_now(subscription), found(subscription, "stable", f"24.10.{number}"), "nightly")
        Job.objects.update(state="finished")
        with CaptureQueriesContext(connection) as queries:
            assert f"24.10.{number}" in client.get(reverse("subscription", args=[subscription.pk])).text
            client.get(reverse("subscriptions"))
        counts.add(len(queries))
    assert len(counts) == 1
