"""Health checks on real SSH hosts. A veth negotiates nothing, so files over sysfs stand in for a port's speed."""

import pytest

from backend.bench.devices import inspection
from backend.health.services import checks
from backend.health.services.checks import open_problems
from backend.inventory.errands import start_errand
from backend.inventory.models import Device, Errand
from backend.jobs.services import queue_job
from backend.results.models import Result
from tests.support.celery import Celery
from tests.support.engine import short_plan
from tests.support.records import make_user
from tests.support.services import wait_for
from workers.tasks import health
from workers.tasks.dispatch import run_next

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr(health, "SECOND_LOOK_S", 0)
    monkeypatch.setattr(inspection, "DURATION_S", 1)
    monkeypatch.setattr(inspection, "WARMUP_S", 0)


def run(kind, subject):
    """Runs whatever is before it in the queue too."""
    errand = start_errand(kind, subject)
    attempts = errand.attempt
    for _ in range(10):
        run_next()
        errand.refresh_from_db()
        if errand.attempt > attempts:
            break
    subject.refresh_from_db()
    return errand


def wrong(device):
    return {each["subject"]: each for each in device.checks.first().findings if each["outcome"] != "ok"}


def negotiate(host, port, speed_mbps, duplex="full"):
    host.run(f"""
        port=/sys/devices/virtual/net/{port}
        mountpoint -q $port || mount -t tmpfs tmpfs $port
        cd $port
        echo 0x1003 >flags; echo up >operstate; echo 1500 >mtu; touch device
        echo {speed_mbps} >speed; echo {duplex} >duplex
    """)


def test_leftovers_make_a_device_dirty_until_a_clean_finds_it_fit(testbed, hosts):
    router = testbed.router
    hosts.router.run("""
        ip link add tb0123abcd type veth peer name other
        ip route add 198.19.4.5/32 dev eth1
        ip route add 198.19.8.0/24 dev eth1
        ip rule add from 198.19.4.5 lookup 100
        folder=/tmp/tunnelbench-$(readlink /proc/self/ns/net | tr -cd 0-9)
        mkdir $folder; cd $folder
        iperf3 -s --idle-timeout 60 -1 </dev/null >/dev/null 2>&1 &
        echo $! >/run/stray; rmdir $folder; mkdir $folder
    """)
    run("inspect", router)
    assert router.state == "dirty"
    kinds = [line.split()[0] for line in wrong(router)["Leftovers"]["detail"].splitlines()]
    assert kinds == ["folder", "link,", "route", "route", "process"]

    clean = run("clean", router)
    assert (router.state, clean.state) == ("dirty", "queued")
    assert "tb0123abcd" in clean.message
    assert "folder" not in clean.message

    hosts.router.run("""
        ip link del tb0123abcd; ip route del 198.19.4.5/32; ip rule del from 198.19.4.5; kill $(cat /run/stray)
    """)
    Device.objects.update(facts=None)
    assert run("clean", router).state == "finished"
    assert (router.state, list(open_problems())) == ("ready", [])
    assert "iperf3" in router.probed.tools
    hosts.router.run("ip route del 198.19.8.0/24")


def test_a_link_that_its_peer_took_down_condemns_only_the_peer(testbed, hosts):
    hosts.server.run("ip link set eth0 down")
    hosts.router.run("while ip link show eth1 | grep -q 'state UP'; do sleep 0.02; done")
    run("inspect", testbed.router)
    assert (testbed.router.state, wrong(testbed.router)["Port to server"]["outcome"]) == ("ready", "warning")
    run_next()
    assert Device.objects.get(name="server").state == "dirty"

    hosts.server.run("ip link set eth0 up")
    for host, port in ((hosts.router, "eth1"), (hosts.server, "eth0")):
        host.run(f"until ip link show {port} | grep -q 'state UP'; do sleep 0.02; done")
    run_next()
    run_next()
    assert (Device.objects.filter(state="ready").count(), list(open_problems())) == (3, [])


def test_a_port_that_slowed_down_stops_the_next_job_before_it_measures(testbed, hosts):
    router = testbed.router
    negotiate(hosts.router, "eth1", 1000)
    run("inspect", router)
    assert wrong(router) == {}
    negotiate(hosts.router, "eth1", 100)
    first, second = (queue_job(testbed, short_plan(), None) for _ in range(2))
    for _ in range(3):
        run_next()
    for row in (first, second, router):
        row.refresh_from_db()
    assert (first.state, second.state, router.state) == ("failed", "queued", "quarantined")
    assert "runs at 100 Mbit/s, not 1.00 Gbit/s" in first.message
    assert not Result.objects.exists()

    checks.accept(router, make_user(is_operator=True))
    run("inspect", router)
    assert wrong(router) == {}
    hosts.router.run("umount /sys/devices/virtual/net/eth1")


def test_a_collapsed_baseline_is_repeated_and_a_virtual_testbed_stays_in_use(testbed, hosts):
    run("baseline", testbed)
    first = testbed.checks.get()
    assert first.outcome == "ok"
    assert 10e6 < first.upload_bps < 25e6
    before = hosts.router.run("tc qdisc show dev eth1")
    hosts.router.run("tc qdisc change dev eth1 root tbf rate 1500kbit burst 16000 latency 50ms")
    errand = run("baseline", testbed)
    hosts.router.run("tc qdisc change dev eth1 root tbf rate 20000000 burst 50000 latency 50ms")
    assert hosts.router.run("tc qdisc show dev eth1") == before
    assert "measured again" in errand.log
    assert [(each.subject, each.key, each.outcome) for each in open_problems()] == [
        (testbed, "upload", "warning")
    ]
    assert Device.objects.filter(state="ready").count() == 3
    assert not Result.objects.exists()


def test_real_workers_inspect_by_themselves_and_notice_a_dead_ssh_server(testbed, hosts):
    Device.objects.filter(name="client").update(port=2222)
    with Celery(TUNNELBENCH_INSPECT_INTERVAL_S="5") as celery:
        celery.start("jobs", "upkeep", "beat")
        wait_for(testbed.server.checks.exists, "an inspection")
        wait_for(testbed.client.checks.filter(kind="clean").exists, "a clean")
        [problem] = open_problems()
        assert (problem.device.name, problem.device.state, problem.key) == ("client", "dirty", "ssh")
        assert testbed.server.checks.first().outcome == "ok"
    assert not Errand.objects.filter(kind="baseline").exists()
