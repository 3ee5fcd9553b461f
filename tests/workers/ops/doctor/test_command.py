"""The real command, on homes that are really broken."""

import json

import pytest

from backend.inventory.services.keys import lab_public_key
from backend.inventory.services.workers import note_sweep
from tests.support.doctor import examined, files_in
from tests.support.records import child_environment, make_user
from tests.support.services import Tunnelbench

pytestmark = pytest.mark.slow


def test_with_no_installation_it_makes_none_and_shows_no_password(tmp_path):
    environment = {
        "TUNNELBENCH_DATABASE_URL": "postgresql://lab:hunter2@127.0.0.1:1/lab?sslmode=hunter2",
        "TUNNELBENCH_REDIS_URL": "redis://:hunter2@127.0.0.1:1/0",
        "TUNNELBENCH_EMAIL_URL": "smtp://lab:hun/ter2@127.0.0.1:1",
        "TUNNELBENCH_SITEURL": "https://bench.invalid",
    }
    done = Tunnelbench(tmp_path / "home", env=environment).run("doctor")
    said = " ".join(done.stdout.split())
    assert (done.returncode, done.stderr) == (1, "")
    for expected in (
        "failed variables TUNNELBENCH_EMAIL_URL must look like",
        "Did you mean TUNNELBENCH_SITE_URL?",
        "failed home There is no installation",
        "failed redis Redis cannot be reached",
        "failed database PostgreSQL cannot be reached",
        "skipped migrations",
    ):
        assert expected in said
    assert "ter2" not in said
    assert list(tmp_path.iterdir()) == []


def test_servers_of_ones_own_pass(transactional_db, services):
    lab_public_key(), make_user(is_operator=True), note_sweep()
    environment = child_environment(TUNNELBENCH_LEASE_S="600")
    done = Tunnelbench(services.home, env=environment).run("doctor", "--json")
    report = json.loads(done.stdout)
    assert done.returncode == 0, done.stdout
    assert {each["check"] for each in report["findings"] if each["outcome"] == "skipped"} == {"processes"}


def test_a_damaged_home_is_left_as_it_is(tmp_path):
    for name, text in {"postgres/PG_VERSION": "9.6\n", "secrets/encryption-keys": "half a k"}.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    (tmp_path / "restore-unfinished").touch()
    before = files_in(tmp_path)
    status, found = examined(Tunnelbench(tmp_path))
    assert status == 1
    assert "belongs to PostgreSQL 9.6" in found["failed", "database"]
    assert "encryption-keys is missing, unreadable or damaged" in found["failed", "secrets"]
    assert "has not finished" in found["failed", "home"]
    assert files_in(tmp_path) == before
