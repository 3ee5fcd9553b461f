"""Each judge passes good evidence, and fails the violation that it is there for."""

from dataclasses import replace

import pytest

from tests.e2e.faults import judges, witness
from tests.e2e.faults.faults import KINDS
from tests.e2e.faults.judges import SeenJob, StoredTrial
from tests.e2e.faults.storm import deal
from tests.e2e.faults.witness import Event, Traffic
from tests.support.engine import eventually, public_key, ssh_key
from tests.support.hosts import running_hosts
from workers.engine.ssh.connection import Connection

LINK_BPS = 5e6
TRAFFIC = [Traffic("a", "one", 4.7e6), Traffic("a", "two", 4.8e6)]
FIRST, SECOND = (
    StoredTrial(1, 1, number, "ok", each.received_bps, f'{{"cookie": "{each.cookie}"}}')
    for number, each in enumerate(TRAFFIC, 1)
)
JOB = SeenJob(1, "finished", "", cases=1, repeats=2)


@pytest.mark.parametrize(
    ("stored", "broken_runs", "said"),
    [
        ([FIRST, SECOND], set(), None),
        ([FIRST], {"a"}, None),
        ([FIRST], set(), "two of run a ended, and no trial holds it"),
        ([SECOND], {"a"}, "one of run a ended, and no trial holds it"),
        ([FIRST, SECOND, replace(FIRST, number=3)], {"a"}, "one is stored 2 times"),
    ],
)
def test_only_the_last_traffic_of_a_broken_run_may_go_unstored(stored, broken_runs, said):
    assert_says(judges.lost_or_doubled(TRAFFIC, stored, broken_runs), said)


@pytest.mark.parametrize(
    ("job", "stored", "said"),
    [
        (JOB, [FIRST, SECOND], None),
        (replace(JOB, state="failed"), [FIRST], None),
        (JOB, [FIRST], "[1] of 2"),
        (replace(JOB, state="failed"), [SECOND], "[2] of 2"),
        (JOB, [FIRST, SECOND, replace(SECOND, number=3)], "[1, 2, 3] of 2"),
    ],
)
def test_a_finished_job_has_each_of_its_trials_once(job, stored, said):
    assert_says(judges.miscounted([job], stored), said)


@pytest.mark.parametrize(
    ("now", "said"),
    [({"t1": "x", "t2": "y"}, None), ({"t1": "y"}, "t1 has changed"), ({}, "t1 has vanished")],
)
def test_a_stored_trial_must_stay_as_it_is(now, said):
    assert_says(judges.vanished_or_changed({"t1": "x"}, now), said)


@pytest.mark.parametrize(("runs", "said"), [("aabbc", None), ("aaba", "run a came back after run b")])
def test_runs_must_take_turns_on_a_device(runs, said):
    assert_says(judges.overlaps("router", [Event(run, "call", "ip link") for run in runs]), said)


@pytest.mark.parametrize(
    ("jobs", "said"),
    [
        ([JOB], None),
        ([replace(JOB, state="failed", message="The worker vanished 3 times while")], None),
        ([replace(JOB, state="failed", message="A fault in tunnelbench")], "is failed"),
        ([replace(JOB, state="running")], "is running"),
        ([replace(JOB, state="queued")], "is queued"),
        ([], "is gone"),
    ],
)
def test_every_job_must_end_in_a_way_that_the_faults_explain(jobs, said):
    assert_says(judges.unended([1], jobs), said)


@pytest.mark.parametrize(
    ("after", "state", "leases", "said"),
    [
        (["process sh"], "ready", [], None),
        (["process sh", "process sh"], "ready", [], "has gained: process sh"),
        ([], "ready", [], "has lost: process sh"),
        (["process sh"], "dirty", [], "router is dirty"),
        (["process sh"], "ready", ["router"], "A lease is live"),
    ],
)
def test_a_device_must_end_as_it_began(after, state, leases, said):
    assert_says(
        judges.unclean({"router": ["process sh"]}, {"router": after}, {"router": state}, leases), said
    )


@pytest.mark.parametrize(
    ("witnessed_bps", "stored_bps", "said"),
    [
        (4.7e6, 4.7e6, None),
        (4.7e6, 4.6e6, "and iperf3 said"),
        (None, 4.7e6, "No device saw"),
        (6e6, 6e6, "faster than the link"),
        (2e6, 2e6, "far slower than the link"),
    ],
)
def test_a_figure_must_be_the_devices_own_and_fit_the_link(witnessed_bps, stored_bps, said):
    traffic, stored = [Traffic("a", "one", witnessed_bps)], [replace(FIRST, throughput_bps=stored_bps)]
    assert_says(judges.wrong_figures(traffic, stored, LINK_BPS), said)


@pytest.mark.parametrize(
    ("log", "said"),
    [
        ("Task tunnelbench.sweep[1] raised unexpected: OperationalError('it is away')", None),
        ("Task tunnelbench.sweep[1] raised unexpected: KeyError('job')", "KeyError"),
        (
            "Task x raised unexpected: InternalError('terminating connection due to idle-in-transaction')",
            None,
        ),
        ("recover_devices raised unexpected: InternalError('it is damaged')", "InternalError"),
        ("ERROR workers.tasks.attempt: Job 1: unexpected error", "unexpected error"),
    ],
)
def test_no_task_may_crash(log, said):
    assert_says(judges.crashes("upkeep", log), said)


def test_a_seed_deals_the_same_faults_and_one_round_has_every_kind():
    assert deal(1, 200) == deal(1, 200) != deal(2, 200)
    assert sorted(deal(1, len(KINDS))) == sorted(KINDS)


@pytest.mark.slow
async def test_the_witness_sees_two_runs_that_ignore_the_lease(tmp_path):
    with running_hosts(tmp_path, public_key()) as hosts:
        router = hosts.router
        witness.install(router)
        async with Connection(hosts.testbed.router, ssh_key()) as connection:
            await connection.run("token=a; timeout 60 iperf3 -s -1 -B 127.0.0.1 >/dev/null 2>&1 &", 60)
            await eventually(lambda: router.run("ss -Htln 'sport = :5201'"))
            await connection.run("token=b; iperf3 -c 127.0.0.1 -n 128K -J", 60)
            await connection.run("token=a; ip link", 60)

    assert judges.overlaps("router", witness.events(router)) == [
        "On router, run b started a program while one of run a still ran.",
        "On router, run a came back after run b: ip link",
    ]
    (traffic,) = witness.traffic(router)
    assert (traffic.run, len(traffic.cookie)) == ("b", 36)


def assert_says(problems, said):
    assert [said in problem for problem in problems] == [True] if said else problems == [], problems
