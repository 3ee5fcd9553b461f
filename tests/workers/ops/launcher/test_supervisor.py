import json
import shutil
import signal
import subprocess
import time

import psutil
import pytest

from backend.bench.errors import UserError
from tests.support.services import wait_for
from workers.ops.launcher import processes, roles, up
from workers.ops.launcher.processes import Process, ProcessTree, Tier, find_running
from workers.ops.launcher.supervisor import Program, Supervisor


@pytest.fixture
def supervisor(tmp_path):
    with Supervisor(tmp_path, tmp_path / "processes.json") as supervisor:
        yield supervisor


@pytest.fixture
def bystander():
    with subprocess.Popen(["sleep", "120"], start_new_session=True) as process:
        yield Process(process.pid)
        process.kill()


def start_script(supervisor, name, script, **options):
    """Returns the first line that the script prints."""
    supervisor.start(Program(name, ["sh", "-c", script], **options))
    return wait_for(supervisor.log_of(name).read_text, f"{name} to print").strip()


def test_workers_stop_before_the_lab_and_storage_last(supervisor, tmp_path):
    for tier in reversed(Tier):
        script = f"trap 'echo {tier.name} >>\"$ORDER\"; exit' TERM; echo ready; sleep 120 & wait"
        start_script(supervisor, tier.name, script, tier=tier, env={"ORDER": str(tmp_path / "order")})
    supervisor.stop()
    assert (tmp_path / "order").read_text().split() == ["APPLICATION", "LAB", "STORAGE"]


def test_a_child_that_ignores_its_signal_is_killed(supervisor):
    pid = start_script(supervisor, "deaf", "trap '' TERM; echo $$; exec sleep 120", grace_s=0.1)
    supervisor.stop()
    assert find_running(int(pid)) is None


@pytest.mark.parametrize(
    "script",
    ["setsid sleep 120 & echo $!; wait", "pid=$(sleep 120 >/dev/null & echo $!); echo $pid; sleep 120"],
    ids=["in another session", "orphaned"],
)
def test_descendants_are_stopped_too(supervisor, script):
    pid = start_script(supervisor, "parent", script)
    supervisor.stop()
    assert find_running(int(pid)) is None


def test_restarts_back_off(supervisor, capsys):
    supervisor.start(Program("failing", ["sh", "-c", "exit 3"]))
    printed = []

    def has_failed_twice():
        supervisor.pause()
        printed.extend(capsys.readouterr().err.splitlines())
        return len(printed) == 2

    wait_for(has_failed_twice, "two failures")
    assert [line.partition(". See")[0] for line in printed] == [
        "failing exited with status 3; starting it again in 1 s",
        "failing exited with status 3; starting it again in 2 s",
    ]


def test_a_program_that_cannot_start_is_reported_with_its_log(supervisor):
    supervisor.start(Program("broken", ["sh", "-c", "echo no such option; exit 2"]))
    with pytest.raises(UserError, match=r"(?s)broken exited with status 2.*no such option"):
        supervisor.wait_until_ready("broken", lambda: False, timeout_s=60)


def record(path, process):
    processes.save(
        path, [ProcessTree("web", Tier.APPLICATION, signal.SIGTERM, 10, process.identity, {process})]
    )


def test_a_recorded_leftover_is_ended(tmp_path, bystander):
    record(tmp_path / "processes.json", bystander)
    with Supervisor(tmp_path, tmp_path / "processes.json"):
        assert not bystander.is_running()


def test_a_leftover_is_ended_although_the_clock_was_set(tmp_path, bystander, monkeypatch):
    record(tmp_path / "processes.json", bystander)
    boot_time = psutil.boot_time() + 3600
    monkeypatch.setattr("psutil._pslinux.boot_time", lambda: boot_time)
    with Supervisor(tmp_path, tmp_path / "processes.json"):
        assert not bystander.is_running()


def test_a_process_that_was_given_a_recorded_pid_is_spared(tmp_path, bystander):
    earlier = Process(bystander.pid)
    earlier.identity = (bystander.pid, bystander.identity[1] - 1)
    record(tmp_path / "processes.json", earlier)
    with Supervisor(tmp_path, tmp_path / "processes.json"):
        assert bystander.is_running()


def test_records_from_before_a_reboot_end_nothing(tmp_path, bystander):
    path = tmp_path / "processes.json"
    record(path, bystander)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"boot_id": "an earlier boot"}))
    with Supervisor(tmp_path, path):
        assert bystander.is_running()


def test_a_lab_that_cannot_boot_is_told_of_once_and_tried_ever_less_often(supervisor, monkeypatch, capsys):
    script = "echo Booting the guests; echo The router did not answer; exit 1"
    monkeypatch.setattr(roles, "python_module", lambda *_: ["sh", "-c", script])
    monkeypatch.setattr(up, "WATCH_INTERVAL_S", 0)
    waits_s = []
    with up.virtual_lab(supervisor, {}) as pause:

        def failed():
            pause()
            child = supervisor._children["lab"]
            return child.restart_at and child

        for _ in range(7):
            child = wait_for(failed, "the lab to fail")
            waits_s.append(child.restart_at - time.monotonic())
            child.restart_at = 1
    said = capsys.readouterr().err
    assert [said.count(each) for each in ("Booting", "did not answer", "keeps failing")] == [1, 1, 1]
    assert said.splitlines()[-1].startswith("lab keeps failing")
    assert waits_s[-1] > 3600


def test_a_program_that_cannot_be_started_again_is_tried_later(supervisor, tmp_path, capsys):
    program = tmp_path / "program"
    program.symlink_to(shutil.which("false"))
    supervisor.start(Program("vanishing", [str(program)]))
    program.unlink()
    wait_for(lambda: supervisor.pause() or "could not be started" in capsys.readouterr().err, "a second try")


def test_a_program_runs_though_neither_its_log_nor_the_record_can_be_written(tmp_path):
    with Supervisor(tmp_path / "gone", tmp_path / "gone" / "processes.json") as supervisor:
        supervisor.run(Program("touch", ["touch", str(tmp_path / "ran")]))
    assert (tmp_path / "ran").exists()
