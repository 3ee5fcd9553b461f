"""Devices that answer hugely, in binary, endlessly or in markup, against the real tasks."""

import shutil
import tracemalloc
from contextlib import contextmanager

import pytest
from django.urls import reverse

from backend.bench.messages import MAX_CHARACTERS
from backend.inventory.errands import start_errand
from backend.inventory.models import Device, Errand
from backend.jobs.models import Lease
from backend.jobs.services import queue_job
from backend.results.models import Trial
from tests.support.engine import short_plan
from tests.support.hostile import MARKUP, NASTY, drip, flood, hostile_device, saying
from tests.support.records import make_device, make_lone_router, make_user
from tests.support.services import wait_for
from tests.support.trials import replace_iperf
from workers.engine import lease, probe, traffic
from workers.engine.ssh import connection, login
from workers.tasks import health
from workers.tasks.attempt import UNEXPECTED
from workers.tasks.dispatch import run_next

pytestmark = [pytest.mark.slow, pytest.mark.django_db(transaction=True)]
MOST_MEMORY_BYTES = 40 * 2**20
PROBE, TAKING = b"section kernel", b"needed_kib="
DIGITS = b"9" * 5000
FACTS = b"".join(
    b"\n@@tunnelbench %s\n%s" % each
    for each in {
        b"sysinfo_model": NASTY * 5000,
        b"board": b"[" * 100_000,
        b"board_json": rb'{"model": {"id": "\ud800\u0000"}}',
        b"openwrt_release": b"DISTRIB_RELEASE=" + NASTY * 100,
        b"cores": DIGITS,
        b"meminfo": b"MemTotal: " + DIGITS,
        b"links": b"eth0 0x1 up 1500 0\n" * 500,
        b"addresses": b"1: eth0 inet 198.18.0.1/24\n" * 20_000,
    }.items()
)
# What it does, the errand that meets it, and what the message says.
MISBEHAVIOURS = {
    "flood for a greeting": ({"greeting": flood}, "scan", "Check that an SSH server listens"),
    "drip for a greeting": ({"greeting": drip}, "probe", "no SSH server answered"),
    "binary version": (
        {"greeting": saying(b"SSH-2.0-" + NASTY)},
        "probe",
        "Check that an SSH server listens",
    ),
    "flood at login": ({"answer": flood}, "probe", "more than 2 MiB"),
    "drip at login": ({"answer": drip}, "probe", "took more than"),
    "flood when taken": ({"answer": flood, "at": TAKING}, "clean", "more than 2 MiB"),
    "drip when taken": ({"answer": drip, "at": TAKING}, "clean", "then hung"),
    "markup when taken": ({"answer": saying(NASTY * 9000, DIGITS), "at": TAKING}, "clean", MARKUP),
    "huge number": ({"answer": saying(b"full " + DIGITS), "at": TAKING}, "clean", "Cannot work in /tmp"),
    "flood when probed": ({"answer": flood, "at": PROBE}, "install", "more than 2 MiB"),
}


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr(health, "SECOND_LOOK_S", 0)


@pytest.fixture
def operator(client):
    client.force_login(user := make_user(is_operator=True))
    return user


@contextmanager
def bounded_memory():
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < MOST_MEMORY_BYTES
    finally:
        tracemalloc.stop()


def enter(server):
    return make_device(port=server.port, host_key=server.host_key)


def run(work):
    for _ in range(10):
        run_next()
        work.refresh_from_db()
        if work.attempt:
            break
    assert UNEXPECTED not in work.message
    assert not Lease.objects.filter(released_at=None).exists()
    assert_harmless(work.message)
    return work


def assert_harmless(text, most=MAX_CHARACTERS + 100):
    assert len(text) <= most
    assert not set(text) & set("\0\x07\x1b\x9b\u202e")


def page(client, name, *arguments):
    response = client.get(reverse(name, args=arguments))
    text = response.getvalue().decode()
    assert response.status_code == 200
    assert_harmless(text, 500_000)
    if "html" in response["Content-Type"]:
        assert "<script>alert" not in text
        assert "<img src=x" not in text
    return text


