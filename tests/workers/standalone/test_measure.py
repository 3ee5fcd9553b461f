import json
import os
import signal
import subprocess
import sys

import pytest
import yaml

from backend.bench.results.reports import Report
from backend.common.installation.paths import ROOT
from tests.support.engine import public_key, ssh_key
from tests.support.hosts import running_hosts

MEASURE = [sys.executable, "-m", "workers.cli", "measure"]
ENVIRONMENT = {"PYTHONPATH": str(ROOT), "PATH": os.environ["PATH"], "HOME": "/nonexistent", "COLUMNS": "150"}
DEAD_TESTBED = """
key_file: key
router: {address: 127.0.0.1, port: 1, wan_address: 198.18.2.1}
server: {address: 127.0.0.1, port: 2, test_address: 198.18.2.2}
"""


def measure(folder, *arguments):
    return subprocess.run(
        [*MEASURE, *arguments], cwd=folder, env=ENVIRONMENT, capture_output=True, text=True, input=""
    )


@pytest.fixture
def folder(tmp_path):
    ssh_key().write_private_key(tmp_path / "key")
    (tmp_path / "short.yaml").write_text(
        "{tunnels: none, traffic: tcp, repeats: 1, duration_s: 1, warmup_s: 0}"
    )
    return tmp_path


@pytest.fixture
def hosts(folder):
    with running_hosts(folder, public_key(), 50_000_000) as hosts:
        testbed = hosts.testbed.model_dump(mode="json", exclude_none=True) | {"key_file": "key"}
        (folder / "testbed.yaml").write_text(yaml.safe_dump(testbed))
        yield hosts


def test_json_is_a_report_and_nothing_else(folder, hosts):
    finished = measure(folder, "short.yaml", "--testbed", "testbed.yaml", "--json", "--output", "my run.json")

    assert finished.returncode == 0, finished.stderr
    report = Report.model_validate_json(finished.stdout)
    assert Report.model_validate_json((folder / "my run.json").read_text()) == report
    assert "tunnelbench submit 'my run.json' --site URL" in finished.stderr
    assert [(each.direction, each.status) for each in report.results] == [
        ("upload", "ok"),
        ("download", "ok"),
    ]
    assert report.plan.name == "short"


@pytest.mark.slow
def test_in_a_terminal_the_report_is_saved_unasked(folder, hosts):
    screen, terminal = os.openpty()
    with os.fdopen(screen, "rb"), os.fdopen(terminal, "wb") as stdout:
        command = [*MEASURE, "short.yaml", "--testbed", "testbed.yaml"]
        subprocess.run(command, cwd=folder, env=ENVIRONMENT, stdout=stdout, input=b"", check=True)

    (saved,) = folder.glob("report-*.json")
    assert len(Report.model_validate_json(saved.read_text()).results) == 2


@pytest.mark.slow
def test_the_table_shows_figures_and_caveats(folder, hosts):
    finished = measure(folder, "short.yaml", "--testbed", "testbed.yaml")

    assert finished.stdout.count("Mbit/s") == 2
    assert "(virtual)" in finished.stdout
    assert "One trial only" in finished.stdout


def test_ctrl_c_cleans_up_and_keeps_what_was_measured(folder, hosts):
    (folder / "long.yaml").write_text("{tunnels: none, repeats: 50, duration_s: 1, warmup_s: 0}")
    before = hosts.state()
    arguments = [*MEASURE, "long.yaml", "--testbed", "testbed.yaml", "--json"]
    with subprocess.Popen(
        arguments, cwd=folder, env=ENVIRONMENT, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        assert any("trial 1:" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        report, errors = process.communicate(timeout=60)

    assert process.returncode == 1
    assert "Stopped before the plan's end" in errors
    assert json.loads(report)["results"][0]["status"] == "partial"
    assert hosts.state() == before


@pytest.mark.parametrize(
    ("plan", "testbed", "message"),
    [
        ("qick", DEAD_TESTBED, "The presets are:"),
        ("absent.yaml", DEAD_TESTBED, "Cannot read the plan absent.yaml: No such file"),
        ("quick", DEAD_TESTBED, "needs a client"),
        ("endpoint", DEAD_TESTBED, "the connection was refused"),
        ("endpoint", DEAD_TESTBED.replace("key_file: key", "key_file: short.yaml"), "is not a private key"),
        ("endpoint", DEAD_TESTBED.replace("key_file: key", ""), "names no key_file"),
        ("endpoint", DEAD_TESTBED.replace("wan_address", "wan_adress"), "Did you mean 'wan_address'"),
    ],
)
def test_bad_input_gets_a_message_and_no_traceback(folder, plan, testbed, message):
    (folder / "testbed.yaml").write_text(testbed)

    finished = measure(folder, plan, "--testbed", "testbed.yaml", "--json")

    assert (finished.returncode, finished.stdout) == (1, "")
    assert message in finished.stderr
    assert "Traceback" not in finished.stderr
