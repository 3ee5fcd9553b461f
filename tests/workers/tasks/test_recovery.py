"""Restarts by the worker's own code, on a real SSH host whose `reboot` and plug are stand-ins."""

import asyncio
import os
import signal
import time
from pathlib import Path

import pytest
from django.utils import timezone

from backend.bench.errors import UserError
from backend.common.broker import nudge_worker
from backend.health.models import Plug
from backend.health.services import restarts
from backend.health.services.recovery import recover_devices
from backend.inventory.errands import start_errand
from backend.inventory.models import Device, Errand
from backend.inventory.services.devices import quarantine
from backend.inventory.services.keys import lab_private_key
from backend.jobs.leases import ClaimLost, claim_next
from backend.jobs.models import Lease
from backend.jobs.scheduler.sweep import sweep
from tests.support.celery import Celery
from tests.support.engine import Recorder
from tests.support.pages import probed_device, public_key
from tests.support.power import PoweredRouter, running_plug
from tests.support.records import make_device, make_user
from tests.support.recovering import add_flash, add_plug, book, history
from tests.support.services import wait_for
from workers.engine import reboot
from workers.engine.lease import Holder, held_alone
from workers.tasks.dispatch import attempt_for, run_next

pytestmark = pytest.mark.slow


@pytest.fixture
def router(hosts, settings):
    settings.RECOVERY_WAIT_S, settings.POWER_OFF_S, settings.REBOOT_TIMEOUT_S = 0, 0, 20
    return PoweredRouter(hosts)


@pytest.fixture
def plug(router):
    with running_plug(router.set_power) as running:
        yield running


@pytest.fixture
def device(router, plug):
    device = make_device(**router.host.login(), port=22)
    start_errand("probe", device)
    run_next()
    add_plug(device, plug.url)
    return device


def ask(device, action):
    return restarts.restart(device, action, make_user(is_operator=True))


def outcome_of(device, action):
    """Runs it ahead of any cleaning."""
    device.errands.filter(state="queued").delete()
    step = ask(device, action)
    run_next()
    step.refresh_from_db()
    return f"{step.outcome}: {step.detail}"


def recover(device):
    Device.objects.filter(pk=device.pk).update(state="dirty")

    def has_ended():
        sweep(), run_next(), recover_devices()
        return device.recoveries.exists() and not device.recoveries.filter(ended_at=None).exists()

    wait_for(has_ended, "the recovery to end")
    device.refresh_from_db()


def test_a_reboot_cures_what_cleaning_cannot(router, plug, device):
    router.host.run("dd if=/dev/zero of=/tmp/hog bs=64k 2>/dev/null || true")
    recover(device)
    assert history(device) == ["clean failed", "reboot done", "clean done"]
    assert (device.state, router.host.reboots, plug.cuts) == ("ready", 1, 0)


def test_a_restart_is_proved_by_a_new_boot_id(router, plug, device, settings):
    router.ignore_reboots()
    plug.feed = lambda is_on: None
    settings.REBOOT_TIMEOUT_S = 0
    for action in ("reboot", "power-cycle"):
        assert outcome_of(device, action).startswith("failed: router has not restarted")
    assert (router.host.reboots, plug.cuts, plug.is_on) == (1, 1, True)


def test_what_power_cannot_cure_leads_to_no_cut(router, plug, device, hosts):
    def reach_by(**fields):
        """With its plug entered again, as an operator must after such a change."""
        Device.objects.filter(pk=device.pk).update(**fields)
        Plug.objects.update(machine=Device.objects.get(pk=device.pk).machine)

    dead_jump = {"jump_address": hosts.client.address, "jump_port": 23, "jump_host_key": public_key(1)}
    for fields, reason in (({"host_key": public_key(1)}, "has changed"), (dead_jump, "the jump host of")):
        reach_by(**fields)
        assert reason in outcome_of(device, "power-cycle")
        reach_by(jump_address="", host_key=router.host.host_key)
    router.host.run("mkdir /tmp/tunnelbench-flash")
    assert outcome_of(device, "power-cycle") == "refused: router is being flashed."
    router.host.run(": >/etc/dropbear/authorized_keys")
    recover(device)
    assert (history(device)[-2:], device.state) == (["reboot refused", "quarantine done"], "quarantined")
    assert (router.host.reboots, plug.cuts) == (0, 0)


def test_the_worker_never_restarts_its_own_machine(hosts, plug):
    server = make_device(**hosts.server.login("bench"), port=22)
    restarts.allow_restarts(server, True, make_user())
    assert outcome_of(server, "reboot") == "refused: server is the machine that this worker runs on."
    assert hosts.server.reboots == 0


