"""Whatever goes wrong, the message names it and the devices end as they began."""

import asyncio
import subprocess
import sys

import pytest

from backend.bench.errors import UserError
from backend.bench.steps import Change, command
from backend.common.installation.paths import ROOT
from tests.support.engine import Recorder, comes_back, eventually, measure, short_plan, ssh_key
from tests.support.services import wait_for
from tests.support.trials import HeldTrial
from workers.engine import traffic
from workers.engine.lease import Holder, clean, held_alone

pytestmark = pytest.mark.slow

DOOMED_WORKER = """
import asyncio, sys, uuid, asyncssh
from backend.bench.devices.testbeds import Testbed
from tests.support.services import wait_for
from tests.support.trials import HeldTrial
from tests.support.engine import comes_back, Recorder, measure, short_plan
from workers.engine import traffic
from workers.engine.lease import Holder

traffic.OVERRUN_S = 8
testbed, key = Testbed.model_validate_json(sys.argv[1]), asyncssh.import_private_key(sys.stdin.read())
plan, holder = short_plan(tunnels="openvpn"), Holder("lab", 1, grace_s=int(sys.argv[2]))
asyncio.run(measure(plan, testbed, key=key, holder=holder))
"""
KILL_THE_DAEMON_IN_TRAFFIC = """
until grep -qs '[0-9]\\{6\\}' /sys/class/net/tb*/statistics/tx_bytes; do sleep 0.05; done
kill -9 $(cut -d' ' -f1 /tmp/tunnelbench-*/openvpn.pid)
"""


async def in_mid_trial(hosts, **settings):
    recorder = Recorder()
    trial = HeldTrial(hosts.router if settings.get("topology") == "endpoint" else hosts.client)
    run = asyncio.create_task(measure(short_plan(duration_s=3, **settings), hosts.testbed, recorder))
    await eventually(trial.is_under_way)
    return run, recorder, trial


