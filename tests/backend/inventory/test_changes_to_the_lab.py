"""What becomes of waiting work when a device, a testbed or an account is changed."""

from datetime import timedelta

import pytest
from django.urls import reverse
from django.utils import timezone
from django.utils.html import strip_tags

from backend.accounts.models import User
from backend.accounts.tokens import issue_token
from backend.bookings.services import close_due_bookings
from backend.inventory.errands import start_errand
from backend.inventory.models import Device, Errand, Testbed
from backend.inventory.services.devices import change_device
from backend.jobs.firmware import pins
from backend.jobs.leases import claim_next
from backend.jobs.models import Job, Quota
from backend.jobs.placement import require_runnable
from backend.jobs.scheduler.forecast import LazyForecast
from backend.jobs.scheduler.stranded import fail_stranded_jobs
from backend.jobs.scheduler.sweep import sweep
from backend.jobs.services import OWNER_LEFT, queue_job
from tests.support.images import keep_bytes
from tests.support.queueing import add_job, book, finish, message_of, pass_time
from tests.support.records import make_plan, make_testbed, make_user
from tests.support.watching import found, subscribe

pytestmark = pytest.mark.usefixtures("fresh_site")


@pytest.fixture
def idle(lab):
    Job.objects.update(state="finished")
    return lab


def move(device, user):
    device.refresh_from_db()
    device.port += 20000
    change_device(device, ["port"], user)
    device.errands.all().delete()


@pytest.mark.parametrize("place", ["router", "server"])
def test_work_waits_for_an_edited_device_to_be_confirmed(idle, place):
    job = queue_job(idle.testbed, make_plan(topology="endpoint"), idle.member)
    baseline = start_errand("baseline", idle.testbed)
    device = getattr(idle, place)
    move(device, idle.operator)
    fail_stranded_jobs()

    assert claim_next() is None
    reason = f"Waiting for an operator to confirm {device}. See its page."
    assert (message_of(job), message_of(baseline)) == (reason, reason)
    assert LazyForecast().of(job).starts_at is None
    baseline.delete()
    Device.objects.update(state="ready")
    assert claim_next().work == job


@pytest.mark.parametrize("wants_a_model", [False, True])
@pytest.mark.parametrize(
    ("place", "topology", "kept"),
    [("client", "endpoint", {"router", "server"}), ("server", "loopback", {"router"})],
)
def test_a_job_runs_without_an_edited_device_that_its_plan_does_not_use(
    idle, place, topology, kept, wants_a_model
):
    target = idle.router.model if wants_a_model else idle.testbed
    held = queue_job(target, make_plan(topology="forwarding"), make_user())
    job = queue_job(target, make_plan(topology=topology), idle.member)
    move(getattr(idle, place), idle.operator)
    assert (LazyForecast().of(held).starts_at, bool(LazyForecast().of(job).starts_at)) == (None, True)

    claim = claim_next()

    assert claim.work == job
    require_runnable(claim.work.testbed, job.bench_plan())
    assert claim.work.testbed.to_bench().places.keys() == kept
    finish(claim)
    assert claim_next() is None
    assert Testbed.objects.get(pk=idle.testbed.pk).places == idle.testbed.places


def test_a_job_with_an_image_waits_until_flashing_is_allowed_again(idle):
    pins.allow_flashing(idle.router, True, idle.operator)
    job = add_job(idle.testbed, idle.member, image=keep_bytes(b"image"))
    plain = add_job(idle.testbed, make_user())
    for _ in range(2):
        move(idle.router, idle.operator)
    Device.objects.update(state="ready")

    assert finish(claim_next()) == plain
    assert claim_next() is None
    assert "to allow flashing" in message_of(job)
    pins.allow_flashing(idle.router, True, idle.operator)
    assert claim_next().work == job


def test_rewiring_says_what_it_does_to_jobs_subscriptions_and_bookings_and_asks_first(idle, operator):
    for topology in ("forwarding", "endpoint", "endpoint"):
        queue_job(idle.testbed, make_plan(topology=topology), idle.member)
    subscribe(testbed=idle.testbed)
    book(idle.client, idle.member, 60, 120)
    url = f"/testbeds/{idle.testbed.pk}/edit/"
    without_client = {"name": "bed", "router": idle.router.pk, "server": idle.server.pk}
    without_client |= {"router_wan_address": "198.18.2.1", "server_address": "198.18.2.2"}

    page = operator.post(url, without_client).text

    for effect in (
        "1 waiting job will fail",
        "2 waiting jobs will run on",
        "For 1 subscription,",
        "is booked",
    ):
        assert effect in page
    assert Testbed.objects.get(pk=idle.testbed.pk).client == idle.client
    operator.post(url, without_client | {"confirmed": ""})
    assert Testbed.objects.get(pk=idle.testbed.pk).client is None
    assert (
        operator.post(url, without_client | {"name": "renamed", "new_resource": "switch"}).status_code == 302
    )


@pytest.mark.parametrize("how", ["removed", "deactivated", "deleted", "changed in the database"])
def test_the_work_of_someone_who_has_left_stops(idle, operator, client, how):
    leaver = make_user(is_operator=True)
    running = queue_job(make_testbed(), make_plan(), leaver)
    assert claim_next().work == running
    waiting, others = (queue_job(idle.testbed, make_plan(), user) for user in (leaver, idle.member))
    reboot, probe = (start_errand(kind, idle.router, user=leaver) for kind in ("reboot", "probe"))
    booking, subscription = book(idle.client, leaver, 60, 120), subscribe(owner=leaver)
    _, token = issue_token(leaver, "script")

    if how == "deleted":
        leaver.delete()
    elif how == "changed in the database":
        User.objects.filter(pk=leaver.pk).update(is_active=False)
        sweep()
    else:
        kept = "is_active" if how == "removed" else "is_operator"
        operator.post(reverse("member_edit", args=[leaver.pk]), {kept: "on"})
    close_due_bookings()

    for row in (running, waiting, others, reboot, probe, booking, subscription):
        row.refresh_from_db()
    assert (waiting.state, waiting.message, reboot.state) == ("cancelled", OWNER_LEFT, "failed")
    assert (running.cancel_requested, booking.state) == (True, "cancelled")
    assert (others.state, probe.state, subscription.is_active) == ("queued", "queued", True)
    assert client.get("/api/v1/jobs", headers={"Authorization": f"Bearer {token}"}).status_code in (401, 403)


def test_only_operators_read_the_address_in_a_builds_failure(idle, member, operator):
    build = found(subscribe("stable", testbed=idle.testbed), "stable", "24.10.0")
    type(build).objects.update(message="Cannot fetch https://mirror.lab.invalid/x from 198.18.99.7.")
    url = reverse("subscription", args=[build.subscription_id])
    assert "Cannot fetch [url] from [address]." in member.get(url).text
    assert "mirror.lab.invalid" in operator.get(url).text


def test_a_flash_that_has_begun_outlasts_whoever_asked_for_it(idle):
    flash = start_errand("flash", idle.router, user=idle.operator)
    Errand.objects.update(started_at=timezone.now())
    idle.operator.delete()
    assert Errand.objects.get(pk=flash.pk).state == "queued"


def test_a_job_took_as_long_as_it_held_its_testbed(idle, member):
    job = add_job(idle.testbed, idle.member)
    for state in ("queued", "finished"):
        claim = claim_next()
        pass_time(60)
        finish(claim, state)
        pass_time(600)
    Job.objects.update(started_at=timezone.now() - timedelta(days=1))

    assert "Took 2 h 0 min" in member.get(f"/jobs/{job.pk}/").text
    job.leases.exclude(testbed=None).earliest("id").delete()
    assert "Took" not in member.get(f"/jobs/{job.pk}/").text


@pytest.mark.parametrize("value", [1.5, True])
@pytest.mark.parametrize(
    ("route", "field"),
    [("jobs", "testbed"), ("jobs", "plan"), ("bookings", "testbed"), ("bookings", "devices")],
)
def test_the_api_takes_only_a_string_for_a_name(idle, member, route, field, value):
    Testbed.objects.update(name=str(value))
    ends_at = (timezone.now() + timedelta(hours=1)).isoformat()
    body = {"plan": idle.plan.pk} if route == "jobs" else {"purpose": "Soldering", "ends_at": ends_at}
    body |= {"testbed": idle.testbed.pk, field: [value] if field == "devices" else value}

    response = member.post(f"/api/v1/{route}", body, content_type="application/json")

    assert (response.status_code, "valid string" in response.text) == (422, True), response.text


def test_one_of_a_thing_is_singular_and_no_default_is_called_default(idle, member, settings):
    settings.BOOKING_AHEAD_DAYS = settings.BOOKING_LONGEST_HOURS = 1
    Quota.objects.create(user=idle.member, max_queued_jobs=1)
    add_job(idle.testbed, idle.member)

    assert (
        "may have 1 job queued"
        in member.post("/jobs/add/", {"testbed": idle.testbed.pk, "plan": idle.plan.pk}).text
    )
    assert "up to 1 hour, and starts within 1 day." in member.get(reverse("booking_add")).text
    for name in ("plan_reference", "plan_build"):
        assert "By default default" not in strip_tags(member.get(reverse(name)).text)
