"""The one line on the virtual router's BusyBox, against a real web server."""

import asyncio
import json
import os
import socket
import subprocess
import urllib.request

import pytest
from django.db import connection

from backend.bench.tunnels import tunnels
from backend.bench.uploads.script import one_line, write_script
from tests.backend.bench.uploads.script.transcripts import interpret
from tests.support.lab import connect, device_state, output, running_lab
from tests.support.terminal import terminal
from workers.ops.launcher import roles

pytestmark = pytest.mark.lab


@pytest.fixture(scope="module")
def router_and_key(tmp_path_factory):
    with running_lab(tmp_path_factory.mktemp("lab")) as (lab, key):
        yield lab.testbed.router, key


@pytest.fixture
def site_port(transactional_db):
    """Gunicorn, because Django's own test server cannot read what OpenWrt's wget posts."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        own = {
            roles.DATABASE_URL: os.environ[roles.DATABASE_URL].replace(
                "/tunnelbench?", f"/{connection.settings_dict['NAME']}?"
            ),
            "TUNNELBENCH_SITE_URL": f"http://127.0.0.1:{port}",
        }
        command = ["setpriv", "--pdeathsig", "TERM", *roles.command("web", bind=f"fd://{listener.fileno()}")]
        with subprocess.Popen(
            command, env=os.environ | roles.environment() | own, pass_fds=[listener.fileno()]
        ) as web:
            yield port
            web.terminate()


async def state(router, key):
    return await device_state(router, key), await output(router, key, "ip netns; ls -A /tmp /root")


def fetch_json(address):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address, timeout=60) as reply:
        return json.load(reply)


async def test_the_one_line_uploads_a_draft_and_leaves_the_router_clean_even_after_ctrl_c(
    site_port, router_and_key
):
    site = f"http://127.0.0.1:{site_port}"
    line = f"{one_line(site)} -s -- --tunnels wireguard --repeats 1 --seconds"
    before = await state(*router_and_key)

    async with terminal(*router_and_key, f"{line} 1", ports=[site_port]) as screen:
        await screen.shows(r"Upload it to .* \[y/N\] ")
        screen.type("y\n")
        link = await screen.shows(rf"{site}/submissions/([0-9a-f-]{{36}})/")
        assert await screen.ends() == 0

    assert await state(*router_and_key) == before
    assert not any(private in screen.text for private in ("198.1", '"hostname"', "02:00:00"))
    draft = await asyncio.to_thread(fetch_json, f"{site}/api/v1/submissions/{link[1]}")
    assert (draft["state"], draft["upload_kind"], draft["ready"]) == ("draft", "script", True)
    assert [
        (each["tunnel"], each["topology"], each["status"], each["path_verified"], each["virtual"])
        for each in draft["results"]
    ] == [("none", "loopback", "ok", True, True), ("wireguard", "loopback", "ok", True, True)]
    assert f"{draft['results'][1]['throughput_bps'] / 1e6:.1f} Mbit/s" in screen.text

    # The trap keeps this shell waiting for the script, as a user's own shell does.
    async with terminal(*router_and_key, f"trap : INT; {line} 60", ports=[site_port]) as screen:
        await screen.shows("Measuring")
        await output(*router_and_key, "until [ $(pidof iperf3 | wc -w) -ge 2 ]; do sleep 1; done")
        screen.type("\x03")
        assert await screen.ends() == 130

    assert await state(*router_and_key) == before


@pytest.mark.long
async def test_every_tunnel_of_the_script_gives_a_verified_figure(router_and_key):
    before = await device_state(*router_and_key)
    script = f"set -- --offline --seconds 1 --repeats 1\n{write_script('http://site.invalid')}"

    async with connect(*router_and_key) as ssh:
        text = (await ssh.run("sh -s", input=script, timeout=500)).stdout
    print(text)

    results = interpret(text).report.results
    assert {each.tunnel: each.path_verified for each in results} == {
        name: True for name, tunnel in tunnels().items() if tunnel.in_router_script
    }
    assert await device_state(*router_and_key) == before
