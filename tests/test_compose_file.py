"""What docker-compose.yml promises, as far as it shows without Docker. tests/e2e/compose/check.py runs it."""

import os
import re
import shutil
import socket
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
import yaml
from django.utils import timezone

from backend.common.installation import variables
from backend.common.installation.paths import ROOT
from backend.inventory.models import Pulse, VirtualLabStatus, Worker
from backend.inventory.services import workers
from tests.support.records import child_environment
from workers.ops.launcher import roles
from workers.virtual_lab.host import APT_PACKAGES

FILE = ROOT / "docker-compose.yml"
COMPOSE = yaml.safe_load(FILE.read_text())
SERVICES = COMPOSE["services"]
OURS = {name: each for name, each in SERVICES.items() if each.get("build", {}).get("context") == "."}
DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", "")


def stage(service):
    """The lines of the Dockerfile's stage that the service runs."""
    text = (ROOT / service["build"]["context"] / "Dockerfile").read_text().replace("\\\n", "")
    target = service["build"].get("target")
    (found,) = (each for each in text.split("\nFROM ")[1:] if not target or f" AS {target}\n" in each)
    return found


def test_the_file_fits_the_compose_specification():
    command = [sys.executable, "-m", "check_jsonschema", "--builtin-schema=vendor.compose-spec", FILE]
    checked = subprocess.run(command, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr


@pytest.mark.parametrize("name", SERVICES)
class TestEachService:
    def test_names_only_what_exists_in_its_profiles(self, name):
        service = SERVICES[name]
        assert {each.partition(":")[0] for each in service["volumes"]} <= set(COMPOSE["volumes"])
        assert set(service.get("networks", [])) <= {"default", *COMPOSE["networks"]}
        for other, dependency in service.get("depends_on", {}).items():
            assert "profiles" not in SERVICES[other] or dependency["required"] is False

    def test_has_no_privileges(self, name):
        service = SERVICES[name]
        user = service.get("user") or re.findall(r"^USER (\w+)", stage(service), re.MULTILINE)[-1]
        assert user not in ("root", "0")
        assert (service["cap_drop"], service["security_opt"]) == (["ALL"], ["no-new-privileges:true"])
        assert not service.keys() & {"privileged", "cap_add", "devices", "pid", "ipc", "userns_mode"}
        assert service.get("network_mode") in (None, "none")

    def test_is_watched_and_started_again_unless_it_runs_once(self, name):
        service = SERVICES[name]
        expected = ("no", False) if name == "prepare" else ("unless-stopped", True)
        assert (service["restart"], "healthcheck" in service) == expected

    def test_has_a_bounded_log(self, name):
        assert SERVICES[name]["logging"]["options"].keys() == {"max-size", "max-file"}


def test_every_role_has_a_service_and_two_are_in_profiles():
    assert {each["command"][1] for name, each in OURS.items() if name != "prepare"} == set(roles.ROLES)
    profiles = {name: each["profiles"] for name, each in SERVICES.items() if "profiles" in each}
    assert profiles == {"lab": ["lab"], "caddy": ["https"]}


def test_only_the_web_ports_are_published():
    assert {name: each["ports"] for name, each in SERVICES.items() if "ports" in each} == {
        "web": ["127.0.0.1:${TUNNELBENCH_PORT:-8000}:8000"],
        "caddy": ["80:80", "443:443", "443:443/udp"],
    }


def test_there_is_no_password_and_no_network_that_would_need_one():
    assert not re.search(r"(?i)password|secret|requirepass|://\w*:\w+@", str(COMPOSE))
    assert SERVICES["postgres"]["network_mode"] == SERVICES["redis"]["network_mode"] == "none"


def test_only_the_workers_share_the_labs_closed_network():
    assert COMPOSE["networks"]["lab"]["internal"]
    assert {name for name, each in SERVICES.items() if "lab" in each.get("networks", [])} == {"jobs", "lab"}
    assert SERVICES["lab"]["networks"] == {"lab": {"aliases": [SERVICES["lab"]["command"][-1]]}}


def test_workers_can_be_scaled():
    assert not SERVICES["jobs"].keys() & {"container_name", "hostname", "ports"}


@pytest.mark.parametrize("name", OURS)
def test_every_setting_reaches_the_container_but_the_two_folders(name):
    assert OURS[name]["env_file"] == [{"path": ".env", "required": False}]
    fixed = {key for key, value in OURS[name]["environment"].items() if not value.startswith(f"${{{key}:-")}
    assert fixed == {"TUNNELBENCH_HOME", "TUNNELBENCH_CACHE"}


def test_each_variable_of_the_file_is_known_and_documented():
    names = set(re.findall(r"\$\{(\w+)", FILE.read_text()))
    manual = "".join(each.read_text() for each in (ROOT / "docs").rglob("*.md"))
    assert not variables.unknown(dict.fromkeys(names, ""))
    assert not {each for each in names if each not in manual}


def test_pg_dump_has_the_servers_major_version():
    """The client is that of the base image's Debian."""
    debian = OURS["web"]["build"]["args"]["BASE_IMAGE"].rstrip("}").rpartition("-")[2]
    version = {"bookworm": 15, "trixie": 17}[debian]
    assert "postgresql-client " in DOCKERFILE
    assert SERVICES["postgres"]["image"].endswith(f":{version}-{debian}}}")


def test_the_labs_stage_has_what_builds_the_guests_disk(tmp_path):
    before, _, build = stage(SERVICES["lab"]).partition("RUN python -c ")
    assert set(APT_PACKAGES) <= set(before.split())
    for line in re.findall(r"^COPY --chown=\w+ (.*)", before, re.MULTILINE):
        *sources, folder = line.replace("/opt/tunnelbench", str(tmp_path)).split()
        Path(folder).mkdir(parents=True)
        for source in sources:
            shutil.copy(ROOT / source, folder)
    imports = build.strip('"').partition(";")[0]
    subprocess.run([sys.executable, "-E", "-S", "-c", imports], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://bench.example.org", "bench.example.org"),
        ("https://bench.example.org/", "bench.example.org"),
        *(
            (each, None)
            for each in ("", "https://", "http://a.example", "https://a.example:8443", "https://a b")
        ),
    ],
)
def test_caddy_takes_its_name_from_the_sites_url(tmp_path, url, name):
    (tmp_path / "caddy").write_text('#!/bin/sh\necho "$SITE_NAME"\n')
    (tmp_path / "caddy").chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.defpath}", "TUNNELBENCH_SITE_URL": url}
    started = subprocess.run(
        ["sh", ROOT / "docker/caddy/start.sh"], env=environment, capture_output=True, text=True
    )
    assert (started.returncode, started.stdout) == ((0, f"{name}\n") if name else (1, ""))
    assert ("needs a line like" in started.stderr) == (name is None)