def kill_a_worker_in_mid_trial(hosts, grace_s):
    arguments = [sys.executable, "-u", "-c", DOOMED_WORKER, hosts.testbed.model_dump_json(), str(grace_s)]
    trial = HeldTrial(hosts.client)
    with subprocess.Popen(
        arguments, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as worker:
        worker.stdin.write(ssh_key().export_private_key().decode())
        worker.stdin.close()
        assert any("Sending for" in line for line in worker.stdout)
        wait_for(trial.is_under_way, "traffic")
        worker.kill()


async def test_a_trial_survives_dropped_connections(hosts):
    before = hosts.state()
    run, recorder, trial = await in_mid_trial(hosts, topology="endpoint")

    for host in hosts.all:
        host.drop_ssh_connections()
    trial.release()
    (result,) = await run

    assert (result.status, len(result.trials)) == ("ok", 1)
    assert "Reconnecting" in recorder.text
    assert recorder.text.count("iperf3 -c") == 1
    assert hosts.state() == before


async def test_cancelling_in_mid_trial_undoes_everything(hosts):
    before = hosts.state()
    run, recorder, _ = await in_mid_trial(hosts, tunnels="openvpn")
    assert hosts.state() != before

    run.cancel()
    await asyncio.sleep(0.01)
    run.cancel()
    with pytest.raises(asyncio.CancelledError):
        await run

    assert not recorder.dirty
    await comes_back(hosts.state, before)


async def test_cancelling_at_any_step_undoes_everything(hosts):
    before = hosts.state()
    for entries in range(0, 26, 2):
        recorder = Recorder()
        run = asyncio.create_task(measure(short_plan(tunnels="openvpn"), hosts.testbed, recorder))
        await asyncio.sleep(0.05)
        while len(recorder.entries) < entries and not run.done():  # noqa: ASYNC110
            await asyncio.sleep(0.002)

        run.cancel()
        await asyncio.gather(run, return_exceptions=True)

        assert not recorder.dirty
        await comes_back(hosts.state, before)


async def test_devices_clean_themselves_when_the_worker_is_killed(hosts):
    before = hosts.state()

    kill_a_worker_in_mid_trial(hosts, grace_s=10)

    assert "process openvpn" in hosts.router.state()
    await eventually(lambda: hosts.state() == before)


async def test_a_later_holder_of_the_same_lab_cleans_up_at_once(hosts):
    before = hosts.state()
    kill_a_worker_in_mid_trial(hosts, grace_s=600)

    for access in hosts.testbed.places.values():
        await clean(access, ssh_key(), Recorder(), Holder("lab", 2))

    await comes_back(hosts.state, before)


@pytest.mark.parametrize("other", [Holder("stranger", 9), Holder("lab", 4), Holder("lab", 5)])
async def test_a_held_device_is_refused_to_others_and_to_stale_holders(hosts, other):
    access = hosts.testbed.router
    async with held_alone(access, ssh_key(), Recorder(), Holder("lab", 5)) as device:
        with pytest.raises(UserError, match="in use by another tunnelbench run"):
            await clean(access, ssh_key(), Recorder(), other)

        assert await device.require("echo still mine") == "still mine\n"


async def test_a_holder_that_was_taken_over_can_change_nothing(hosts):
    access = hosts.testbed.router
    async with (
        held_alone(access, ssh_key(), Recorder(), Holder("lab", 1)) as stale,
        held_alone(access, ssh_key(), Recorder(), Holder("lab", 2)),
    ):
        with pytest.raises(UserError, match="no longer holds"):
            await stale.require("touch /tmp/touched")

    assert "file touched" not in hosts.router.state()


async def test_the_timer_is_put_off_while_the_worker_lives(hosts):
    async with held_alone(hosts.testbed.router, ssh_key(), Recorder(), Holder(grace_s=10)) as device:
        assert await device.require("sleep 12; echo done") == "done\n"


async def test_what_cannot_be_undone_is_reported_until_it_is_gone(hosts):
    access, recorder = hosts.testbed.router, Recorder()
    async with held_alone(access, ssh_key(), recorder, Holder()) as device:
        await device.watch_for(["tbstuck"])
        await device.require("ip link add tbstuck type bridge")

    assert "tbstuck" in recorder.dirty["device"]
    with pytest.raises(UserError, match="tbstuck"):
        await clean(access, ssh_key(), Recorder(), Holder())
    hosts.router.run("ip link del tbstuck")
    await clean(access, ssh_key(), Recorder(), Holder())
    assert hosts.router.run("ls /tmp") == ""


async def test_an_undo_that_must_succeed_and_fails_is_reported(hosts):
    recorder = Recorder()
    async with held_alone(hosts.testbed.router, ssh_key(), recorder, Holder()) as device:
        await device.apply(Change("router", ("true",), undo=("false", "kept"), must_undo=True))
        with pytest.raises(UserError):
            await device.apply(Change("router", ("false",), undo=("false", "never-made"), must_undo=True))

    assert "not undone: false kept" in recorder.dirty["device"]
    assert "never-made" not in recorder.dirty["device"]


async def test_a_run_does_not_go_on_over_a_change_that_stayed(hosts, monkeypatch):
    monkeypatch.setattr("workers.engine.device.UNDO_PATIENCE_S", 0)
    async with held_alone(hosts.testbed.router, ssh_key(), Recorder(), Holder()) as device:
        mark = device.mark()
        await device.apply(Change("router", ("true",), undo=("false", "stuck"), must_undo=True))

        with pytest.raises(UserError, match=r"could not be undone.*false stuck"):
            await device.unwind(mark)


async def test_a_killed_daemon_fails_one_trial_and_the_next_gets_a_new_tunnel(hosts, monkeypatch):
    before = hosts.state()
    with monkeypatch.context() as for_the_first_trial:
        for_the_first_trial.setattr(traffic, "OVERRUN_S", 4)
        plan = short_plan(tunnels="openvpn", repeats=2, duration_s=3)
        run = asyncio.create_task(measure(plan, hosts.testbed))
        await asyncio.to_thread(hosts.router.run, KILL_THE_DAEMON_IN_TRAFFIC)
    (result,) = await run

    assert [trial.status for trial in result.trials] == ["failed", "ok"]
    assert result.status == "partial"
    assert result.throughput_bps == result.trials[1].throughput_bps
    await comes_back(hosts.state, before)


async def test_a_tunnel_that_stays_down_fails_alone(hosts, monkeypatch):
    monkeypatch.setattr("workers.engine.device.WAIT_S", 8)
    hosts.server.run(
        "nft 'add table inet own; add chain inet own in { type filter hook input priority 0; };"
        " add rule inet own in meta l4proto udp drop'"
    )
    before = hosts.state()

    blocked, baseline = await measure(short_plan(tunnels=["openvpn", "none"]), hosts.testbed)

    assert (blocked.status, baseline.status) == ("failed", "ok")
    assert "The server may be filtering it" in blocked.message
    assert hosts.state() == before


async def test_a_firewall_reload_spoils_the_trial(hosts):
    run, _, trial = await in_mid_trial(hosts)

    hosts.load_firewall()
    trial.release()
    (result,) = await run

    assert (result.status, result.throughput_bps) == ("failed", None)
    assert "firewall was reloaded" in result.message


async def test_a_full_tmp_is_named_before_anything_changes(hosts):
    hosts.router.run("cat /dev/zero >/tmp/filler || true")
    before = hosts.state()

    with pytest.raises(UserError, match=r"/tmp on the router .* is full"):
        await measure(short_plan(), hosts.testbed)

    await comes_back(hosts.state, before)


async def test_no_change_is_made_when_its_undo_cannot_be_written(hosts):
    before = hosts.state()

    def add_bridge(name):
        return Change(
            "router", command("ip link add {} type bridge", name), undo=command("ip link del {}", name)
        )

    async with held_alone(hosts.testbed.router, ssh_key(), Recorder(), Holder()) as device:
        await device.apply(add_bridge("first"))
        hosts.router.run(
            "cat /dev/zero >/tmp/filler || true; rm /tmp/tunnelbench-*/step.*; cat /dev/zero >>/tmp/filler || true"
        )
        with pytest.raises(UserError, match=r"/tmp on router is full"):
            await device.apply(add_bridge("second"))

    hosts.router.run("rm /tmp/filler")
    assert hosts.state() == before


async def test_a_folder_planted_by_another_user_is_not_run(hosts):
    hosts.server.run("""
        folder=/tmp/tunnelbench-$(readlink /proc/self/ns/net | tr -cd 0-9)
        mkdir $folder; echo 'touch /tmp/ran' >$folder/undo.1; chown -R plain $folder
    """)

    with pytest.raises(UserError, match="belongs to another user"):
        await measure(short_plan(), hosts.testbed)

    assert "file ran" not in hosts.server.state()
