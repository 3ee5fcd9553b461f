"""What a new user does: one command on an empty home, then a look at the API."""

import json
import signal
from pathlib import Path
from urllib.request import urlopen

import pytest

from tests.support.services import running_site, wait_for

pytestmark = pytest.mark.lab


def virtual_results(site):
    with urlopen(f"{site.url}/api/v1/results?virtual=true&origin=lab", timeout=30) as response:
        return json.load(response)["items"]


def first_jobs_results(site):
    """From one answer, since the next may come from a web process whose cache is a moment behind."""

    def finished():
        results = virtual_results(site)
        return len(results) == 4 and all(each["status"] != "partial" for each in results) and results

    return wait_for(finished, "the first job", timeout_s=480)


def is_running(process):
    stat = Path(f"/proc/{process.pid}/stat")
    return stat.exists() and ") Z " not in stat.read_text()


def test_one_command_leads_to_results_which_outlast_a_restart(tmp_path):
    with running_site(tmp_path, lab=True) as site:
        results, processes = first_jobs_results(site), site.processes()

        assert site.stop(signal.SIGINT) == 0

    assert sorted((each["tunnel"], each["direction"], each["status"]) for each in results) == [
        ("none", "download", "ok"),
        ("none", "upload", "ok"),
        ("wireguard", "download", "ok"),
        ("wireguard", "upload", "ok"),
    ]
    assert all(each["path_verified"] and each["origin"] == "lab" for each in results)
    assert not any(map(is_running, processes))

    with running_site(tmp_path, lab=True) as site:
        site.wait_for_output(r"(?i)lab: Ready")

        assert "is queued" not in site.output
        assert virtual_results(site) == results