@pytest.mark.parametrize("name", MISBEHAVIOURS)
def test_an_errand_ends_with_a_message(name, client, operator, monkeypatch):
    behaviour, kind, said = MISBEHAVIOURS[name]
    if behaviour.get("greeting") is drip:
        monkeypatch.setattr(login, "CONNECT_TIMEOUT_S", 0.3)
    if behaviour.get("answer") is drip:
        monkeypatch.setattr(probe, "PROBE_TIMEOUT_S", 0.3)
        monkeypatch.setattr(lease, "STEP_TIMEOUT_S", 0.3)
    with hostile_device(**behaviour) as server:
        device = enter(server)
        errand = start_errand(kind, device, request={"packages": ["iperf3"]} if kind == "install" else None)
        with bounded_memory():
            run(errand)
    assert said in errand.message
    assert_harmless(errand.log)
    assert server.compressions <= {"none"}
    shown = page(client, "device", device.pk) + page(client, "errand_progress", errand.pk)
    assert said != MARKUP or "&lt;script&gt;" in shown


def test_a_hang_that_no_step_expects_is_named(monkeypatch):
    real = connection.Connection.run
    monkeypatch.setattr(connection.Connection, "run", lambda self, script, timeout_s: real(self, script, 0.3))
    with hostile_device(answer=drip) as server:
        errand = run(start_errand("check", make_lone_router(router=enter(server))))
    assert "then hung" in errand.answer["findings"][0]["detail"]


def test_absurd_facts_are_stored_small_and_shown_as_text(client, operator):
    with hostile_device(answer=saying(FACTS), at=PROBE) as server:
        errand = run(start_errand("probe", enter(server)))
    device = Device.objects.get()
    assert (errand.state, device.model.cores, device.model.ram_bytes) == ("finished", None, None)
    assert len(str(device.facts)) < 200_000
    assert "&lt;script&gt;" in page(client, "device", device.pk)
    for name in ("devices", "lab"):
        page(client, name)


def test_jobs_fail_with_a_message_and_the_next_one_runs(client, operator, hosts, testbed):
    with hostile_device(answer=saying(NASTY * 9000), at=TAKING) as server:
        lone = make_lone_router(router=enter(server))
        job = run(queue_job(lone, short_plan(topology="loopback"), operator))
    assert (job.state, MARKUP in job.message) == ("failed", True)
    assert "&lt;script&gt;" in page(client, "job", job.pk)
    assert MARKUP in page(client, "job_log", job.pk)

    octal = "".join(f"\\{byte:03o}" for byte in NASTY)
    replace_iperf(
        hosts.client, f"/run/iperf3 \"$@\" >/dev/null; head -c 1500000 /dev/urandom; printf '{octal}'"
    )
    job = run(queue_job(testbed, short_plan(), operator))
    trial = Trial.objects.get()
    assert (job.state, "no usable figure" in job.message) == ("failed", True)
    assert_harmless(trial.raw_output, 70_000)
    assert "&lt;script&gt;" in page(client, "job", job.pk)
    assert "&lt;script&gt;" in page(client, "result", trial.result_id)

    hosts.client.run(f"umount {shutil.which('iperf3')}")
    assert run(queue_job(testbed, short_plan(), operator)).state == "finished"
    assert not Errand.objects.filter(state="failed").exists()


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("head -c 3000000 /dev/zero", "more than 2 MiB"),
        ('/run/iperf3 "$@"; head -c 500000 /dev/zero', "printed far more"),
        ("""/run/iperf3 "$@" | sed 's/\\("bits_per_second":\\).*[0-9]/\\1 NaN/'""", "no usable figure"),
        ("""/run/iperf3 "$@" | sed 's/\\("bits_per_second":\\).*[0-9]/\\1 9e17/'""", "cannot be true"),
        ("for each in $(seq 60); do echo x; sleep 1; done", "did not end within"),
    ],
)
def test_a_trial_whose_tool_misbehaves_gives_no_figure(
    script, said, client, operator, hosts, testbed, monkeypatch
):
    if "did not end" in said:
        monkeypatch.setattr(traffic, "OVERRUN_S", 1)
    replace_iperf(hosts.client, script)
    before = hosts.state()
    job = run(queue_job(testbed, short_plan(), operator))
    assert (job.state, said in job.message) == ("failed", True), job.message
    assert job.every_case_failed
    assert_harmless(Trial.objects.get().raw_output, 70_000)
    page(client, "job", job.pk)
    # The shell of a step that timed out may outlast the job by a moment.
    wait_for(lambda: hosts.state() == before, "the hosts to be as before")
