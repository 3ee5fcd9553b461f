import shutil

import pytest

from backend.bench.errors import UserError
from workers.ops.launcher import packages, roles


def test_a_package_is_missing_when_its_program_is():
    assert packages.missing({"dash": "sh", "absent": "no-such-program"}) == ["absent"]


def test_servers_named_in_the_environment_need_no_package(monkeypatch):
    monkeypatch.setattr(packages, "postgres_programs", lambda name: {})
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    assert packages.missing_for_storage({}) == ["postgresql", "redis-server"]
    assert packages.missing_for_storage({roles.DATABASE_URL: "set"}) == ["redis-server"]
    assert packages.missing_for_storage({roles.REDIS_URL: "set"}) == ["postgresql"]


def test_a_system_without_apt_is_pointed_to_compose(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UserError, match="still missing: postgresql"):
        packages.install(["postgresql"])
    assert "docker compose up" in capfd.readouterr().err


def test_an_ordinary_user_who_cannot_be_asked_is_shown_the_command(tmp_path, monkeypatch, capfd):
    for name, script in {"id": "echo 1000", "apt-get": "echo apt ran"}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UserError):
        packages.install(["redis-server", "postgresql"])
    stdout, stderr = capfd.readouterr()
    assert "sudo apt-get install --no-install-recommends postgresql redis-server" in stderr
    assert "apt ran" not in stderr
    assert stdout == ""
