"""Rows as release 0.1.0 stored them get their codes, and lose their passwords."""

from importlib import import_module

import pytest
from django.db import connection
from django.db.migrations import RunPython
from django.db.migrations.loader import MigrationLoader

from backend.bench.results.caveats import NO_CIPHER_SPEED
from backend.health.models import Plug
from backend.health.services import plugs
from backend.inventory.models import Device, Errand, VirtualLabStatus
from backend.inventory.services.devices import change_device
from backend.jobs.models import Job
from backend.regressions.models import Regression
from backend.results.models import Trial
from tests.support.pages import make_job, public_key
from tests.support.queueing import add_model
from tests.support.records import NOON, make_device, make_result, make_testbed, make_user, store
from tests.support.recovering import add_plug
from tests.support.watching import found, subscribe

pytestmark = pytest.mark.django_db


def migrate(app, name):
    apps = MigrationLoader(connection).project_state((app, name)).apps
    for operation in import_module(f"migrations.{app}.{name}").Migration.operations:
        if isinstance(operation, RunPython):
            operation.code(apps, None)


def test_only_a_plug_that_was_entered_after_the_last_change_of_address_stays_in_use():
    moved, renamed, entered_again = devices = [make_device() for _ in range(3)]
    for device in devices:
        add_plug(device)
        device.port += 20000 * (device != renamed)
        change_device(device, ["name"] if device == renamed else ["notes", "port"], make_user())
    add_plug(entered_again)
    Plug.objects.update(machine="")

    migrate("health", "0002_plug_machine")

    assert [each.device for each in Plug.objects.all() if plugs.why_stale(each, each.device)] == [moved]


def test_a_failed_clean_keeps_its_cause_and_the_virtual_lab_its_speed():
    clean = Errand.objects.create(
        kind="clean", device=make_device(), message="It hangs.\nThe next try is at 12:00:05 UTC."
    )
    VirtualLabStatus.objects.create(state="ready", testbed=make_testbed(link_speed_bps=10**7))

    migrate("inventory", "0004_flashing_and_link_speed")

    assert Errand.objects.get(pk=clean.pk).message == "It hangs."
    assert VirtualLabStatus.objects.get().link_speed_bps == 10**7


def test_jobs_get_their_code_and_logs_lose_passwords():
    testbed, said = make_testbed(), "Downloading https://lab:hunter2@feed.invalid/base"
    tried = make_job(testbed, state="failed", message="No case gave a figure.\nNo handshake.")
    other = make_job(testbed, state="failed", message=said)
    other.log.create(at=NOON, kind="error", text=said, output=said)
    Errand.objects.create(kind="install", device=testbed.router, message=said, log=said)

    migrate("jobs", "0002_codes_and_passwords")

    assert Job.objects.get(every_case_failed=True) == tried
    stored = [*other.log.values_list("text", "output", "job__message").get()]
    stored += Errand.objects.values_list("message", "log").get()
    assert set(stored) == {"Downloading https://[login]@feed.invalid/base"}


def test_the_labs_public_results_lose_its_logins():
    testbed = make_testbed()
    Device.objects.filter(pk=testbed.router_id).update(address="gw.lab.invalid")
    said = f"Cannot reach the router at old.lab.invalid port 2222: gw.lab.invalid has {public_key(1)}"
    own = {"code": "never-settled", "text": "See https://feed.invalid/why."}
    failed = {
        "status": "failed",
        "message": said,
        "caveats": [{"code": NO_CIPHER_SPEED, "text": said}, own],
    }
    ours = make_job(testbed, results=[failed]).job_results.get().result
    [theirs] = store(make_result(**failed))
    Trial.objects.update(figures={"status": "failed", "message": said})

    migrate("jobs", "0003_logins_in_results")

    def texts(row):
        row.refresh_from_db()
        return {row.message, row.caveats[0]["text"], row.trials.get().figures["message"]}

    assert texts(ours) == {"Cannot reach the router at [address]: [name] has [key]"}
    assert (ours.caveats[1]["text"], texts(theirs)) == (own["text"], {said})


def test_regressions_and_subscriptions_get_their_codes():
    subscription = subscribe("stable")
    old, new = (found(subscription, "stable", version) for version in ("24.10.0", "24.10.1"))
    said = f"{new} is given up, since the router did not come back from it.\nr is not marked as flashable."
    subscription.nights.create(opened_at=NOON, closes_at=NOON, message=said)
    awaited = {
        ("confirmed", f"{new} seems to fix it. A second night must agree."): "second-night",
        ("suspected", "It was not settled in 8 jobs: they disagree. An operator can try again."): "operator",
        ("suspected", f"It cannot be measured again: the router did not boot {old}."): "operator",
        ("suspected", "It waits for the next night."): "",
    }
    about = {
        "model": add_model(),
        "virtual": False,
        "is_improvement": False,
        "last_before": old,
        "first_after": new,
    }
    for state, message in awaited:
        subscription.regressions.create(state=state, message=message, **about)

    migrate("regressions", "0003_codes")

    subscription.refresh_from_db()
    assert subscription.told_obstacles == [new.pk, "router"]
    assert {(each.state, each.message): each.awaits for each in Regression.objects.all()} == awaited
