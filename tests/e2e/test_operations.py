"""Logs, probes and `doctor` on a real `tunnelbench up`."""

import json
import os
import signal
from contextlib import closing
from http.client import HTTPConnection

import pytest
from cryptography.fernet import Fernet

from tests.support.doctor import examined, files_in
from tests.support.services import quick_site, wait_for

pytestmark = pytest.mark.slow
PUBLIC = {"TUNNELBENCH_SITE_URL": "https://bench.invalid", "TUNNELBENCH_TRUSTED_PROXIES": "1"}
PROXIED = {"X-Forwarded-Proto": "https"}


def get(site, path, headers=None):
    with closing(HTTPConnection("127.0.0.1", site.port, timeout=60)) as connection:
        connection.request("GET", path, headers=headers or {})
        return connection.getresponse().status


def entries(site, name):
    """Fails on a line that is not JSON."""
    return [json.loads(line) for line in (site.home / "logs" / f"{name}.log").read_text().split("\n")[:-1]]


def entry(site, name, **fields):
    def matching():
        return next((each for each in entries(site, name) if each.items() >= fields.items()), None)

    return wait_for(matching, fields)


def healthy(site):
    # An examination takes seconds of CPU from the workers that it waits for.
    wait_for(lambda: " ready." in (site.home / "logs/jobs.log").read_text(), "the jobs worker")
    return wait_for(lambda: (seen := examined(site))[0] == 0 and seen[1], "a clean examination")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with quick_site(tmp_path_factory.mktemp("home"), env=PUBLIC) as site:
        yield site


def test_probes_are_not_redirected_and_not_logged(site):
    assert [get(site, path) for path in ("/healthz", "/readyz", "/metrics")] == [200, 200, 301]
    assert entry(site, "web", path="/metrics")["status"] == 301
    assert not [each for each in entries(site, "web") if each.get("path") in ("/healthz", "/readyz")]


def test_a_request_is_logged_without_its_secrets_and_cannot_forge_a_line(site):
    get(site, "/accounts/password/reset/key/1-hunter2/?next=hunter2", PROXIED | {"Authorization": "hunter2"})
    get(site, "/caf%C3%A9%0A%7B%22level%22:%22error%22%7D", PROXIED)
    get(site, "/", PROXIED | {"Host": "stranger.invalid"})
    assert entry(site, "web", path="/accounts/password/reset/key/***/")["method"] == "GET"
    assert entry(site, "web", path='/café\n{"level":"error"}')["status"] == 404
    refusal = entry(site, "web", logger="django.security.DisallowedHost")
    assert entry(site, "web", message="request", request_id=refusal["request_id"])["status"] == 400
    assert "hunter2" not in (site.home / "logs/web.log").read_text()


def test_doctor_finds_the_private_servers_of_a_quick_site(site):
    found = healthy(site)
    assert {("ok", each) for each in ("processes", "database", "redis", "keys", "upkeep")} <= found.keys()
    for name in ("jobs", "upkeep", "beat"):
        assert [each for each in entries(site, name) if each["level"] in ("error", "critical")] == []


def test_a_workers_lines_name_their_errand(site):
    code = (
        "from tests.support.records import make_device; from backend.inventory.errands import start_errand;"
        "print(start_errand('scan', make_device(port=1, state='new')).pk)"
    )
    errand = int(site.manage("shell", "--verbosity=0", "-c", code))
    found = entry(site, "jobs", errand_id=errand, logger="workers.tasks.attempt")
    assert (found["site"], found["task"], found["attempt"]) == ("main", "look_for_work", 1)


def test_doctor_follows_a_site_from_broken_to_stopped(tmp_path):
    with quick_site(tmp_path, env={"TUNNELBENCH_LEASE_S": "8"}) as site:
        healthy(site)
        os.kill(site.pid("beat"), signal.SIGSTOP)
        wait_for(lambda: ("failed", "upkeep") in examined(site)[1], "the sweep to be missed")
        os.kill(site.pid("beat"), signal.SIGCONT)

        os.kill(site.pid("redis"), signal.SIGSTOP)
        assert ("failed", "redis") in examined(site)[1]
        assert get(site, "/readyz") == 200
        os.kill(site.pid("redis"), signal.SIGCONT)

        keys = tmp_path / "secrets/encryption-keys"
        right = keys.read_bytes()
        keys.write_bytes(Fernet.generate_key())
        assert "decrypts lab key" in examined(site)[1]["failed", "keys"]
        keys.unlink()
        assert ("failed", "secrets") in examined(site)[1]
        assert not keys.exists()
        keys.write_bytes(right)

    before = files_in(tmp_path)
    status, found = examined(site)
    assert (status, files_in(tmp_path)) == (0, before)
    assert "not running" in found["skipped", "database"]
