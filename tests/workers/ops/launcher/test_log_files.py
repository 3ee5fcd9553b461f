import json

import pytest

from backend.bench.errors import UserError
from tests.support.services import wait_for
from workers.ops.launcher.supervisor import Program, Supervisor, rotate_if_full

FULL = 10**6 + 1


@pytest.fixture(autouse=True)
def _small_files(monkeypatch):
    monkeypatch.setenv("TUNNELBENCH_LOG_FILE_MB", "1")


def test_a_running_programs_log_is_rotated(tmp_path):
    log, older = tmp_path / "talker.log", tmp_path / "talker.log.1"
    script = f'head -c {FULL} /dev/zero; until [ -e "$OLDER" ]; do sleep 0.05; done; echo after; sleep 120'
    with Supervisor(tmp_path, tmp_path / "processes.json") as supervisor:
        supervisor.start(Program("talker", ["sh", "-c", script], env={"OLDER": str(older)}))
        wait_for(lambda: supervisor.pause() or log.read_bytes().endswith(b"after\n"), "the next line")
    assert (log.read_bytes(), older.stat().st_size) == (b"after\n", FULL)


def test_the_oldest_file_goes(tmp_path):
    for letter in "abcdef":
        (tmp_path / "web.log").write_text(letter * FULL)
        rotate_if_full(tmp_path / "web.log", FULL - 1)
    found = {path.name: path.read_text()[:1] for path in tmp_path.iterdir()}
    assert found == {"web.log": "", "web.log.1": "f", "web.log.2": "e", "web.log.3": "d", "web.log.4": "c"}


def test_zero_turns_rotation_off(tmp_path, monkeypatch):
    monkeypatch.setenv("TUNNELBENCH_LOG_FILE_MB", "0")
    (tmp_path / "web.log").write_text("a" * FULL)
    with Supervisor(tmp_path, tmp_path / "processes.json") as supervisor:
        supervisor.run(Program("web", ["true"]))
    assert [path.stat().st_size for path in tmp_path.iterdir()] == [FULL]


def test_a_failed_start_is_reported_as_text(tmp_path):
    entry = {"time": "T", "level": "error", "logger": "a", "message": "It broke", "exception": "one\ntwo"}
    script = ["sh", "-c", 'printf "%s\\n" "$0"; exit 1', json.dumps(entry)]
    with (
        Supervisor(tmp_path, tmp_path / "processes.json") as supervisor,
        pytest.raises(UserError, match=r"T ERROR a: It broke\n +one\n +two"),
    ):
        supervisor.run(Program("web", script))