def is_healthy(service, **settings):
    _, *command = (
        each.replace("/opt/tunnelbench", str(ROOT)) for each in SERVICES[service]["healthcheck"]["test"]
    )
    checked = subprocess.run(command, env=child_environment(**settings), capture_output=True, text=True)
    assert checked.returncode in (0, 1)
    assert not checked.stderr
    return checked.returncode == 0


def test_health_checks_follow_the_signs_of_life(transactional_db):
    assert not any(map(is_healthy, ("jobs", "upkeep", "lab")))

    workers.note_alive("a-worker", "main", 1, has_heard=True, is_stopping=False)
    workers.note_sweep()
    VirtualLabStatus.objects.update_or_create(pk=1, defaults={"state": VirtualLabStatus.State.READY})
    assert all(map(is_healthy, ("jobs", "upkeep", "beat", "lab")))

    Worker.objects.update(host="another-container")
    assert not is_healthy("jobs")

    earlier = timezone.now() - timedelta(minutes=1)
    Worker.objects.update(host=socket.gethostname(), heard_at=earlier)
    Pulse.objects.update(at=earlier)
    VirtualLabStatus.objects.update(state=VirtualLabStatus.State.BOOTING)
    assert not any(map(is_healthy, ("jobs", "beat", "lab")))
    assert is_healthy("jobs", TUNNELBENCH_LEASE_S="600")
