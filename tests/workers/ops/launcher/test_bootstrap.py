"""Builds a real environment with real pip, from a wheel made on the spot."""

import hashlib
import subprocess
import zipfile

import pytest

from workers.ops.launcher.bootstrap import ensure_environment

pytestmark = pytest.mark.slow


@pytest.fixture
def lock(tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    (tmp_path / "pyproject.toml").touch()
    path = tmp_path / "requirements.lock"
    pin(path, "1")
    return path


@pytest.fixture
def venv(tmp_path, lock):
    ensure_environment(tmp_path / ".venv", lock)
    return tmp_path / ".venv"


def pin(lock, version):
    wheel = lock.with_name(f"sample-{version}-py3-none-any.whl")
    metadata = f"sample-{version}.dist-info"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("sample.py", f"print({version})")
        archive.writestr(f"{metadata}/METADATA", f"Metadata-Version: 2.1\nName: sample\nVersion: {version}\n")
        archive.writestr(f"{metadata}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{metadata}/RECORD", "sample.py,,\n")
    lock.write_text(f"sample=={version} --hash=sha256:{hashlib.sha256(wheel.read_bytes()).hexdigest()}\n")


def installed_version(venv):
    return subprocess.check_output([venv / "bin" / "python", "-m", "sample"], text=True).strip()


def test_pip_runs_again_only_when_the_lock_changes(venv, lock, capfd):
    capfd.readouterr()
    ensure_environment(venv, lock)
    assert capfd.readouterr() == ("", "")
    pin(lock, "2")
    ensure_environment(venv, lock)
    assert capfd.readouterr().out == ""
    assert installed_version(venv) == "2"


def test_a_build_that_was_cut_short_is_finished(venv, lock):
    for pattern in ("*.installed", "**/sample.py", "**/sample-1.dist-info/INSTALLER"):
        next(venv.glob(pattern)).unlink()
    ensure_environment(venv, lock)
    assert installed_version(venv) == "1"


def test_a_package_with_the_wrong_hash_is_refused_every_time(venv, lock):
    pin(lock, "2")
    lock.write_text(f"sample==2 --hash=sha256:{'0' * 64}\n")
    for _ in range(2):
        with pytest.raises(subprocess.CalledProcessError):
            ensure_environment(venv, lock)
    assert installed_version(venv) == "1"