def test_the_device_itself_stops_another_labs_restart_and_a_late_one(router):
    access, key = router.access, lab_private_key()

    async def attempt():
        async with held_alone(access, key, Recorder(), Holder()):
            with pytest.raises(reboot.AtWork, match="another tunnelbench run"):
                await reboot.look(access, key, Holder())
        seen = await reboot.look(access, key, Holder())
        with pytest.raises(UserError, match="too late"):
            await reboot.reboot(access, key, seen, within_s=0)

    asyncio.run(attempt())
    assert router.host.reboots == 0


def test_the_worker_checks_again_at_the_last_moment(router, plug, device, monkeypatch):
    commit_to_act = restarts.commit_to_act

    def with_news(news):
        def commit(claim):
            rows.append(news())
            return commit_to_act(claim)

        monkeypatch.setattr(restarts, "commit_to_act", commit)

    rows = []
    for action, news, reason in (
        ("power-cycle", lambda: add_flash(device, "writing"), "being flashed"),
        ("reboot", lambda: add_flash(device, "never-returned", ago_s=0), "may still be writing"),
        ("power-cycle", lambda: book(device), "is booked"),
    ):
        with_news(news)
        assert reason in outcome_of(device, action)
        rows.pop().delete()

    def sleep_past_the_lease(claim):
        going_down = commit_to_act(claim)
        time.sleep(0.2)
        return going_down

    monkeypatch.setattr(restarts, "commit_to_act", sleep_past_the_lease)
    monkeypatch.setattr(restarts, "permit_s", lambda: 0.1)
    assert "Nothing was cut" in outcome_of(device, "power-cycle")

    device.errands.filter(state="queued").delete()
    ask(device, "power-cycle")
    claim = claim_next()
    Lease.objects.update(expires_at=timezone.now())
    sweep()
    with pytest.raises(ClaimLost):
        attempt_for(claim).run()
    assert (router.host.reboots, plug.cuts) == (0, 0)


def test_a_shared_outlet_waits_for_the_other_device_and_leaves_both_dirty(router, plug, device):
    other = probed_device(address="127.0.0.1")
    for each in (device, other):
        add_plug(each, f"{plug.url}/cycle", "cycle")
    start_errand("probe", other)
    claim_next()
    assert outcome_of(device, "power-cycle") == f"refused: It would also cut off {other}, which is in use."
    Lease.objects.update(released_at=timezone.now())
    assert outcome_of(device, "power-cycle").startswith("done")
    assert (plug.cuts, set(Device.objects.values_list("state", flat=True))) == (1, {"dirty"})


def test_no_cut_hits_the_workers_own_machine_or_a_flash_on_the_same_outlet(router, plug, device, hosts):
    server = make_device(**hosts.server.login("bench"), port=22)
    restarts.allow_restarts(server, True, make_user())
    add_plug(server, plug.url)
    assert outcome_of(device, "power-cycle").endswith("feeds server, the machine that this worker runs on.")
    router.host.run("mkdir /tmp/tunnelbench-flash")
    assert outcome_of(server, "power-cycle").endswith("cut off router. router is being flashed.")
    router.host.run("rmdir /tmp/tunnelbench-flash")
    assert plug.cuts == 0


def test_a_plug_that_failed_to_switch_on_is_switched_on_later_whatever_the_state(router, plug, device):
    plug.is_stuck = True
    assert outcome_of(device, "power-cycle") == "failed: The plug answered 500."
    quarantine(device, "Dead.")
    book(device)
    plug.is_stuck = False
    recover_devices()
    run_next()
    assert (plug.is_on, Plug.objects.get().off_since) == (True, None)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=lambda each: each.name)
def test_a_worker_that_ends_between_off_and_on_does_not_leave_the_router_off(router, plug, device, number):
    with Celery(TUNNELBENCH_POWER_OFF_S="120") as celery:
        ask(device, "power-cycle")
        celery.start("jobs")
        wait_for(lambda: nudge_worker("main") or not plug.is_on, "the cut")
        pid = celery.processes["jobs"].pid
        if number == signal.SIGKILL:
            for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
                os.kill(int(child), number)
        celery.stop("jobs", number)
    assert plug.is_on == (number == signal.SIGTERM)
    Lease.objects.update(expires_at=timezone.now())
    sweep()
    recover_devices()
    while Errand.objects.filter(kind="power-on", state="queued").exists():
        run_next()
    assert (plug.is_on, plug.cuts, Plug.objects.get().off_since) == (True, 1, None)
    assert history(device)[0] == "power-cycle failed"
