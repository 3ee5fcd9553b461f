"""`--router-image`, with a bootable disk of the stand-in."""

import os
import subprocess

import asyncssh
import pytest

from backend.bench.results.reports import Report
from tests.e2e.test_main_job import first_jobs_results
from tests.support.engine import Recorder
from tests.support.flashing import image_file
from tests.support.lab import output, running_lab
from tests.support.services import running_site
from tests.workers.engine.install.feeds import running_feed
from tests.workers.virtual_lab.stock_disk import make_stock_disk
from workers.engine.flash import flash
from workers.engine.lease import Holder
from workers.ops.launcher import roles

pytestmark = pytest.mark.lab
DIRECT = {"no_proxy": "127.0.0.1"}


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    with running_feed() as feed:
        feed.add("wireguard-tools", files={"usr/bin/wg": b'#!/bin/sh\nexec /opt/debian/wg "$@"\n'})
        disk = make_stock_disk(tmp_path_factory.mktemp("disk"), feed.address)
        written_ns = disk.stat().st_mtime_ns
        yield disk
        assert disk.stat().st_mtime_ns == written_ns


def test_measure_sets_it_up_installs_what_the_plan_lacks_and_measures(disk):
    options = [
        "--virtual",
        f"--router-image={disk}",
        "--repeats=1",
        "--duration-s=1",
        "--warmup-s=0",
        "--json",
    ]
    command = roles.python_module("workers.cli", "measure", "first", *options)

    ended = subprocess.run(
        command, env=os.environ | roles.environment() | DIRECT, capture_output=True, text=True
    )

    assert ended.returncode == 0, ended.stderr
    assert "Installed wireguard-tools" in ended.stderr
    results = Report.model_validate_json(ended.stdout).results
    assert [(each.status, each.path_verified, each.virtual) for each in results] == [("ok", True, True)] * 4


def test_up_installs_through_the_worker_before_the_first_job(disk, tmp_path):
    with running_site(tmp_path, lab=True, env=DIRECT, arguments=[f"--router-image={disk}"]) as site:
        results = first_jobs_results(site)

    assert [(each["status"], each["path_verified"]) for each in results] == [("ok", True)] * 4
    assert not (tmp_path / "lab/router.disk").exists()


async def test_it_takes_only_the_key_and_stays_in_the_lab_after_a_flash(disk, tmp_path):
    async def go_ahead(departure):
        pass

    with running_lab(tmp_path / "lab", router_image=disk) as (lab, key):
        router = lab.testbed.router
        ways_in = await asyncssh.get_server_auth_methods(
            router.address, router.port, "root", server_host_key_algs=["ssh-ed25519"], config=None
        )
        assert ways_in == ["publickey"]

        image = image_file(tmp_path, "r2-bbbb")
        facts = await flash(router, key, Recorder(), Holder(), image, before_writing=go_ahead)

        assert facts.firmware.revision == "r2-bbbb"
        await output(lab.testbed.client, key, f"ping -c 1 -W 60 {lab.testbed.server.test_address}")
