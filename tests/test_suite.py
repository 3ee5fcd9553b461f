"""The test suite's own rules."""

import json
import subprocess

import pytest

from backend.common.installation import paths
from workers.ops.launcher import roles

PROBE = """
import json, os
import pytest
from django.conf import settings

{mark}
def test_note_the_surroundings(worker_id, services):
    assert str(services.home) == os.environ["TUNNELBENCH_HOME"]
    seen = dict(
        worker=worker_id,
        network=os.readlink("/proc/self/ns/net"),
        run=os.stat("/run").st_dev,
        home=str(services.home),
        database=str(settings.DATABASES["default"]),
        redis=settings.CACHES['default']['LOCATION'],
    )
    with open(__file__ + ".json", "w") as file:
        json.dump(seen, file)
"""


def test_few_tests_are_left_out_of_ci(long_tests):
    assert len(long_tests) <= 40, "\n".join(long_tests)


@pytest.mark.slow
def test_workers_share_nothing_and_one_takes_all_labs(tmp_path, monkeypatch):
    monkeypatch.delenv("DJANGO_SETTINGS_MODULE")
    (tmp_path / "conftest.py").write_text("from tests.conftest import *")
    for name, mark in {"a": "@pytest.mark.lab", "b": "@pytest.mark.lab", "c": ""}.items():
        (tmp_path / f"test_{name}.py").write_text(PROBE.format(mark=mark))
    options = [f"--config-file={paths.ROOT / 'pyproject.toml'}", f"--rootdir={tmp_path}", "--numprocesses=2"]

    subprocess.run(roles.python_module("pytest", *options, str(tmp_path)), check=True)

    first_lab, second_lab, other = (json.loads(each.read_text()) for each in sorted(tmp_path.glob("*.json")))
    assert first_lab == second_lab
    assert [name for name in other if other[name] == first_lab[name]] == []
