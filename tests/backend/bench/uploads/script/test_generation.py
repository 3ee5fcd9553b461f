import re
import shutil
import subprocess

import pytest

from backend.bench.needs import Program
from backend.bench.tunnels import all_needs, tunnels
from backend.bench.tunnels.ip.gre import Gre
from backend.bench.uploads.script import generation, write_script

SCRIPT = write_script("https://site.invalid")


def run(script, *options):
    return subprocess.run(
        ["sh", "-s", "--", *options], input=script, capture_output=True, text=True, timeout=20
    )


@pytest.mark.slow
def test_it_passes_shellcheck():
    checked = subprocess.run(["shellcheck", "-"], input=SCRIPT, capture_output=True, text=True)
    assert (checked.returncode, checked.stdout) == (0, "")


def test_the_site_serves_it_as_text_with_its_own_address(client, settings):
    settings.SITE_URL = "https://bench.invalid"
    response = client.get("/bench.sh")
    assert response["Content-Type"] == "text/plain; charset=utf-8"
    assert "https://bench.invalid/bench.sh" in run(response.content.decode(), "--help").stdout


def test_a_download_cut_short_runs_nothing():
    start, end = SCRIPT.index("\n{\n") + 2, SCRIPT.rindex("}")
    for length in [*range(start, end, 997), *range(end - 20, end + 1)]:
        done = run(SCRIPT[:length], "--help")
        assert (done.stdout, done.returncode) == ("", 2)


def test_the_sites_address_stays_text(tmp_path):
    address = f"http://site.invalid/'\"$(touch {tmp_path}/a)`touch {tmp_path}/b`\\1\n#: tunnels"
    assert address in run(write_script(address), "--help").stdout
    assert not any(tmp_path.iterdir())


def test_a_new_tunnel_module_appears_without_an_edit(monkeypatch):
    class Novel(Gre):
        name = "novel"

    monkeypatch.setitem(tunnels(), "novel", Novel())
    script = write_script("https://site.invalid")
    assert " novel" in run(script, "--help").stdout
    assert re.search(r"on router ip tunnel add \w+ mode novel", script)


@pytest.mark.parametrize(
    "program",
    [
        each
        for each in all_needs()
        if isinstance(each, Program) and each.name in ("iperf3", "iproute2", "ip-full", "ping", "openvpn")
    ],
    ids=lambda each: each.name,
)
def test_grep_finds_the_version_that_the_engine_finds(program):
    if not shutil.which(program.probe[0]):
        pytest.skip("it is not installed")
    said = subprocess.run(program.probe, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout
    grep = ["busybox", "grep", "-Eo", generation._for_grep(program.pattern)]
    found = subprocess.run(grep, input=said, capture_output=True, text=True).stdout
    assert found.splitlines()[0] == re.search(program.pattern, said)[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--seconds", "0"], "from 1 to 60"),
        (["--seconds=1.5"], "from 1 to 60"),
        (["--repeats", "99999999999999999999"], "from 1 to 10"),
        (["--seconds"], "needs a value"),
        (["--yes=no"], "takes no value"),
        (["--tunnels", "wireguard,wg"], "There is no tunnel wg"),
        (["--tunnels", "*"], "takes names"),
        (["--tunnels="], "takes names"),
        (["--server="], "a host name or an address"),
        (["--server", "-s"], "a host name or an address"),
        (["--server", "127.0.0.1:5201"], "--port"),
        (["--server", "127.0.0.1", "--tunnels", "gre"], "no --tunnels"),
        (["--port", "1"], "needs --server"),
        (["--fast"], "no option --fast"),
    ],
)
def test_a_bad_option_is_refused_before_anything_runs(options, message):
    done = run(SCRIPT, *options)
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr
